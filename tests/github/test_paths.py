import pytest

from bot.github.paths import Paths

FILES = ["a.py", "a.pyi", "src/b.py", "src/deep/c.py", "src/notes.md", "c++/v12.cu", "lib/src/ü\n.py"]


@pytest.mark.parametrize(
    ("patterns", "selected"),
    [
        (["**"], FILES),
        (["*.py"], ["a.py"]),
        (["**.py"], ["a.py", "src/b.py", "src/deep/c.py", "lib/src/ü\n.py"]),
        (["**/a.py"], ["a.py"]),
        (["src/*"], ["src/b.py", "src/notes.md"]),
        (["src/**/*.py"], ["src/b.py", "src/deep/c.py"]),
        (["**/src/**.py"], ["src/b.py", "src/deep/c.py", "lib/src/ü\n.py"]),
        (["*.pyi?"], ["a.py", "a.pyi"]),
        ([r"c\+\+/v[0-9]+.cu"], ["c++/v12.cu"]),
        (["src/**", "!**.py"], ["src/notes.md"]),
        (["src/**", "!**.py", "src/deep/**"], ["src/deep/c.py", "src/notes.md"]),
        (["!**.py", "src/*"], ["src/b.py", "src/notes.md"]),
        (["!**.py", "!**.md"], ["a.pyi", "c++/v12.cu"]),
        (["src/*", "!**.md", "src/*"], ["src/b.py", "src/notes.md"]),
        (["sr", "a.p", "b.py", "(", "["], []),
        *(([folder], ["src/deep/c.py"]) for folder in ("src/deep", "./src/deep/", "/src/*/", r".\src\deep\**")),
    ],
    ids=str,
)
def test_patterns_read_as_in_a_workflows_own_filter(patterns, selected):
    assert list(filter(Paths(patterns).selects, FILES)) == selected
