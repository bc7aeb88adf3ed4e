import pytest

from bot.model.report import Derivation, SizeTrial
from bot.render.derivation import marks
from tests.render.sample_reports import timed


@pytest.mark.parametrize(
    ("ratios", "slower_from"),
    [([0.5, 0.7, 1.5, 2], "2"), ([0.5, 0.9, 1.4, 1, 2], "4"), ([0.5, 2], "1"), ([0.7, 1.5, 1.5, 1.5], None)],
)
def test_a_crossover_needs_rough_trials_that_agree(ratios, slower_from):
    sizes = tuple(SizeTrial(str(index), 1, ratio) for index, ratio in enumerate(ratios))
    _, *remarks = marks(timed("blur", "regression", 2, derivation=Derivation("test.py::test", sizes)))
    assert remarks == [f"faster on small inputs, slower from {slower_from}"] * bool(slower_from)
