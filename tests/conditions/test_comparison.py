from dataclasses import replace
from types import SimpleNamespace

from bot.conditions.comparison import ConditionComparison
from bot.measure.engine import Outcome
from bot.measure.task import Task
from bot.model.report import Condition, Method
from bot.model.sides import Sides
from bot.stats.verdicts import Judgement, Rules
from tests.conditions.test_plan import CONTEXT, PURE


def test_a_slow_first_call_does_not_pass_because_the_budget_ended():
    def compare(tasks):
        """Only the steady condition is timed before the budget ends."""
        timed, untimed = Outcome.of_one_look(Sides(0.001, 0.001)), Outcome([], Judgement(), {})
        return {task: timed if task.condition is Condition.STEADY else untimed for task in tasks}

    traces = Sides(PURE, replace(PURE, first_seconds=2))
    tracer = SimpleNamespace(
        trace=lambda tasks: dict.fromkeys(tasks, traces),
        probe=lambda tasks, probe: {},
        unhurried=lambda: SimpleNamespace(
            trace=tracer.trace, probe=lambda tasks, probe: dict.fromkeys(tasks, Sides(0.002, 2))
        ),
    )
    comparison = ConditionComparison(SimpleNamespace(compare=compare), tracer, CONTEXT, Rules(Method(), 1))
    (result,) = comparison.compare([Task({})]).values()
    assert (result.measurement.condition, result.measurement.verdict) == ("first-call", "inconclusive")
