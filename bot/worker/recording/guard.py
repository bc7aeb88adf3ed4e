"""Refuses side effects that a unit test would have mocked, and that its recorded call would otherwise really have.

It sees what Python audits, and what `torch.save` writes. That is enough for ordinary code, but it is no defence against
code that means harm.
"""

import contextlib
import functools
import ipaddress
import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from types import FrameType
from typing import Any

import torch

from ..isolation.imports import tree_root

# For each event that changes a file, the positions of its arguments that are paths.
_WRITES = {"open": (0,), "os.remove": (0,), "os.rename": (0, 1), "os.rmdir": (0,), "shutil.rmtree": (0,)}
_WRITES |= {"os.mkdir": (0,), "os.truncate": (0,), "os.chmod": (0,), "os.link": (1,), "os.symlink": (1,)}
_STARTS = ("subprocess.Popen", "os.system", "os.exec", "os.posix_spawn")
# These write caches and start compilers or workers of their own accord.
_TRUSTED = ("importlib", "_frozen_importlib", "multiprocessing", "torch._inductor", "torch.utils.cpp_extension")

_writable: list[Path] = []  # The folders that the current call may change. Empty while no recorded call runs.


def refuse_network(event: str, arguments: tuple[Any, ...]) -> None:
    """An audit hook that lets only loopback connections through."""
    if event == "socket.getaddrinfo":
        host = arguments[0]
    elif event == "socket.connect" and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    else:
        return
    with contextlib.suppress(ValueError):
        if host in (None, "", "localhost") or ipaddress.ip_address(host).is_loopback:
            return
    raise PermissionError(f"a unit test's call may not use the network ({host})")


@contextlib.contextmanager
def guarded() -> Iterator[None]:
    _install()
    _writable[:] = [Path(folder).resolve() for folder in (tree_root(), tempfile.gettempdir(), "/dev")]
    try:
        yield
    finally:
        _writable.clear()


@contextlib.contextmanager
def allowing(file: str) -> Iterator[None]:
    """Let the bot itself write this file while a recorded call's case is open."""
    before = _writable.copy()
    _writable.extend([Path(file).resolve()] if before else [])
    try:
        yield
    finally:
        _writable[:] = before


@functools.cache
def _install() -> None:
    sys.addaudithook(_audit)  # A hook cannot be removed, so `_writable` switches it.
    vars(torch._C).update(PyTorchFileWriter=_AuditedWriter)


class _AuditedWriter(torch._C.PyTorchFileWriter):
    """`torch.save` opens its file in C++, where Python's audit hooks cannot see it."""

    def __init__(self, target: Any, *options: Any) -> None:
        if isinstance(target, str):
            _audit("open", (target, "wb", os.O_WRONLY))
        super().__init__(target, *options)


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if not _writable:
        return
    if event.startswith("socket."):
        refuse_network(event, arguments)
    elif event in _STARTS and not _is_trusted(sys._getframe()):
        raise PermissionError("a unit test's call may not start a program")
    elif event in _WRITES and (event != "open" or arguments[2] & (os.O_WRONLY | os.O_RDWR)):
        for path in (arguments[index] for index in _WRITES[event] if not isinstance(arguments[index], int)):
            if not (_is_temporary(os.fsdecode(path)) or _is_trusted(sys._getframe())):
                raise PermissionError(f"a unit test's call may not change {os.fsdecode(path)}")


def _is_temporary(path: str) -> bool:
    return any(map(Path(path).resolve().is_relative_to, _writable))


def _is_trusted(frame: FrameType | None) -> bool:
    while frame and not str(frame.f_globals.get("__name__")).startswith(_TRUSTED):
        frame = frame.f_back
    return frame is not None
