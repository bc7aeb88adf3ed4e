"""Plain folders, with no repository, to run the real command in."""

import re

from tests.projects import Project


class Folder(Project):
    def __init__(self, path, files):
        self.path = path
        self.write(files)

    def listing(self):
        return sorted(str(path.relative_to(self.path)) for path in self.path.rglob("*"))


def printed_times(stdout):
    """By name and direction, from operator_benchmark's layout."""
    found = re.findall(r"# Name: (.*)\n# Input: .*\n(\w+) Execution Time \(us\) : (\d+\.\d{3})\n", stdout)
    return {(name, direction): float(time) for name, direction, time in found}
