"""What `bot init` writes into a project. Nothing that is there already is replaced."""

import os
import re
import tomllib
from collections.abc import Iterator, Sequence
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined
from msgspec import Struct, structs

from bot.errors import UserError
from bot.model.settings import read_settings, read_toml
from bot.project.build_recipe import default_recipe
from bot.project.declared import read_text
from bot.project.git import Repository, listing
from bot.project.prepare import NO_BUILD
from bot.scaffold.install import Install
from bot.scaffold.survey import Survey

# Third-party actions are pinned by commit, since a tag can be moved.
_PINNED_ACTIONS = {
    "checkout": "actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1",
    "setup_uv": "astral-sh/setup-uv@36300bab3f61b84e19f32b6bd26b7897f3c7e951 # v10.4.2",
    "setup_micromamba": "mamba-org/setup-micromamba@d7c9bd84e824b79d2af72a2d4196c7f4300d3476 # v3.0.0",
    "setup_pixi": "prefix-dev/setup-pixi@5185adfbffb4bd703da3010310260805d89ebb11 # v0.9.6",
    "upload_artifact": "actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0",
    "download_artifact": "actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1",
}
# GitHub workflows use ${{ }}, which clashes with Jinja's default delimiters. These templates use << >> and <% %>.
_TEMPLATES = Environment(
    loader=PackageLoader("bot.scaffold"),
    variable_start_string="<<",
    variable_end_string=">>",
    block_start_string="<%",
    block_end_string="%>",
    undefined=StrictUndefined,
    trim_blocks=True,
    keep_trailing_newline=True,
)
_TEMPLATES.policies["json.dumps_kwargs"] = {"ensure_ascii": False}


class Choices(Struct, frozen=True):
    """The options of `bot init`."""

    action: str
    name: str  # The check's name, if the repository has several.
    status: str  # The name of its commit status.
    label: str | None = None
    paths: Sequence[str] = ()
    shards: int = 1


class Addition(Struct, frozen=True):
    """Text to append to a new or existing file. `text` is None if the project needs nothing added."""

    path: str
    text: str | None


def write(root: Path, addition: Addition) -> None:
    if addition.text:
        path = root / addition.path
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("ab") as file:
            file.write(addition.text.encode())


def _render(template: str, **values: object) -> str:
    return _TEMPLATES.get_template(f"{template}.j2").render(values)


def workflows(repository: Repository, choices: Choices, found: Survey, install: Install) -> Iterator[Addition]:
    root, folder = repository.root, "/".join(repository.project.parts)
    # After a dash, a check named "publish" would clash with the unnamed check's opbench-publish.yml.
    suffix = f".{choices.name}" if choices.name else ""
    values = {
        **structs.asdict(choices),
        "suffix": suffix,
        "folder": folder,
        "baselines": repository.in_project("baselines"),
        "branch": _default_branch(root),
        "install": install,
        "condition": "",
        "submodules": (root / ".gitmodules").exists(),
        "lfs": bool(listing(root, "ls-files", "--", ":(attr:filter=lfs)")),
    }
    wanted = {
        "opbench": True,
        "opbench-publish": True,
        # Cases from unit tests differ from change to change, so only a suite has a history.
        "opbench-baseline": bool(found.suites),
        "opbench-build": _needs_build(root / repository.project),
    }
    for name in filter(wanted.get, wanted):
        path = f".github/workflows/{name}{suffix}.yml"
        if not os.path.lexists(root / path):
            yield Addition(path, _render(f"{name}.yml", **_PINNED_ACTIONS, **values))
        elif _unquoted(_render("folder.yml", **values)) in _unquoted(read_text(root / path)):
            yield Addition(path, None)
        else:
            raise UserError(f"{path} belongs to another folder's check. Give this one its own name with --name.")


def _unquoted(yaml: str) -> str:
    """The text without its quotes and indents, which a formatter may have changed."""
    return re.sub("[\"' ]", "", yaml)


def _needs_build(project: Path) -> bool:
    return (read_settings(project).install or default_recipe(project) or NO_BUILD) != NO_BUILD


def _default_branch(root: Path) -> str:
    repository = Repository(root)
    usual = (name for name in ("main", "master") if repository.ask("show-ref", name))
    return repository.remote_default_branch() or next(usual, repository.ask("branch", "--show-current") or "main")


def settings(repository: Repository, found: Survey) -> Addition:
    name = repository.in_project("pyproject.toml")
    path = repository.root / name
    if "bot" in read_toml(path).get("tool", {}):
        return Addition(name, None)
    present = path.read_bytes().decode("utf-8-sig") if path.exists() else ""
    gap = "" if not present else "\n" if present.endswith("\n") else "\n\n"
    text = (gap + _render("settings.toml", suites=() if found.is_configured else found.suites)).replace(
        "\n", "\r\n" if "\r\n" in present else "\n"
    )
    try:
        tomllib.loads(present + text)
    except tomllib.TOMLDecodeError as error:
        raise UserError(f"Cannot add [tool.bot] to {name}: {error}. Add it by hand, and run again.") from error
    return Addition(name, text)
