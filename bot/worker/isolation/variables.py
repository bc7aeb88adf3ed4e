"""Tracks environment variables, so that changes made by a case or its file can be undone while other changes persist.

A module is imported only once, so the variables that its import sets must persist for every case that uses it.
"""

import os
import sys
from collections.abc import Callable
from types import FrameType

Values = dict[str, str | None]  # None stands for a variable that is not set.

touched: set[str] = set()  # The name of every variable that has changed since `watch()` was called.
# Each of those names with the file whose import changed it, or "" for a change outside any import.
changed_by: set[tuple[str, str]] = set()
_lasting: Values = {}
_suite_files: set[str] = set()


def watch() -> None:
    """Start recording changes. `os.environ` calls `putenv` and `unsetenv` only on writes, so reads cost no extra."""
    _lasting.update(os.environ)
    vars(os).update(putenv=_recording(os.putenv), unsetenv=_recording(os.unsetenv))


def set_lasting(values: dict[str, str]) -> None:
    """Set variables for all cases, without counting that as a change by the project."""
    untouched, earlier = values.keys() - touched, changed_by.copy()
    os.environ.update(values)
    _lasting.update(values)
    touched.difference_update(untouched)
    changed_by.intersection_update(earlier)


def confine_to_cases(file: str) -> None:
    """Make the variables that this suite file sets on import apply only to its own cases."""
    _suite_files.add(file)


def overrides() -> Values:
    """The variables that differ from their lasting values."""
    return {name: os.environ.get(name) for name in touched if os.environ.get(name) != _lasting.get(name)}


def set_overrides(wanted: Values) -> None:
    for name in overrides().keys() | wanted.keys():
        if (value := wanted.get(name, _lasting.get(name))) is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value


def _recording(change: Callable[..., None]) -> Callable[..., None]:
    def record(name: str | bytes, *value: str | bytes) -> None:
        change(name, *value)
        variable, new = os.fsdecode(name), os.fsdecode(value[0]) if value else None
        importing = _file_being_imported(sys._getframe())
        if new != os.environ.get(variable):
            touched.add(variable)
            changed_by.add((variable, importing))
        if importing and importing not in _suite_files:
            _lasting[variable] = new

    return record


def _file_being_imported(frame: FrameType) -> str:
    while frame.f_back:  # Stop before the outermost frame. It is the worker's own script, not a module being imported.
        if frame.f_code.co_name == "<module>" and (file := frame.f_globals.get("__file__")):
            return str(file)
        frame = frame.f_back
    return ""
