"""The Action installs constraints.txt and nothing else. Its first lines say how to make it again."""

import tomllib
from importlib import metadata

import yaml
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.github.github_description import PROJECT, pins


def test_the_pins_are_all_that_pyproject_needs_to_build_and_run():
    project = tomllib.loads((PROJECT / "pyproject.toml").read_text())
    version = yaml.safe_load((PROJECT / "action.yml").read_text())["runs"]["steps"][1]["env"]["PYTHON"]
    python = {"python_version": version, "python_full_version": f"{version}.0"}
    versions = {}
    for pin in pins():
        [exact] = pin.specifier
        assert exact.operator == "==", pin
        versions[pin.name] = exact.version

    needed = list(map(Requirement, project["project"]["dependencies"] + project["build-system"]["requires"]))
    for requirement in needed:
        name = canonicalize_name(requirement.name)
        assert name in versions, f"{requirement} has no pin"
        assert versions[name] in requirement.specifier, f"{requirement} is pinned to {versions[name]}"
        if metadata.version(name) == versions[name]:  # Another version may need other things.
            needed += [
                further
                for further in map(Requirement, metadata.requires(name) or ())
                if any(
                    not further.marker or further.marker.evaluate(python | {"extra": extra})
                    for extra in ("", *requirement.extras)
                )
            ]
