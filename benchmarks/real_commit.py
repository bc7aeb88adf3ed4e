"""Times the bot and asv on one real commit of a library, and the bot on a commit that changes only documentation."""

import argparse
import subprocess
import tempfile
import time
from pathlib import Path

from libraries import LIBRARIES, build, commit, git
from tools import PYTHON, TOOLS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", choices=LIBRARIES)
    parser.add_argument("clone", type=Path, help="a clone of the library, whose requirements are installed")
    parser.add_argument("commit")
    parser.add_argument("--tools", nargs="+", choices=TOOLS, default=["bot", "asv"])
    parser.add_argument("--size", type=int, default=128, help="the side of an image")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        build(
            folder := Path(scratch, "project"), options.clone.resolve(), options.library, options.commit, options.size
        )
        for tool in options.tools:
            verdicts, seconds = TOOLS[tool](folder, 3, 1)
            news = {name: verdict for name, verdict in verdicts.items() if verdict != "unchanged"}
            print(f"{tool}: {seconds:.1f} s for {len(verdicts)} cases; {news}", flush=True)

        git(folder, "clean", "-dxff")
        git(folder, "tag", "--force", "base", "head")
        for file in (folder / "README.md", next(folder.glob(f"**/{options.library}/__init__.py"))):
            file.write_text(f"{file.read_text()}\n# A remark.\n")
        commit(folder, "head")
        print(f"bot, documentation only: {TOOLS['bot'](folder, 3, 1)[1]:.1f} s")
    start = time.monotonic()
    subprocess.run([PYTHON, "-c", "import torch"], check=True)
    print(f"import torch: {time.monotonic() - start:.1f} s")


if __name__ == "__main__":
    main()
