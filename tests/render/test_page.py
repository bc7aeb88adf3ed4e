"""The HTML page, in a real browser."""

import pytest
from click.testing import CliRunner

from bot.cli.report import command
from bot.model import gate
from bot.model.report import (
    Acceptance,
    Case,
    Condition,
    Derivation,
    Explanation,
    Kept,
    Measurement,
    Memory,
    Operator,
    Pair,
    SizeTrial,
    Source,
    Timings,
    Usage,
    Verdict,
)
from bot.model.report_file import encode_report
from tests.history.fake_machine import InProcessProject, Machine
from tests.render.browser import CHROMIUM, chromium
from tests.render.sample_reports import (
    CLONE,
    EXPLAINED,
    HOSTILE,
    PARTLY_MEASURED,
    SAMPLES,
    because,
    report,
    saying,
    timed,
)

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs Chromium (apt-get install chromium)")

MARKUP = [
    "</script><script>window.ran = 1</script>",
    "<!--<script>",
    "\"'><img src=x onerror='window.ran = 1'></title></style>",
    "__proto__",
]


@pytest.fixture(scope="module")
def tab(tmp_path_factory):
    with chromium(tmp_path_factory.mktemp("chromium")) as tab:
        yield tab


@pytest.fixture
def show(tab, tmp_path):
    """Opens a report's page. Whatever the test does there, the page must raise nothing and fetch nothing."""
    saved, page = tmp_path / "report.json", tmp_path / "report.html"

    def show(report, **options):
        saved.write_bytes(encode_report(report))
        assert CliRunner().invoke(command, [str(saved), "--html", str(page)]).exit_code == gate.status(report)
        tab.open(page, **options)

    yield show
    assert not tab.seen("Runtime.exceptionThrown", "Log.entryAdded")
    assert {event["request"]["url"] for event in tab.seen("Network.requestWillBeSent")} == {page.as_uri()}


def open_every_row(tab):
    for selector in (".fold", ".name"):
        tab.value(f"for (let row; (row = document.querySelector('{selector}[aria-expanded=false]')); ) row.click()")


def points(tab):
    return tab.value(
        "[...document.querySelectorAll('#overview path')].map((p) => p.getAttribute('d')).join().split('h0').length - 1"
    )


@pytest.mark.parametrize("name", SAMPLES)
def test_every_case_has_a_row_that_opens(tab, show, name):
    show(SAMPLES[name])
    open_every_row(tab)
    assert sorted(tab.texts(".name")) == sorted(case.name for case in SAMPLES[name].cases)
    assert len(tab.texts(".detail")) == len(SAMPLES[name].cases)


def test_a_row_shows_its_conditions_and_kept_memory(tab, show):
    steady = Measurement(Condition.STEADY, Verdict.UNCHANGED, 0.03, 1.0, pairs=8)
    cores = Measurement(Condition.ALL_CORES, Verdict.REGRESSION, 0.1, 3.6, (3.3, 3.9), 12, 1e-3, 3.6e-3, cores=4)
    fields = {"condition": Condition.ALL_CORES, "conditions": (steady, cores), "kept": Kept(0, 256 << 10)}
    show(report(timed("project", "regression", 3.6, **fields)))
    open_every_row(tab)
    assert tab.texts(".kept") == ["keeps 256 KB a call"]
    decided = ["on all 4 cores (decided)", "1 ms", "3.6 ms", "3.6× slower (3.3 to 3.9)", "regression", "10%", "12"]
    assert tab.texts(".conditions tr:last-child td") == decided


@pytest.mark.parametrize("text", [*MARKUP, "".join(HOSTILE)], ids=range(5))
def test_users_text_stays_text(tab, show, text):
    show(saying(text))
    open_every_row(tab)
    assert text in tab.texts(".name")
    assert text in tab.texts(".operators code")
    assert len(tab.texts(".line code")) == 1
    assert tab.value("[window.ran, document.images.length, document.scripts.length]") == [None, 0, 2]


