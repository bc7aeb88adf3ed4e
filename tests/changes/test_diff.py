from bot.changes.diff import MAX_FILE_LINES, MAX_LINES, diff_of
from bot.model.report import MAX_DIFF_WIDTH, ChangedCode, ChangeKind
from bot.model.sides import Sides


def diff(folder, base, head, kind=ChangeKind.FUNCTION):
    roots = Sides(folder / "base", folder / "head")
    for root, files in zip(roots, (base, head), strict=True):
        root.mkdir(exist_ok=True)
        for name, content in files.items():
            (root / name).write_bytes(content)
    return diff_of([ChangedCode("f", name, 1, True, kind=kind) for name in head], roots)


def test_lines_are_numbered_as_python_numbers_them(tmp_path):
    (found,) = diff(tmp_path, {"a.py": b"a\n\x0c\nb\nc\nd\n"}, {"a.py": b"a\n\x0c\nb\nnew\xff\nc\n"})
    assert [(line.sign, line.number, line.text) for line in found.hunks[0]] == [
        (" ", 2, "\x0c"),
        (" ", 3, "b"),
        ("+", 4, "new\ufffd"),
        (" ", 5, "c"),
        ("-", 5, "d"),
    ]


def test_a_huge_change_is_cut_with_true_totals(tmp_path):
    found = diff(tmp_path, {}, {f"{number}.py": (b"x" * 300 + b"\n") * 600 for number in range(8)})
    kept = [sum(map(len, file.hunks)) for file in found]
    assert (max(kept), sum(kept), len(found[0].hunks[0][0].text)) == (MAX_FILE_LINES, MAX_LINES, MAX_DIFF_WIDTH)
    assert [lines + file.omitted for lines, file in zip(kept, found, strict=True)] == [600] * 8


def test_data_and_files_outside_the_tree_are_not_copied(tmp_path):
    assert diff(tmp_path, {}, {"table.csv": b"1,2"}, ChangeKind.DATA) == ()
    (tmp_path / "head" / "link.py").symlink_to(tmp_path / "private")
    assert diff(tmp_path, {}, {"link.py": b"private"}) == ()
