import pytest

from bot.render import wording


@pytest.mark.parametrize(
    ("seconds", "text"),
    [(990e-9, "990 ns"), (1.1e-6, "1.1 µs"), (999.7e-6, "1 ms"), (0.01234, "12.3 ms"), (1234.5, "1230 s"), (None, "")],
)
def test_a_time_has_three_figures_and_its_own_unit(seconds, text):
    assert wording.time(seconds) == text


@pytest.mark.parametrize(
    ("ratio", "interval", "words"),
    [
        (1.1e-6 / 990e-9, None, ("11% slower", "")),
        (1.31, (1.28, 1.34), ("31% slower", "(28 to 34)")),
        (1.048, (1.041, 1.055), ("4.8% slower", "(4.1 to 5.5)")),
        (13.1, (12.9, 13.3), ("13.1× slower", "(12.9 to 13.3)")),
        (3.0, (2.9, 3.1), ("3.0× slower", "(2.9 to 3.1)")),
        (0.9, (0.88, 0.91), ("10% faster", "(9 to 12)")),
        (0.4, (0.385, 0.417), ("2.5× faster", "(2.4 to 2.6)")),
    ],
)
def test_a_change_names_its_direction(ratio, interval, words):
    assert wording.change(ratio, interval) == words


def test_an_unproven_change_has_only_a_sign():
    assert wording.signed_change(1.004, (0.988, 1.02)) == ("+0.4%", "(−1.2 to +2.0)")