def test_a_finding_is_folded_under_its_largest_change(tab, show):
    show(EXPLAINED)
    assert tab.texts(".fold") == ["Stands for 3 of 6 cases of cat, only dim=2"]
    assert "cat_M8_dim2" not in tab.texts(".name")
    tab.click(".fold")
    assert tab.texts(".leader .name, .member .name") == ["cat_M512_dim2", "cat_M64_dim2", "cat_M8_dim2"]


def test_a_row_opens_with_its_operators_and_history(tab, show):
    show(EXPLAINED)
    tab.click(".name")
    assert tab.texts(".operators tr:nth-child(2).blamed .added-operator") == ["+ aten::clone (the cause)"]
    assert len(tab.texts(".history svg")) == 1


def test_the_page_says_whether_it_blocks_and_marks_those_rows_with_a_crash_first(tab, show):
    accepted = timed("accepted", "regression", 5.0, accepted=Acceptance("keeper", 6.0))
    show(report(accepted, timed("slow", "regression", 2.0), Case("crash", Verdict.FAILED, cause="Killed")))
    assert tab.texts("h1")[0].startswith("Blocked: ")
    assert (tab.texts(".name"), tab.texts(".case:has(.blocks) .name")) == (
        ["crash", "slow", "accepted"],
        ["crash", "slow"],
    )
    show(report(accepted))
    assert (tab.texts("h1")[0][:7], tab.texts(".change .regression")) == ("Passed:", [])


def test_the_address_holds_the_filter_the_order_and_the_open_row(tab, show):
    show(report(*(timed(f"op {number}", "regression", 2.0 + number) for number in range(12))))
    tab.type("#search", "op 1")
    tab.click("[data-sort=name]")
    tab.click(".name")
    address = tab.value("location.hash")
    assert address == "#search=op+1&sort=name&row=op+1"
    tab.value("history.pushState(null, '', '#'), dispatchEvent(new PopStateEvent('popstate'))")
    assert (len(tab.texts(".name")), tab.value("document.querySelector('#search').value")) == (12, "")
    tab.value(f"history.pushState(null, '', '{address}'), dispatchEvent(new PopStateEvent('popstate'))")
    assert (tab.texts(".name"), tab.texts(".name[aria-expanded=true]")) == (["op 1", "op 10", "op 11"], ["op 1"])
    assert tab.texts(".reproduce code")[0].endswith(" -k 'op 1'")


def test_a_filter_keeps_a_finding_folded(tab, show):
    show(EXPLAINED)
    tab.type("#search", "cat")
    assert tab.texts(".leader .name") == ["cat_M512_dim2"]


def test_a_phone_shows_every_figure_whole(tab, show):
    show(EXPLAINED, width=390)
    edges = tab.value("[...document.querySelectorAll('.case > td')].map((cell) => cell.getBoundingClientRect().right)")
    assert max(edges) <= 390
    name, change = tab.value(
        "['.name', '.change b'].map((part) => document.querySelector(part).getBoundingClientRect().top)"
    )
    assert abs(name - change) < 10
    assert tab.value("[...document.querySelectorAll('.case > td')].every((td) => td.scrollWidth <= td.clientWidth)")
    open_every_row(tab)
    assert tab.value("document.documentElement.scrollWidth") == 390
    assert tab.value("[...document.querySelectorAll('.scrolls')].every((box) => box.scrollWidth <= box.clientWidth)")


def test_a_case_from_a_test_plots_its_time_against_its_size(tab, show):
    sizes = (SizeTrial("[3]", 1e-5, 2e-5), SizeTrial("[3072]", 1e-3, 2e-3))
    show(report(timed("blur", "regression", 2.0, derivation=Derivation("test_it.py::test_blur", sizes))))
    open_every_row(tab)
    assert tab.texts(".sizes svg text")[-2:] == ["[3]", "[3072]"]
    assert tab.texts(".sizes td") == ["[3]", "10 µs", "20 µs", "[3072]", "1 ms", "2 ms"]


