import subprocess
import sys

SAVES = """
import sys, tempfile, torch
from bot.worker.isolation import imports
from bot.worker.recording.guard import guarded

tempfile.tempdir, elsewhere = sys.argv[1:]
imports._trees.append(tempfile.tempdir)
with guarded():
    torch.save(torch.ones(1), f"{tempfile.tempdir}/weights.pt")
    torch.save(torch.ones(1), f"{elsewhere}/weights.pt")
"""


def test_torch_saves_only_to_the_temporary_folder(tmp_path):
    folders = [tmp_path / "temporary", tmp_path / "elsewhere"]
    for folder in folders:
        folder.mkdir()
    # The guard cannot be removed again, so it gets a process of its own.
    done = subprocess.run([sys.executable, "-c", SAVES, *folders], capture_output=True, text=True, check=False)
    assert "may not change" in done.stderr
    assert [(folder / "weights.pt").exists() for folder in folders] == [True, False]
