SUITE = """
from opbench import benchmark

class Unnamed:
    def __repr__(self): raise SystemExit("a case was described")

@benchmark(a=range(200), b=range(101), c=Unnamed())
def grid(a, b, c): return int
"""


def test_too_many_cases_are_refused_before_any_is_described(project):
    project.write({"bench_suite/cases.py": SUITE})
    run = project.bot("list")
    assert run.status == 2
    assert "more than 20,000 cases" in run.stderr