def test_a_family_plots_its_time_against_each_numeric_parameter(tab, show):
    def case(size, dtype):
        parameters = {"shape": size, "dtype": dtype}
        return timed(f"op {size} {dtype}", "unchanged", 1.0, family="op", parameters=parameters)

    show(report(*(case(size, dtype) for size in ("(64, 64)", "(8, 8)", "(512,)") for dtype in ("float", "int"))))
    tab.click(".name")
    assert tab.texts(".sizes h2") == ["Time against shape: ● base and ● head"]
    assert tab.texts(".sizes td:first-child") == ["(8, 8)", "(512,)", "(64, 64)"]


def test_the_diff_marks_what_was_measured_and_puts_the_cost_beside_the_blamed_line(tab, show):
    show(report(timed("norm", "regression", 1.31, explanation=because(CLONE)), **PARTLY_MEASURED))
    assert tab.texts(".line.measured code") == ["    x = x.clone()"]
    assert tab.texts(".line.unmeasured code") == ["        x = x - x.median(", "        )"]
    assert tab.texts(".cost") == tab.texts(".measured .cost") == ["norm: 31% slower, 86 µs → 113 µs"]
    assert tab.texts(".diff > p") == ["Lines left out: 7"]
    for link, line in (("#worst a", "41"), ("#unmeasured a", "44")):
        tab.click(link)
        assert tab.texts(":target > .dim") == [line]


@pytest.mark.parametrize(("blocks", "word", "marked"), [(True, "Blocked", ["pad"]), (False, "Passed", [])])
def test_memory_that_blocks_looks_unlike_memory_that_does_not(tab, show, blocks, word, marked):
    show(report(timed("pad", "unchanged", 1.0, memory=Memory(0, 1 << 20, True), memory_blocks=blocks)))
    assert tab.texts("h1") == [f"{word}: 1 memory increase in 1 benchmark"]
    assert tab.texts(".case:has(.regression) .name") == marked


def test_back_undoes_a_filter(tab, show):
    show(EXPLAINED)
    names = tab.texts(".name")
    tab.type("#search", "rms")
    tab.value("new Promise((done) => (addEventListener('popstate', () => done()), history.back()))")
    assert (tab.texts(".name"), tab.value("document.querySelector('#search').value")) == (names, "")


def test_each_row_has_a_command_to_copy_and_a_name_to_select(tab, show):
    show(EXPLAINED)
    open_every_row(tab)
    commands = [f"bot compare 1a2b3c4 5d6e7f8 -k {name}" for name in tab.texts(".name")]
    assert tab.texts(".reproduce code") == commands
    tab.value("addEventListener('copy', () => (window.copied = String(getSelection())))")
    tab.click(".detail ~ .detail .reproduce button")
    assert tab.value("window.copied") == commands[1]
    assert tab.value("getComputedStyle(document.querySelector('.name')).userSelect") == "text"


def test_the_chips_count_as_the_headline_does(tab, show):
    show(EXPLAINED)
    assert tab.texts("h1") == ["Blocked: 5 regressions, 1 changed result, 1 memory increase in 10 benchmarks"]
    assert tab.texts("#kinds .chip") == ["regression 5", "unchanged 4", "more memory 1", "changed result 1"]


def test_the_blamed_operator_is_first_with_the_rows_line_and_the_rest_are_folded(tab, show):
    usage = Usage(1, 1e-6, 1e-6)
    others = [Operator(f"aten::op{number}", "", usage, usage) for number in range(29)]
    blamed = Operator("aten::clone", "", None, usage, Source("mylib/other.py", 3))
    show(report(timed("step", "regression", 2, explanation=Explanation((CLONE,), (*others, blamed), outside=(0, 0)))))
    tab.click(".name")
    assert tab.texts(".operators tr:nth-child(2) code") == ["+ aten::clone", "", "mylib/norm.py:41"]
    assert len(tab.texts(".operators tr:not([hidden]):has(td)")) == 5
    tab.click(".detail .fold")
    assert len(tab.texts(".operators tr:not([hidden]):has(td)")) == 30


