"""Kills our processes and removes our scratch folder when the command ends, even if the command was killed.

This file also runs as a script, in a watchdog process that waits for its stdin to close and then cleans up.
"""

import contextlib
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path


def kill_group(pid: int) -> None:
    """End a process and whatever it started."""
    if sys.platform == "win32":
        subprocess.run(["taskkill", "/F", "/T", "/PID", str(pid)], capture_output=True, check=False)
    else:
        # Kill the process group (-pid), then the process itself. A newly forked process has no group of its own yet.
        for target in (-pid, pid):
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.kill(target, signal.SIGKILL)


class Scratch:
    """A temporary folder and a set of watched processes. Both are cleaned up when the `with` block or command ends."""

    def __init__(self) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="opbench-")).resolve()
        command = [sys.executable, "-I", "-S", __file__, str(self.folder)]
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, bufsize=0, start_new_session=True)

    def __enter__(self) -> Scratch:
        return self

    def __exit__(self, *_: object) -> None:
        self._process.communicate()

    def watch(self, pid: int) -> None:
        self._tell(pid)

    def forget(self, pid: int) -> None:
        self._tell(-pid)

    def _tell(self, number: int) -> None:
        """Send the watchdog a process id to watch, or a negated id to stop watching that process."""
        assert self._process.stdin
        self._process.stdin.write(b"%d\n" % number)


def _strays(folder: str) -> Iterator[int]:
    """The processes that our workers started, in whatever session. Only Linux lists them.

    They are known by a variable of ours that holds a path in the scratch folder, which they inherited.
    """
    ours = re.compile(rb"(?:^|\0)OPBENCH_\w+=" + re.escape(os.fsencode(folder)) + rb"[/\0]")
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if ours.search((process / "environ").read_bytes()):
                yield int(process.name)


def _wait_and_clean(folder: str) -> None:
    watched = set()
    for number in map(int, sys.stdin):
        if number > 0:
            watched.add(number)
        else:
            watched.discard(-number)
    for pid in (*watched, *_strays(folder)):
        kill_group(pid)
    with ThreadPoolExecutor() as executor:  # Each copy of a large repository takes a while to delete.
        for child in Path(folder).glob("*"):
            executor.submit(shutil.rmtree, child, ignore_errors=True)
    for _ in range(3):  # Try several times, because a dying process may still write a file into the folder.
        shutil.rmtree(folder, ignore_errors=True)
        for parent, children, _ in os.walk(folder):  # What is left may be in a folder that a case made read-only.
            for child in (Path(parent, name) for name in children):
                with contextlib.suppress(OSError):
                    if not child.is_symlink():
                        child.chmod(0o700)


if __name__ == "__main__":
    _wait_and_clean(sys.argv[1])
