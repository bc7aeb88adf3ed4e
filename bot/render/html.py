"""Makes an HTML page that is one file and fetches nothing."""

import base64
import hashlib
from collections.abc import Sequence
from importlib.resources import files

import msgspec
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from bot.model.report import Status

TONES = {Status.BLOCKED: "bad", Status.INCOMPLETE: "caution", Status.PASSED: "good"}


def render_page(template: str, scripts: Sequence[str] = (), data: object = None, **values: object) -> str:
    """The page gets our style, the `scripts` with their `data`, and a policy that allows nothing else."""
    style, script = _read("page.css"), "\n".join(_read(f"scripts/{name}.js") for name in scripts)
    policy = f"default-src 'none'; base-uri 'none'; style-src {_digest(style)}; script-src {_digest(script)}"
    environment = Environment(
        loader=PackageLoader("bot.render"), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    # Escaping "<" keeps a string in the data from closing the script element.
    encoded = Markup(msgspec.json.encode(data).decode().replace("<", "\\u003c"))
    return environment.get_template(template).render(
        values, policy=policy, style=Markup(style), script=Markup(script), data=encoded
    )


def _read(name: str) -> str:
    return (files("bot.render") / "templates" / name).read_text(encoding="utf-8")


def _digest(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
