"""Collects one file with pytest, under the project's own configuration, and runs its tests one at a time.

This module imports pytest, so a worker imports it only when it has such a file to run.
"""

import tempfile
import unittest
from collections.abc import Generator, Iterator, Sequence
from pathlib import Path
from typing import Any

import pytest
from _pytest.config import _prepareconfig
from _pytest.runner import runtestprotocol

from ..isolation import state
from ..versions import too_old

if complaint := too_old("pytest", pytest.__version__):  # The annotations below already need a newer one.
    raise ImportError(complaint)

_ARGUMENTS = (
    *("-p", "no:randomly"),  # pytest-randomly would seed the two sides differently.
    *("--capture=no", "--assert=plain", "--quiet", "--override-ini=required_plugins="),
)


class Session:
    """One file's pytest session, which also acts as its own plugin. The session lasts as long as the worker."""

    def __init__(self, file: Path, arguments: Sequence[str]) -> None:
        self._errors: list[BaseException] = []
        # Keep pytest's cache out of the tree, which workers share.
        cache = f"--override-ini=cache_dir={tempfile.gettempdir()}/pytest-cache"
        try:
            config = _prepareconfig([str(file), *arguments, *_ARGUMENTS, cache], [self])
        except pytest.UsageError as error:
            raise pytest.UsageError(str(error).partition("error: ")[2] or str(error)) from None
        except pytest.skip.Exception as skip:
            raise unittest.SkipTest(str(skip)) from None
        except Exception as error:
            raise error.__cause__ or error from None  # Raise the conftest.py's own error, without pytest's wrapper.
        # Skip pytest's check for unknown hooks. A conftest.py may implement hooks of a plugin that is missing, or
        # that we have disabled.
        config.pluginmanager.check_pending = lambda: None  # type: ignore[method-assign]
        self._session = pytest.Session.from_config(config)
        config._do_configure()
        self._start(config)
        config.hook.pytest_collection(session=self._session)
        self._raise_first_error()
        self.items = [item for item in self._session.items if isinstance(item, pytest.Function) and item.path == file]

    def _start(self, config: pytest.Config) -> None:
        config.hook.pytest_sessionstart(session=self._session)

    def run(self, item: pytest.Function) -> None:
        """Run one test. Fixtures with a wider scope stay set up for the file's next test, until `leave` is called."""
        switches = state.capture()
        self._session._setupstate.teardown_exact(item)
        runtestprotocol(item, log=False, nextitem=item.parent)  # type: ignore[arg-type]
        # Tear down the shared fixtures if the test failed or a global setting changed. We reset the settings between
        # cases, so a fixture that changed one has to run again for the next test.
        if self._errors or state.changes(switches):
            self.leave()
        self._raise_first_error()

    def leave(self) -> None:
        self._session._setupstate.teardown_exact(None)

    def _raise_first_error(self) -> None:
        errors, self._errors = self._errors, []
        for error in errors:
            if isinstance(error, pytest.Collector.CollectError):
                error = error.__cause__ or error
            if isinstance(error, pytest.skip.Exception):
                raise unittest.SkipTest(str(error))
            raise _without_pytest_frames(error)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_load_initial_conftests(self, early_config: pytest.Config) -> Iterator[None]:
        # Turn coverage off, as its tracing would dominate the timings.
        early_config.known_args_namespace.cov_source = []
        yield

    @pytest.hookimpl(tryfirst=True)
    def pytest_configure(self, config: pytest.Config) -> None:
        config.option.cov_source = []

    @pytest.hookimpl(hookwrapper=True)
    def pytest_make_collect_report(self) -> Generator[None, Any, None]:
        report = (yield).get_result()
        if not report.passed and report.call.excinfo:
            self._errors.append(report.call.excinfo.value)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, call: pytest.CallInfo[None]) -> Generator[None, Any, None]:
        report = (yield).get_result()
        if report.skipped and hasattr(report, "wasxfail"):
            self._errors.append(unittest.SkipTest(f"expected to fail: {report.wasxfail or 'xfail'}"))
        elif call.excinfo:
            self._errors.append(call.excinfo.value)


def _without_pytest_frames(error: BaseException) -> BaseException:
    frames = error.__traceback__
    ours = ("_pytest", "pluggy", "importlib", __name__.partition(".")[0])
    while frames and frames.tb_frame.f_globals.get("__name__", "").startswith(ours):
        frames = frames.tb_next
    return error.with_traceback(frames)
