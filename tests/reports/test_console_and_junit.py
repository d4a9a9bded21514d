import io
from collections import Counter
from pathlib import Path
from xml.etree.ElementTree import fromstring

from rich.console import Console

from linesim.record.call import CaseKey
from linesim.record.results import case_result
from linesim.record.run import Run
from linesim.reports.console import ConsoleReport
from linesim.reports.junit import render_junit
from tests.support.far_end import STARTED
from tests.support.records import END, heard, judged

HOSTILE = "[bold]<b>&\x1b[2J\x00"


def run_of(**calls):
    results = [
        case_result(CaseKey(name, "agent", "clean"), Counter([call.verdict]), 1, 1)
        for name, call in calls.items()
    ]
    summaries = [call.model_copy(update={"name": name}).summary() for name, call in calls.items()]
    return Run(id="run", started=STARTED, seed=0, pass_rate=1, results=results, calls=summaries)


def test_junit_tells_broken_from_not_judged_and_keeps_text_as_text():
    run = run_of(
        a=judged(), b=judged(expect={"says": "ten"}, replies=[HOSTILE]), c=judged(expect={"tools": "x"})
    )
    suite = fromstring(render_junit(run).encode()).find("testsuite")
    assert [suite.get(count) for count in ("tests", "failures", "errors")] == ["3", "1", "1"]
    assert [case[0].tag for case in suite] == ["system-out", "failure", "error"]
    assert "[bold]<b>&" in suite[1][0].get("message")


def test_the_console_shows_what_was_said_what_was_heard_and_the_recording():
    call = judged(
        ["Fifteen rolls."], replies=[HOSTILE], log=[heard("50 rolls"), END], recording="calls/id/call.wav"
    )
    console = Console(file=io.StringIO(), width=200)
    ConsoleReport(console, Path("run"), [CaseKey("test", "agent", "clean")]).call(call)
    shown = console.file.getvalue()
    for part in (
        "latency 1000 ms",
        'said "Fifteen", the agent heard "fifty"',
        "50 rolls",
        "run/calls/id/call.wav",
    ):
        assert part in shown
    assert "[bold]<b>&" in shown and "\x1b" not in shown


def test_a_matrix_is_a_grid_and_each_cell_is_a_test_case():
    calls = {"clean": judged(), "[cafe]": judged(expect={"says": "ten"})}
    for label, call in calls.items():
        call.line.label = label
    results = [
        case_result(CaseKey("test", "agent", label), Counter([call.verdict]), 1, 1)
        for label, call in calls.items()
    ]
    run = Run(
        id="run",
        started=STARTED,
        seed=0,
        pass_rate=1,
        results=results,
        calls=[c.summary() for c in calls.values()],
    )
    console = Console(file=io.StringIO(), width=200)
    ConsoleReport(console, Path("run"), [result.case_key for result in results]).summary(run)
    rows = [row.split() for row in console.file.getvalue().splitlines()]
    assert ["agent", "clean", "[cafe]"] in rows and ["test", "held", "broken"] in rows
    assert [case.get("name") for case in fromstring(render_junit(run).encode()).iter("testcase")] == [
        "test [clean]",
        "test [[cafe]]",
    ]
