import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from bot.errors import UserError
from bot.model.sides import Sides
from bot.project.build_cache import cache_folder
from bot.project.build_recipe import CMAKE, WHEEL, default_recipe
from bot.project.git import Repository
from bot.project.prepare import prepare_both
from bot.project.snapshot import check_out
from tests.projects import suite_of

pytestmark = pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")

SIDES = ("base", "head")
EXTENSION = """
#include <Python.h>
#include "steps.h"
#ifndef EXTRA
#define EXTRA 0
#endif
static PyObject *op(PyObject *self, PyObject *args) {
    volatile long done = 0;
    while (done < STEPS + EXTRA) done = done + 1;
    return PyLong_FromLong(done);
}
static PyMethodDef methods[] = {{"op", op, METH_NOARGS, NULL}, {NULL}};
static struct PyModuleDef module = {PyModuleDef_HEAD_INIT, "_fast", NULL, -1, methods};
PyMODINIT_FUNC PyInit__fast(void) { return PyModule_Create(&module); }
"""
SETUP = """
import os, runpy
from setuptools import Extension, setup

extra = runpy.run_path("src/lib/options.py")["EXTRA"] + int(os.environ.get("LIB_EXTRA", 0))
fast = Extension("lib._fast", ["csrc/fast.c"], define_macros=[("EXTRA", extra)])
setup(name="lib", version="1.0", package_dir={"": "src"}, packages=["lib"], ext_modules=[fast])
"""
COMPILED = {
    "setup.py": SETUP,
    "csrc/fast.c": EXTENSION,
    "csrc/steps.h": "#define STEPS 100000",
    "csrc/gpu.cu": "",
    "src/lib/__init__.py": "from lib._fast import op",
    "src/lib/options.py": "EXTRA = 0",
}


@pytest.fixture
def prepared(project, tmp_path):
    """Prepares the working tree. Gives the value of an expression there, and whether that took a build."""

    def evaluate(expression="lib.op()", install=None):
        repository, stages = Repository.find(project.path), []
        folder = Path(tempfile.mkdtemp(dir=tmp_path))
        sides = [check_out(repository, repository.revision(None), folder / name, sys.executable) for name in SIDES]
        snapshot, _ = prepare_both(repository, Sides(*sides), Sides(install, install), [], stages.append)
        path = ["src", *snapshot.path_before, *snapshot.path_after]
        code = f"import sys; sys.path += {path}; import lib; print({expression})"
        return subprocess.check_output([sys.executable, "-c", code], cwd=snapshot.path, text=True).strip(), bool(stages)

    return evaluate


def keeps_access_times(folder):
    (folder / "file").write_text("text")
    subprocess.run(["touch", "-t", "200101010000", folder / "file"], check=True)
    (folder / "file").read_text()
    return (folder / "file").stat().st_atime > 1.5e9


def test_a_change_to_c_alone_is_caught_and_a_second_run_builds_nothing(project, tmp_path):
    counter = f"open({str(tmp_path / 'builds')!r}, 'a').write('.')\n"
    project.commit(COMPILED | {"setup.py": counter + SETUP, "bench_suite/cases.py": suite_of("op")})
    project.write({"csrc/fast.c": EXTENSION.replace("< STEPS", "< 4 * STEPS")})
    for _ in range(2):
        run = project.compare()
        assert (run.status, run.verdicts, run.report["problems"]) == (1, {"op": "regression"}, [])
        assert (tmp_path / "builds").read_text() == ".."
    assert project.git("status", "--porcelain", "--ignored") == "M csrc/fast.c"


def test_a_cached_build_is_never_stale(project, prepared, monkeypatch, tmp_path):
    project.commit(COMPILED)
    assert prepared() == ("100000", True)
    project.write({"src/lib/__init__.py": "from lib._fast import op\nNEW = 7"})
    assert prepared("lib.NEW") == ("7", not keeps_access_times(tmp_path))
    project.write({"csrc/steps.h": "#define STEPS 200000"})
    assert prepared() == ("200000", True)
    project.write({"src/lib/options.py": "EXTRA = 1"})
    assert prepared() == ("200001", True)
    monkeypatch.setenv("LIB_EXTRA", "10")
    assert prepared() == ("200011", True)
    monkeypatch.setenv("UNRELATED", "1")
    assert prepared() == ("200011", False)
    for library in (tmp_path / "cache").rglob("*.so"):
        library.write_bytes(b"damaged")
    assert prepared() == ("200011", True)


def test_a_failed_build_exits_2_with_the_end_of_its_log(project):
    project.commit(COMPILED | {"bench_suite/cases.py": suite_of("op"), "csrc/steps.h": "#error ##[error]no steps here"})
    run = project.compare()
    assert run.status == 2
    assert "The build of base" in run.stderr
    assert "no steps here" in run.stderr
    assert "##[" not in run.stderr  # A CI runner would take that for a command.


def test_compiled_code_that_no_build_reads_is_not_measured(project, tmp_path):
    if not keeps_access_times(tmp_path):
        pytest.skip("this file system does not show which files a build read")
    project.commit(COMPILED | {"bench_suite/cases.py": suite_of("op")})
    project.write({"csrc/gpu.cu": "// slower"})
    run = project.compare()
    assert run.status == 0
    assert [(code["file"], code["measured"]) for code in run.report["changed_code"]] == [("csrc/gpu.cu", False)]


@pytest.mark.parametrize("install", ["python setup.py build_ext --inplace", "pip install ."])
def test_a_custom_command_builds_the_side_and_leaves_the_environment_alone(project, prepared, install):
    project.commit(COMPILED)
    assert prepared(install=f"LIB_EXTRA=5 {install}") == ("100005", True)
    assert subprocess.run([sys.executable, "-Ic", "import lib._fast"], capture_output=True, check=False).returncode


