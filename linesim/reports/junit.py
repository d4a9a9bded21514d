"""Writes JUnit XML. Each golden is a test case that fails exactly when the golden does. A soak is one test case.

A quarantined golden is skipped, whatever its verdict. Retries are written in Maven Surefire's way.
"""

import io
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from rich.console import Console
from rich.text import Text

from linesim.record.attempts import Status, counted_calls
from linesim.record.call import CallSummary, Verdict
from linesim.record.results import CaseResult
from linesim.record.run import CaseNamer, Run, worst
from linesim.record.soak import SoakSummary
from linesim.record.summary import RunSummary
from linesim.reports import analyses
from linesim.reports.callers import caller_findings
from linesim.reports.conversation import transcript_lines
from linesim.reports.gate import ALL_QUARANTINED, describe_quarantine, result_text
from linesim.reports.overview import earlier_imports_note, omitted_calls_note
from linesim.reports.scope import scope_note
from linesim.reports.soak import render_soak
from linesim.reports.text import (
    check_title,
    one_line,
    printable,
    problem_checks,
    run_seconds,
)

_TAGS = {"broken": "failure", "not_judged": "error", "skipped": "skipped"}


def render_junit(run: Run) -> str:
    if run.kind == "margin" and omitted_calls_note(run):
        run = run.model_copy(update={"kind": "test"})  # Only some of a search's calls show no margin.
    cases = list(_test_cases(run))
    counts = Counter[Status]([run.verdict]) if run.soak else RunSummary.from_run(run).results
    if run.baseline is not None:
        counts[run.baseline.verdict] += 1
    if run.imports is not None and (note := earlier_imports_note(run)):
        counts[verdict := worst(run.imports.earlier)] += 1
        cases.append(_test_case("imported before", verdict, note, note, note))
    if (run.setup.failures_of is not None or run.is_idle_shard) and (note := scope_note(run)):
        counts["skipped"] += 1
        cases.append(_test_case("the rest of the suite", "skipped", note, note, note))
    # A run that was cut short, or that judged nothing, must not read as a pass.
    if run.verdict != "held" and not run.is_idle_shard and not (counts["broken"] or counts["not_judged"]):
        counts["not_judged"] += 1
        cause = (
            "the run was interrupted"
            if run.interrupted
            else ALL_QUARANTINED
            if run.is_all_quarantined
            else "nothing was judged"
        )
        cases.append(Element("testcase", classname="linesim", name="run"))
        SubElement(cases[-1], "error", message=omitted_calls_note(run) or cause)
    totals = {
        "tests": str(counts.total()),
        "failures": str(counts["broken"]),
        "errors": str(counts["not_judged"]),
        "time": f"{run_seconds(run):.3f}",
    }
    root = Element("testsuites", totals)
    suite = SubElement(
        root, "testsuite", totals, name="linesim", skipped=str(counts["skipped"] + counts["quarantined"])
    )
    if counts["flaky"]:
        suite.set("flakes", str(counts["flaky"]))
    suite.set("timestamp", f"{run.started:%Y-%m-%dT%H:%M:%S}")
    suite.extend(cases)
    if findings := caller_findings(run):
        SubElement(suite, "system-out").text = printable("\n".join(findings))
    return _document(root)


def render_nothing_to_repeat(note: str) -> str:
    """Return the report of a `--failed` that placed no call. Its one test case is skipped."""
    root = Element("testsuites", totals := {"tests": "1", "failures": "0", "errors": "0", "time": "0.000"})
    suite = SubElement(root, "testsuite", totals, name="linesim", skipped="1")
    suite.append(_test_case("the rest of the suite", "skipped", note, note, note))
    return _document(root)


def _document(root: Element) -> str:
    indent(root)
    return '<?xml version="1.0" encoding="utf-8"?>\n' + tostring(root, encoding="unicode") + "\n"


