"""Changes that a run cannot see. With any of them, a clean result is not a pass."""

from collections.abc import Collection, Iterator
from pathlib import PurePosixPath

from bot.sides.layout import AUXILIARY, is_native, is_torch
from bot.sides.side import Tree

NOT_IMPORTED = "no benchmark imports any of the project's code."


def unseen_changes(base: Tree, head: Tree, changed: list[str], imported: Collection[str]) -> Iterator[str]:
    """`imported` holds the project's files that any worker imported."""
    code = [file for file in changed if _is_project_code(PurePosixPath(file), base.definitions + head.definitions)]
    sources = [file for file in code if file.endswith(".py")]
    native = list(filter(is_native, code))
    if is_torch(head.side.path):
        if base.side.python == head.side.python and (unbuilt := native + sources):
            advice = "Name each side's build with --base-python and --head-python."
            yield f"{unbuilt[0]} changed, but both sides ran one torch. {advice}"
        return
    yield from base.side.problems + head.side.problems
    compiled = base.compiled | head.compiled
    if unbuilt := [file for file in native if file not in compiled]:
        if head.side.build_inputs is None:
            yield f"{unbuilt[0]} changed, but no way to build it was found. Give one as `install` in [tool.bot]."
        else:
            yield f"{unbuilt[0]} changed, but the build on this machine does not use it."
    for path, _ in sorted(base.side.missing_submodules.items() ^ head.side.missing_submodules.items())[:1]:
        yield f"The submodule {path} changed, and is not checked out. Run `git submodule update --init --recursive`."
    # With two environments, they may be all that is being compared.
    unused = sources + [file for file in native if file in compiled]
    if unused and not imported and base.side.python == head.side.python:
        yield f"{unused[0]} changed, but {NOT_IMPORTED}"


def _is_project_code(file: PurePosixPath, suites: list[str]) -> bool:
    top = file.parts[0]
    return not (top.startswith(".") or top.removesuffix(".py") in AUXILIARY or any(map(file.is_relative_to, suites)))
