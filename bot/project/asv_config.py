"""Finds an asv suite through its `asv.conf.json`."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from bot.project.declared import read_text

# asv's JSON may have comments. Matching strings first keeps the "//" of an address from starting one.
_STRING_OR_COMMENT = re.compile(r'("(?:\\.|[^"\\])*")|//[^\n]*|/\*.*?\*/', re.DOTALL)


def asv_folder(root: Path) -> str | None:
    """The folder of the benchmarks to run by default, relative to `root`."""
    return next(asv_folders(root), None)


def asv_folders(root: Path) -> Iterator[str]:
    """The folder that each configuration names. Those may be in `root` or one folder below."""
    for config in sorted([*root.glob("asv*.conf.json*"), *root.glob("*/asv*.conf.json*")], key=_preference):
        text = _STRING_OR_COMMENT.sub(lambda found: found[1] or "", read_text(config))
        named = re.search(r'"benchmark_dir"\s*:\s*"([^"]*)"', text)
        folder = Path(os.path.normpath(config.parent / (named[1] if named else "benchmarks")))
        if folder.is_dir() and root in folder.parents:
            yield folder.relative_to(root).as_posix()


def _preference(config: Path) -> tuple[object, ...]:
    """The standard name comes first. A project with one for each backend, as in asv_torch.conf.json, may lack it."""
    return not config.name.startswith("asv.conf"), "torch" not in config.name, len(config.parts), config