def _test_cases(run: Run) -> Iterator[Element]:
    if run.kind == "margin":
        for name, margin in analyses.named_margins(run):
            headline = analyses.margin_headline(margin)
            details = "\n".join(map(analyses.search_detail, margin.searches))
            yield _test_case(name, margin.verdict, headline, details, f"{headline}\n{details}")
    elif run.soak is not None:
        yield _soak_case(run, run.soak)
    else:
        namer = CaseNamer([result.case_key for result in run.results])
        calls = defaultdict(list)
        for call in run.calls:
            calls[call.case_key].append(call)
        yield from (_golden_case(namer(each.case_key), each, calls[each.case_key]) for each in run.results)
    if baseline := run.baseline:
        details = "\n".join(line.plain for line in analyses.comparison_lines(baseline))
        yield _test_case(
            "baseline", baseline.verdict, analyses.comparison_headline(baseline), details, details
        )


def _golden_case(name: str, result: CaseResult, calls: list[CallSummary]) -> Element:
    counted = counted_calls(calls)
    reasons = [reason for call in counted for reason in _reasons(call)]
    rate = f"{result.held} of {result.calls} calls held; " if result.calls > 1 else ""
    message = rate + (reasons[0] if reasons else "nothing was judged")
    verdict, details = result.verdict, "\n".join(reasons)
    if result.status == "quarantined" and result.quarantine is not None:
        verdict, message = "skipped", f"{result_text(result)}: {describe_quarantine(result.quarantine)}"
    elif result.flaky:
        message = f"flaky; {message}"
    case = _test_case(name, verdict, message, details, "\n\n".join(map(_transcript, calls)))
    if result.retries:
        case[-1:-1] = _retried_attempts(result, calls, counted)
    if result.status != result.verdict:
        case.insert(0, properties := Element("properties"))
        SubElement(properties, "property", name="status", value=result.status)
        SubElement(properties, "property", name="verdict", value=result.verdict)
    case.set("time", f"{sum(call.duration_ms or 0 for call in calls) / 1000:.3f}")
    return case


def _retried_attempts(
    result: CaseResult, calls: list[CallSummary], counted: list[CallSummary]
) -> Iterator[Element]:
    """Yield an element for each attempt that did not hold, but for those that the test case's own failure has."""
    prefix, reported = "rerun" if result.fails_run else "flaky", {call.id for call in counted}
    for call in calls:
        if call.verdict in ("broken", "not_judged") and not (result.fails_run and call.id in reported):
            reasons = _reasons(call) or ["nothing was judged"]
            tag = prefix + _TAGS[call.verdict].capitalize()
            element = Element(tag, message=one_line(reasons[0]), type=call.verdict)
            SubElement(element, "stackTrace").text = printable("\n".join([f"call {call.id}", *reasons]))
            yield element


def _reasons(call: CallSummary) -> list[str]:
    return [f"{check_title(check)}: {check.reason}" for check in problem_checks(call)]


def _soak_case(run: Run, soak: SoakSummary) -> Element:
    reasons = [f"{each.call}: {each.reason}\n{each.replay or ''}" for each in soak.failures]
    reasons += [f"{each.calls} not judged: {each.example}" for each in soak.doubts]
    console = Console(file=(output := io.StringIO()), width=110, color_system=None, force_terminal=False)
    for part in render_soak(run, soak, Path()):
        console.print(part, soft_wrap=isinstance(part, Text))
    case = _test_case("soak", run.verdict, soak.reason, "\n".join(reasons), output.getvalue())
    case.set("time", f"{run_seconds(run):.3f}")
    return case


def _test_case(name: str, verdict: Verdict, message: str, details: str, output: str) -> Element:
    case = Element("testcase", classname="linesim", name=one_line(name))
    if verdict in _TAGS:
        SubElement(case, _TAGS[verdict], message=one_line(message)).text = printable(details)
    SubElement(case, "system-out").text = printable(output)
    return case


def _transcript(call: CallSummary) -> str:
    lines = [
        (f"call {call.id}", call.verdict),
        *((label, f"{text}  [{note}]" if note else text) for label, text, note in transcript_lines(call)),
        ("recording", call.recording or "none"),
    ]
    return "\n".join(f"{label}: {one_line(text)}" for label, text in lines)
