import subprocess
import sys

import pytest

from bot.project.git import Repository
from bot.scaffold.install import choose_install
from tests.github.github_fixtures import write

PACKAGE = '[build-system]\nrequires = ["hatchling"]\n[project]\nname = "My_Lib"\n'
GROUPS = '[dependency-groups]\ndocs = ["sphinx"]\ndev = ["ruff"]\ntest = ["scipy"]\n'
EXTRAS = '[project.optional-dependencies]\ncpu = ["torch"]\ncu128 = ["torch"]\nqa = ["pytest-mock"]\n'
POETRY = '[tool.poetry.dependencies]\npython = "^3.12"\n[tool.poetry.group.test.dependencies]\nscipy = "*"\n'


def install(folder, files, project="."):
    write(folder, files)
    return choose_install(Repository(folder, (folder / project).relative_to(folder)))


@pytest.mark.parametrize(
    ("files", "parts"),
    [
        ({"pyproject.toml": PACKAGE + GROUPS + EXTRAS}, ["uv pip install torch pytest -e '.[qa,cpu]' --group test"]),
        (
            {"pyproject.toml": PACKAGE + GROUPS + EXTRAS, "uv.lock": "", "environment.yml": "- pytorch"},
            ["uv export --frozen", "--extra qa --extra cpu --group test |", "-r -"],
        ),
        (
            {"pyproject.toml": POETRY, "poetry.lock": ""},
            ["poetry export --without-hashes --with test |", "pytest -r -"],
        ),
        ({"pyproject.toml": POETRY}, ["uvx poetry lock\nuvx --with poetry-plugin-export"]),
        (
            {"pyproject.toml": PACKAGE + EXTRAS, "pdm.lock": '[metadata]\ngroups = ["default", "qa"]'},
            ["pdm export --no-hashes --group qa |"],
        ),
        (
            {"requirements.txt": "scipy", "requirements-dev.txt": "", "tests/requirements.txt": ""},
            ["torch pytest -r requirements.txt -r tests/requirements.txt"],
        ),
        ({"setup.py": "setup(extras_require={'tests': ['scipy']})"}, ["-e '.[tests]'"]),
        (
            {"setup.py": "import torch\nsetup(name='ops', ext_modules=[])"},
            ["uv pip install torch setuptools\n", "--no-build-isolation -r setup.py"],
        ),
        (
            {"environment-gpu.yml": "- pytorch", "environment.yml": "- pytorch=2.5", "pyproject.toml": PACKAGE},
            ["--file environment.yml pip", "pip install pytest -e ."],
        ),
        ({"environment.yml": "- pytorch\n- pytorch-cuda=12.1"}, ["> opbench-cpu.yml", "--file opbench-cpu.yml"]),
        ({"environment.yml": "- sphinx", "pyproject.toml": PACKAGE}, ["uv pip install torch pytest -e ."]),
    ],
)
def test_it_installs_as_the_project_does(tmp_path, files, parts):
    script = "\n".join(install(tmp_path, files).commands)
    assert [part for part in parts if part not in script] == [], script


def test_pixi_gets_the_environment_for_tests_on_the_cpu(tmp_path):
    manifest = "[environments]\ndocs = []\ntest-cuda = []\ntest-py312 = []"
    assert install(tmp_path, {"pixi.toml": manifest}).environment == "test-py312"
    assert install(tmp_path, {"pixi.toml": "[environments]\nbuild = []"}).environment == "default"


@pytest.mark.parametrize(("member", "source"), [("my-lib", "uv.lock"), ("other", "the project's metadata")])
def test_only_a_member_of_a_uv_workspace_uses_its_lock_file(tmp_path, member, source):
    files = {"uv.lock": f'[manifest]\nmembers = ["{member}"]', "libs/a/pyproject.toml": PACKAGE}
    chosen = install(tmp_path, files | {"pyproject.toml": GROUPS}, "libs/a")
    assert chosen.source == source
    assert ("--group ../../pyproject.toml:test" in chosen.commands[-1]) == (source == "uv.lock")


@pytest.mark.parametrize(("further", "ignored"), [("", True), ("core = {workspace = true}", False)])
def test_the_projects_index_for_torch_is_overruled_unless_that_would_hide_its_siblings(tmp_path, further, ignored):
    files = {"pyproject.toml": f'{PACKAGE}[tool.uv.sources]\ntorch = {{index = "cu128"}}\n{further}'}
    assert install(tmp_path, files).ignores_torch_source == ignored


@pytest.mark.parametrize(
    ("files", "version"),
    [
        ({}, f"3.{sys.version_info.minor}"),
        ({".python-version": "3.12.4"}, "3.12"),
        ({"pyproject.toml": PACKAGE + 'requires-python = ">=3.8, <3.11"'}, "3.10"),
        ({"pyproject.toml": POETRY.replace("^3.12", "~3.13.1")}, "3.13"),
        ({"uv.lock": 'url = "torch-2.0.1%2Bcpu-cp310-cp310-linux_x86_64.whl"'}, "3.10"),
    ],
)
def test_python_is_one_that_the_project_and_its_torch_run_on(tmp_path, files, version):
    assert install(tmp_path, files).python == version


def test_the_pins_reach_uv_without_the_cuda_packages(tmp_path):
    kept = "numpy==2.1.0\ntritonclient==2.4\nnvidia-ml-py==12.5\n--extra-index-url https://packages.example/simple\n"
    cuda = "--extra-index-url https://download.pytorch.org/whl/cu121\nnvidia-cudnn-cu12==9.1 ; os_name == 'posix'\n"
    wheel = "torchaudio @ https://download.pytorch.org/whl/cu121/torchaudio-2.5.1+cu121-cp311-cp311-linux_x86_64.whl"
    pins = f"{kept}{cuda}triton==3.1.0\ntorch==2.5.1+cu121\n{wheel}\n"
    commands = install(tmp_path, {"requirements.txt": pins}).commands
    script = "\n".join(["uv() { cat; }", *commands])
    passed = subprocess.check_output(["bash", "-c", script], cwd=tmp_path, text=True)
    assert passed == f"{kept}torch==2.5.1\ntorchaudio==2.5.1\n"


def test_python_follows_the_projects_own_environment(tmp_path, monkeypatch):
    write(tmp_path, {"python": "#!/bin/sh\necho 12\n"})
    (tmp_path / "python").chmod(0o755)
    monkeypatch.setattr("bot.scaffold.python_version.find_interpreter", lambda *_: tmp_path / "python")
    assert install(tmp_path, {"requirements.txt": "torch==2.5.1"}).python == "3.12"


def test_a_conda_project_that_the_bot_builds_still_gets_its_test_requirements(tmp_path):
    files = {"environment.yml": "- pytorch", "setup.cfg": "[options.extras_require]\ntest =\n  scipy>=1\n  mock\n"}
    commands = install(tmp_path, files | {"setup.py": "setup(ext_modules=[Extension()])", "ops.cpp": ""}).commands
    assert commands[1].endswith("pip install pytest 'scipy>=1' mock")
