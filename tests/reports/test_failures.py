"""A cause is shown once, a text with its source, and a hint only where its cause was seen."""

import io
from datetime import timedelta
from pathlib import Path

import pytest
from rich.console import Console

from linesim.record.call import Stop
from linesim.record.findings import Finding
from linesim.record.turn import Phrase, Transcript
from linesim.reports.console import ConsoleReport, SoakProgress
from linesim.reports.failures import call_failures, repeated_failure_notes
from linesim.reports.junit import render_junit
from linesim.reports.markdown import render_markdown
from tests.reports.test_console_and_junit import run_of
from tests.support.far_end import STARTED
from tests.support.records import END, heard, judged
from tests.support.stored_runs import stored_run

SILENT = Stop(cause="silent", reason="no reply to step 1 within 10 s", step=1)
REFUSED = Stop(cause="unreachable", reason="it is busy (486)", stage="answer", dial_cause="remote")
STEPS = [{"say": f"Line {name}.", "expect": {"says": [name, "thanks"]}} for name in ("one", "two")]


def shown(run):
    console = Console(file=io.StringIO(), width=200)
    report = ConsoleReport(console, Path("run"), [call.case_key for call in run.calls])
    for call in run.calls:
        report.call(call)
    report.summary(run)
    return console.file.getvalue()


def refused(**facts):
    call = judged(STEPS, stopped=REFUSED, **facts)
    call.turns = []
    return call


def test_checks_that_follow_from_no_reply_are_counted_under_it_and_kept_in_junit():
    run = run_of(a=judged(STEPS, {"says": "bye"}, replies=[None, None], stopped=SILENT))
    (failure,) = call_failures(run.calls[0])
    assert failure.check.judge == "completed" and len(failure.others) == 5
    for text in (shown(run), render_markdown(run)):
        assert "5 more checks with this cause: 5 of says" in text and "expected" not in text
    assert render_junit(run).count("expected") == 5


def test_a_failure_before_the_stop_is_shown_by_itself():
    stop = SILENT.model_copy(update={"step": 2})
    failures = call_failures(judged(STEPS, replies=["One.", None], stopped=stop))
    assert [(each.check.judge, len(each.others)) for each in failures] == [("completed", 3), ("says", 0)]


def test_checks_with_one_reason_are_shown_once():
    (failure,) = call_failures(judged(expect={"tools": ["a", "b"], "outcome": {"size": 4}}))
    assert failure.others_note == "2 more checks with this cause: tools, outcome"


def noise(step, usual_cause="bytes that are not audio", reason="it hissed"):
    return Finding(kind="noise", at_ms=step * 13_000, step=step, reason=reason, usual_cause=usual_cause)


def test_a_fault_of_the_voice_in_several_replies_is_shown_once_for_each_cause():
    findings = [noise(0), noise(1), noise(2), noise(3, "a WAV header")]
    first, second = call_failures(judged(["One.", "Two.", "Three."], audio_findings=findings))
    assert (first.others_note, second.check.step) == ("2 more checks with this cause: step 1, step 2", 3)


def test_calls_with_one_fault_of_the_voice_fail_alike_whatever_its_strength():
    findings = (
        noise(1, reason="it hissed at -9 dBov"),
        noise(0, reason="at -12 dBov"),
        noise(1, "a WAV header"),
    )
    calls = {name: judged(audio_findings=[finding]) for name, finding in zip("abc", findings, strict=True)}
    text = shown(run_of(**calls))
    assert text.count("the same failure as") == 1 and "a WAV header" in text


@pytest.mark.parametrize(
    ("stop", "judges"), [(SILENT, ["completed", "audio"]), (None, ["audio", "completed"])]
)
def test_a_fault_in_place_of_a_reply_is_shown_once(stop, judges):
    (failure,) = call_failures(judged(replies=[None], stopped=stop, audio_findings=[noise(1)]))
    assert [check.judge for check in (failure.check, *failure.others)] == judges


def test_a_fault_that_left_one_reply_without_words_is_shown_once_for_all_replies():
    call = judged(["One.", "Two."], replies=[None, "Fine."], audio_findings=[noise(1), noise(2)])
    (failure,) = call_failures(call)
    assert failure.others_note == "2 more checks with this cause: audio, completed"


