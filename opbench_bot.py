"""The entry point of the `bot` command.

It is outside the package `bot`, because the measured project may have a package of that name on PYTHONPATH.
"""

import sys
from pathlib import Path


def main() -> None:
    sys.path.insert(0, str(Path(__file__).parent))
    import bot  # noqa: F401

    del sys.path[0]
    from bot.cli import main as run

    run()
