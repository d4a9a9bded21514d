import io
from pathlib import Path
from xml.etree.ElementTree import fromstring

from rich.console import Console

from linesim.config.spec import RunSpec
from linesim.record.events import PlannedFacts, planned
from linesim.record.summary import RunSummary
from linesim.reports.console import ConsoleReport, RunProgress
from linesim.reports.junit import render_junit
from linesim.reports.markdown import render_markdown
from linesim.reports.page.run_data import run_data
from linesim.results.comparison import compare_runs
from linesim.tui.board import CallRow
from linesim.tui.sanitiser import sanitise
from linesim.tui.table import name_cell
from tests.record.test_callers import calls, run_of

ACCENT = "Hindi voice reading English: a synthetic accent"
FINDING = (
    f"The agent fails the voice ann ({ACCENT}) more often than chance explains: "
    "1 of 10 calls held, against 10 of 10 in bob."
)


def printed(run):
    console = Console(file=io.StringIO(), width=120)
    ConsoleReport(console, Path("run"), [call.case_key for call in run.calls]).summary(run)
    return "\n".join(" ".join(line.split()) for line in console.file.getvalue().splitlines())


def every_report(run):
    return printed(run), render_markdown(run), render_junit(run), str(run_data(run, RunSummary.from_run(run)))


def test_every_report_says_who_the_agent_fails():
    run = run_of(calls("+" + "-" * 9 + "??", "ann"), calls("+" * 10, "bob"), voices={"ann": ACCENT})
    assert all(FINDING in report for report in every_report(run))
    assert f"ann 1 of 10 (2-40%) 2 {ACCENT}\nbob 10 of 10 (72-100%) 0" in printed(run)
    names = [case.get("name") for case in fromstring(render_junit(run)).iter("testcase")]
    assert names == ["hours [ann]", "hours [bob]"]


def test_no_report_names_a_caller_for_a_difference_within_chance():
    run = run_of(calls("++--", "ann"), calls("++++", "bob"))
    assert not any("than chance explains" in report for report in every_report(run))
    assert "No difference between these callers is more than chance" in printed(run)


def test_a_run_with_one_caller_says_nothing_of_callers():
    reports = every_report(run_of(calls("+-", pace=None, voice=None)))
    assert not any(word in report for report in reports[:3] for word in ("Who the", "pace", "voice"))


def test_the_grid_has_a_row_for_each_voice_and_a_column_for_each_pace():
    run = run_of(*(calls("++", "ann"), calls("??", "ann", 1.3), calls("+?", "bob"), calls("-?", "bob", 1.3)))
    rows = printed(run).splitlines()
    assert "golden pace 1 pace 1.3" in rows
    assert "hours [ann] held 2 of 2 (34-100%) not judged, all 2 calls" in rows
    assert "hours [bob] not judged, held 1 of 2 (1 not judged) broken, held 0 of 2 (1 not judged)" in rows
    assert "| golden | `pace 1` | `pace 1.3` |" in render_markdown(run)
    matrix = run_data(run, RunSummary.from_run(run))["matrix"]
    assert matrix["rows"][1]["cells"][1]["filter"].items() >= {"voice": "bob", "pace": "1.3"}.items()


def test_a_progress_line_names_the_agent_and_the_caller():
    console, placed = (
        Console(file=io.StringIO()),
        [*calls("+", "ann", agent="old"), *calls("+", "bob", agent="new")],
    )
    RunProgress(console, [call.case_key for call in placed], announce=True).event(planned(placed[1]))
    assert console.file.getvalue() == "calling     hours [new; bob] (1 of 2)\n"


def test_the_tui_tells_callers_apart():
    row = CallRow("run", "call")
    row.identify(sanitise(planned(calls("++", "ann", 1.3)[1]).facts, PlannedFacts))
    assert name_cell(row).plain == "hours #2 1.3× ann"


def flips(before, after):
    return {flip.name: (flip.before, flip.after) for flip in compare_runs(before, after).flips}


def test_runs_are_compared_voice_by_voice():
    before, after = run_of(calls("+", "ann"), calls("-", "bob")), run_of(calls("-", "ann"), calls("-", "bob"))
    assert flips(before, after) == {"hours [ann]": ("held", "broken")}


def test_one_pace_is_compared_with_another_as_one_line_is():
    assert flips(run_of(calls("+", pace=None)), run_of(calls("-", pace=1.3))) == {"hours": ("held", "broken")}


def test_a_baseline_with_one_voice_meets_that_voice_at_the_usual_pace():
    after = run_of(*(calls("-", voice, pace) for voice in ("ann", "bob") for pace in (1, 1.3)))
    listed = run_of(calls("+", pace=None))
    listed.calls[0].voice = "ann"
    released = run_of(calls("+", pace=None), setup=RunSpec(settings={"caller_voice": "voices/ann.onnx"}))
    for before in (listed, released):
        shared = {name: flip for name, flip in flips(before, after).items() if flip[0]}
        assert shared == {"hours [ann; pace 1]": ("held", "broken")}