def test_a_count_of_calls_that_failed_alike_names_their_agent_if_there_are_several():
    calls = [refused().model_copy(update={"agent": agent}) for agent in "aabb"]
    assert [note.partition(" alike")[0] for note in repeated_failure_notes(calls)] == [
        "2 calls to a were not judged",
        "2 calls to b were not judged",
    ]


def test_twenty_calls_that_are_refused_alike_are_described_once_with_a_count():
    run = run_of(**{f"golden-{number}": refused(warnings=["it sent 3 s of noise"]) for number in range(20)})
    text = shown(run)
    assert text.count("the same failure as golden-0") == 19 and text.count("it is busy") == 2
    assert "20 calls were not judged alike" in text and text.count("warning: it sent") == 2
    assert render_junit(run).count('message="completed: it is busy (486)"') == 20
    soak = SoakProgress(console := Console(file=io.StringIO()))
    for call in run.calls:
        soak.call(call)
    assert console.file.getvalue().count("it is busy") == 1


def test_calls_fail_alike_whatever_their_times_but_not_with_other_words():
    slow = [judged(expect={"latency_ms": 500}, replies=[{"latency_ms": ms}]) for ms in (900, 1300)]
    wrong = [judged(expect={"says": "ten"}, replies=[reply]) for reply in ("In 5 s.", "In 6 s.")]
    text = shown(run_of(**dict(zip("abcd", slow + wrong, strict=True))))
    assert text.count("the same failure as") == 1 and "In 6 s." in text


@pytest.mark.parametrize(("apart_s", "has_hint"), [(5, True), (30, False)])
def test_a_lower_concurrency_is_advised_only_if_calls_overlapped(apart_s, has_hint):
    late, second = judged(id="a", duration_ms=20_000), refused(id="b")
    late.line.delivered.send_late_p99_ms, second.started = 50, STARTED + timedelta(seconds=apart_s)
    text = shown(run_of(a=late, b=second))
    assert "This machine is busy" in text and text.count("--concurrency") == 2 * has_hint


def test_each_text_has_its_time_and_its_source():
    log = [heard("Hello.") | {"at": 12.5}, heard("Heavy rain in northern areas") | {"at": 16.1}, END]
    call = judged(["Hello.", "When do you close?"], replies=["Golden drabbing.", "Pardon?"], log=log)
    other = Transcript(recogniser="moonshine", text="Golden Dragon.")
    call.turn("agent", 1).phrases = [Phrase(start_ms=13_000, end_ms=15_000, transcripts=[other])]
    call.turn("caller", 2).pace = 0.85
    run = run_of(a=call)
    lines = [" ".join(line.split()) for line in shown(run).splitlines()]
    start = lines.index("agent Golden drabbing. [0:13, linesim's recogniser]")
    assert lines[start + 1 : start + 5] == [
        "or Golden Dragon. [moonshine]",
        "not said Heavy rain in northern areas [0:16, the agent's log: "
        "the agent heard this, and the caller had not said it]",
        "caller When do you close? [0:20, said at 85% of the usual pace, to be understood]",
        "heard as (nothing) [the agent's log]",
    ]
    markdown = render_markdown(run)
    assert (
        "at 0:16: the agent's log has `Heavy rain in northern areas`, which the caller had not said"
        in markdown
    )
    assert "at 0:20: the agent's log has nothing of `When do you close?`" in markdown


def test_a_log_that_does_not_report_hearing_is_not_said_to_have_heard_nothing():
    assert "heard as" not in shown(run_of(a=judged(expect={"says": "ten"}, log=[END])))


def test_a_list_of_runs_has_the_mode_the_agent_and_the_line(project, tmp_path):
    stored_run(tmp_path)
    project.write("a.yaml", "input: [Hello]")
    project.run("test", "a.yaml", "--agent", "demo")
    written, spoken = project.run("runs", "list").out.splitlines()
    assert written.endswith("1 call  written  agent: demo")
    assert spoken.endswith("1 call  spoken  agent: shop  line: clean")