@pytest.mark.skipif(not shutil.which("cmake"), reason="needs CMake")
def test_a_bare_cmake_project_is_built(project, prepared):
    lists = """
        cmake_minimum_required(VERSION 3.18)
        project(lib C)
        find_package(Python3 REQUIRED COMPONENTS Interpreter Development.Module)
        Python3_add_library(_fast MODULE csrc/fast.c)
        set_target_properties(_fast PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_SOURCE_DIR}/src/lib)
    """
    project.commit({name: text for name, text in COMPILED.items() if name != "setup.py"} | {"CMakeLists.txt": lists})
    assert prepared() == ("100000", True)


@pytest.mark.skipif(not shutil.which("ninja"), reason="needs ninja")
def test_an_extension_that_torch_compiles_on_import_is_seen_and_cached(project, tmp_path):
    compiler = tmp_path / "c++"
    compiler.write_text(f'#!/bin/sh\ncase "$*" in *" -c "*) printf . >> {tmp_path}/builds;; esac\nexec c++ "$@"\n')
    compiler.chmod(0o755)
    loader = """
        from pathlib import Path
        from torch.utils.cpp_extension import load
        op = load("_fast", [str(Path(__file__).with_name("fast.cpp"))]).op
    """
    files = {"lib/__init__.py": loader, "lib/fast.cpp": EXTENSION, "lib/steps.h": "#define STEPS 100000"}
    project.commit(files | {"bench_suite/cases.py": suite_of("op")})
    project.write({"lib/steps.h": "#define STEPS 400000"})
    for _ in range(2):
        run = project.compare("--explain=off", env={"CXX": str(compiler)})
        assert (run.verdicts, run.report["problems"]) == ({"op": "regression"}, [])
        assert (tmp_path / "builds").read_text() == ".."


def test_a_version_from_git_is_the_nearest_tag(project, prepared):
    setup = """
        import subprocess, setuptools
        version = subprocess.check_output(["git", "describe", "--dirty"], text=True).strip()
        open("lib/_version.py", "w").write(f"VERSION = {version!r}")
        setuptools.setup(name="lib", version=version, packages=["lib"])
    """
    project.commit({"setup.py": setup, "lib/__init__.py": "from lib._version import VERSION"}, "v1.2")
    assert prepared("lib.VERSION") == ("v1.2", True)
    project.commit({}, "v1.3")
    assert prepared("lib.VERSION") == ("v1.3", True)


@pytest.mark.parametrize(("line", "version"), [('version = "2.5"', "2.5"), ('dynamic = ["version"]', "1.2")])
def test_a_version_from_metadata_needs_no_build(project, prepared, line, version):
    package = "from importlib.metadata import version\nVERSION = version('my-lib')"
    project.commit({"pyproject.toml": f'[project]\nname = "my-lib"\n{line}', "lib.py": package}, "v1.2")
    assert prepared("lib.VERSION") == (version, False)


def test_a_backend_in_the_project_is_asked_for_its_requirements(project, prepared):
    settings = '[build-system]\nrequires = []\nbuild-backend = "maker"\nbackend-path = ["tools"]'
    backend = "def get_requires_for_build_wheel(config_settings=None): return ['absent-tool']"
    project.commit({"pyproject.toml": settings, "tools/maker.py": backend, "csrc/fast.c": ""})
    with pytest.raises(UserError, match=r"It needs absent-tool\."):
        prepared()
    project.write({"tools/maker.py": None})
    with pytest.raises(UserError, match="Its backend cannot be used: Cannot find module 'maker'"):
        prepared()


@pytest.mark.skipif(sys.platform != "linux", reason="other systems have their own cache folders")
def test_the_cache_is_where_the_docs_say(monkeypatch, tmp_path):
    assert cache_folder() == tmp_path / "cache/builds"
    monkeypatch.delenv("OPBENCH_CACHE")
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    assert cache_folder() == Path.home() / ".cache/opbench-bot/builds"


def test_a_missing_build_tool_is_named(project, prepared):
    project.commit(COMPILED | {"pyproject.toml": '[build-system]\nrequires = ["torch>=99", "absent-tool"]'})
    with pytest.raises(UserError, match=r"It needs absent-tool\."):
        prepared()


@pytest.mark.parametrize(
    ("files", "recipe"),
    [
        ({"setup.py": "setup(name='lib')", "lib/jit.cpp": ""}, None),
        ({"setup.py": "exec(open('lib/version.py').read())", "lib/version.py": ""}, None),
        ({"pyproject.toml": '[build-system]\nbuild-backend = "hatchling.build"', "CMakeLists.txt": ""}, None),
        ({"pyproject.toml": "[tool.setuptools_scm]"}, None),
        ({"pyproject.toml": '[tool.setuptools_scm]\nversion_file = "lib/_version.py"'}, WHEEL),
        ({"pyproject.toml": '[build-system]\nbuild-backend = "scikit_build_core.build"'}, WHEEL),
        ({"setup.py": "setup(cmdclass={'build_py': Make})", "csrc/a.cpp": ""}, WHEEL),
        ({"pyproject.toml": '[tool.hatch.build.hooks.vcs]\nversion-file = "lib/_version.py"'}, WHEEL),
        ({"pyproject.toml": "[tool.hatch.build.targets.wheel.hooks.custom]"}, WHEEL),
        ({"CMakeLists.txt": ""}, CMAKE),
    ],
)
def test_only_a_project_that_needs_a_build_gets_one(project, files, recipe):
    project.write(files)
    assert default_recipe(project.path) == recipe