def test_a_click_redraws_only_its_own_row(tab, show):
    show(EXPLAINED)
    tab.value("void (window.rows = [...document.querySelectorAll('.case')])")
    tab.click(".name")
    assert tab.value("rows.every((row) => row.isConnected)")


def test_the_chart_has_round_ticks_and_a_key_with_one_meaning_for_each_colour(tab, show):
    show(SAMPLES["mixed"])
    assert set(tab.texts("#overview svg text")) >= {"same", "25% slower", "10% faster", "2× faster"}
    colours = "new Set([...document.querySelectorAll({!r})].map((node) => getComputedStyle(node).color))"
    key, drawn = colours.format("figcaption, figcaption span"), colours.format("#overview path:not(.grid)")
    assert tab.value(f"[{key}.size, [...{drawn}].every((colour) => {key}.has(colour))]") == [5, True]


def test_the_baselines_page_plots_every_benchmark(tab, tmp_path, monkeypatch, capsys):
    machine = Machine()
    monkeypatch.setattr("bot.cli._progress.compare", machine.compare)
    monkeypatch.delenv("GITHUB_EVENT_NAME", raising=False)
    repo = InProcessProject(tmp_path / "repo", machine, monkeypatch, capsys)
    for time in (100, 120):
        repo.record(MARKUP[0], **{MARKUP[1]: time, "cat": 50})
    repo.bot("baseline", "show", "--html", tmp_path / "history.html")
    tab.open(tmp_path / "history.html", width=390)
    assert tab.texts(".trend:has(svg) code") == [MARKUP[1], "cat"]
    assert tab.texts(".trend .regression")[0].startswith("20% slower")
    assert tab.texts(".trend svg text")[-1] == repo.git("rev-parse", "HEAD")[:7]
    tab.type("#search", "CAT")
    assert tab.texts(".trend:not([hidden]) code") == ["cat"]
    assert not tab.seen("Runtime.exceptionThrown", "Log.entryAdded")
    assert tab.value("[window.ran, document.documentElement.scrollWidth]") == [None, 390]


def test_light_and_dark(tab, show):
    backgrounds = []
    for scheme in ("light", "dark"):
        show(EXPLAINED, scheme=scheme)
        backgrounds.append(tab.value("getComputedStyle(document.body).backgroundColor"))
    assert backgrounds == ["rgb(255, 255, 255)", "rgb(16, 20, 25)"]


def test_5000_cases_are_plotted_sorted_and_filtered(tab, show):
    samples = (Pair(True, 1, Timings((1e3,), 1e3, 1), Timings((2e3,), 2e3, 1)),) * 8
    verdicts = ["speedup"] * 1000 + ["unchanged"] * 4000
    show(report(*(timed(f"op{n}", verdict, 0.5 + n / 1e4, samples=samples) for n, verdict in enumerate(verdicts))))
    assert (points(tab), tab.texts("#count")) == (5000, ["50 of 5,000 rows"])
    tab.click("[data-sort=ratio]")
    assert tab.texts(".name")[:2] == ["op4999", "op4998"]
    tab.click("[data-kind=speedup]")
    tab.click("#more")
    assert (points(tab), tab.texts(".name")[0], tab.texts("#count")) == (1000, "op999", ["100 of 1,000 rows"])
    assert tab.value("document.activeElement.textContent") == "op949"
    tab.type("#search", " OP99")
    assert tab.texts("[data-kind=speedup]") == ["speedup 11"]
    assert tab.texts(".name") == [f"op{n}" for n in (*range(999, 989, -1), 99)]
    tab.value(
        "const figure = document.querySelector('#overview svg'), clientX = figure.getBoundingClientRect().right - 5"
    )
    tab.value("figure.dispatchEvent(new MouseEvent('click', {clientX}))")
    assert tab.texts(".name[aria-expanded=true]") == ["op99"]
    assert tab.texts(".samples h2")[0].startswith("Samples: 8 pairs")
