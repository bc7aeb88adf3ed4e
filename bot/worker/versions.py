"""The oldest versions that work, which `make versions` tests. This file must itself run on an older Python."""

import re

OLDEST = {"Python": "3.10", "torch": "2.3", "pytest": "7.0", "git": "2.31"}


def too_old(name: str, version: str) -> str:
    """Say that this version is too old, or return an empty string if it is not."""
    found, oldest = ([int(number) for number in re.findall(r"\d+", text)[:2]] for text in (version, OLDEST[name]))
    return f"{name} {version} is too old: the bot needs {OLDEST[name]} or later" if found < oldest else ""
