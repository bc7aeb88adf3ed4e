"""The script that the controller starts: `python boot.py parent|worker`."""

import gc
import importlib
import importlib.util
import sys
from pathlib import Path

PACKAGE = "_opbench_worker"


def _register_package() -> None:
    here = Path(__file__).resolve().parent
    # Python added this script's folder to `sys.path`. Remove it, or our modules could hide the project's.
    sys.path[:] = [entry for entry in sys.path if Path(entry).resolve() != here]
    spec = importlib.util.spec_from_file_location(PACKAGE, here / "__init__.py")
    assert spec is not None
    sys.modules[PACKAGE] = importlib.util.module_from_spec(spec)


def _require(name: str, version: str) -> None:
    complaint = importlib.import_module(f"{PACKAGE}.versions").too_old(name, version)
    if complaint:
        sys.exit(complaint)


def main() -> None:
    _require("Python", sys.version.split()[0])
    module = {"parent": "parent", "worker": "server"}[sys.argv.pop()]
    gc.disable()  # Garbage collection would take a seventh of torch's import time and free nothing.
    with importlib.import_module(f"{PACKAGE}.isolation.import_padding").padded_imports():
        _require("torch", importlib.import_module("torch").__version__)
        role = importlib.import_module(f"{PACKAGE}.{module}")
    # Make later garbage collections skip the existing objects. A collection writes to each object that it visits, so in
    # a forked worker it would force a copy of every memory page that holds one.
    gc.freeze()
    gc.enable()
    role.main()


_register_package()  # A child that `multiprocessing` spawns imports this script again, and may need the package too.
if __name__ == "__main__":
    main()
