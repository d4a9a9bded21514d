"""JUnit XML: a test case for each golden, which fails exactly when the golden does. A soak is one case."""

import io
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from rich.console import Console
from rich.text import Text

from linesim.record.call import CallSummary
from linesim.record.comparison import Comparison
from linesim.record.margin import Margin
from linesim.record.run import CaseNamer, CaseResult, Run
from linesim.record.soak import SoakSummary
from linesim.reports import analyses
from linesim.reports.soak import render_soak
from linesim.reports.text import (
    check_title,
    omitted_calls_note,
    one_line,
    printable,
    problem_checks,
    transcript_lines,
)

_TAGS = {"broken": "failure", "not_judged": "error", "skipped": "skipped"}


def render_junit(run: Run) -> str:
    omitted = omitted_calls_note(run)
    by_margin = run.kind == "margin" and omitted is None
    parts = run.margins if by_margin else run.results
    verdicts = [run.verdict] if run.soak else [part.verdict for part in parts]
    verdicts += [run.baseline.verdict] if run.baseline else []
    seems_held = run.verdict != "held" and not {"broken", "not_judged"} & set(verdicts)
    verdicts += ["not_judged"] * seems_held
    totals = {
        "tests": str(len(verdicts)),
        "failures": str(verdicts.count("broken")),
        "errors": str(verdicts.count("not_judged")),
        "time": f"{((run.finished or run.started) - run.started).total_seconds():.3f}",
    }
    root = Element("testsuites", totals)
    suite = SubElement(root, "testsuite", totals, name="linesim", skipped=str(verdicts.count("skipped")))
    suite.set("timestamp", f"{run.started:%Y-%m-%dT%H:%M:%S}")
    if by_margin:
        suite.extend(map(_margin_case, analyses.margin_names(run), run.margins))
    elif run.soak is None:
        naming = CaseNamer([result.cell for result in run.results])
        suite.extend(_case(naming(result.cell), result, run.calls_of(result)) for result in run.results)
    else:
        suite.append(_soak_case(run, run.soak, totals["time"]))
    if run.baseline is not None:
        suite.append(_baseline_case(run.baseline))
    if seems_held:  # a run that was cut short, or judged nothing, must not read as a pass
        case = SubElement(suite, "testcase", classname="linesim", name="run")
        cause = "the run was interrupted" if run.interrupted else "nothing was judged"
        SubElement(case, "error", message=omitted or cause)
    indent(root)
    return '<?xml version="1.0" encoding="utf-8"?>\n' + tostring(root, encoding="unicode") + "\n"


def _baseline_case(comparison: Comparison) -> Element:
    case = Element("testcase", classname="linesim", name="baseline")
    details = printable("\n".join(line.plain for line in analyses.comparison_lines(comparison)))
    if comparison.verdict in _TAGS:
        SubElement(
            case, _TAGS[comparison.verdict], message=one_line(analyses.comparison_headline(comparison))
        ).text = details
    SubElement(case, "system-out").text = details
    return case


def _margin_case(name: str, margin: Margin) -> Element:
    case = Element("testcase", classname="linesim", name=one_line(name))
    details = printable("\n".join(map(analyses.search_detail, margin.searches)))
    if margin.verdict in _TAGS:
        SubElement(case, _TAGS[margin.verdict], message=analyses.margin_headline(margin)).text = details
    SubElement(case, "system-out").text = f"{analyses.margin_headline(margin)}\n{details}"
    return case


def _soak_case(run: Run, soak: SoakSummary, seconds: str) -> Element:
    case = Element("testcase", classname="linesim", name="soak", time=seconds)
    if run.verdict in _TAGS:
        reasons = [f"{each.call}: {each.reason}\n{each.replay or ''}" for each in soak.failures]
        reasons += [f"{each.calls} not judged: {each.example}" for each in soak.doubts]
        SubElement(case, _TAGS[run.verdict], message=one_line(soak.reason)).text = printable(
            "\n".join(reasons)
        )
    console = Console(file=(shown := io.StringIO()), width=110, color_system=None, force_terminal=False)
    for part in render_soak(run, Path()):
        console.print(part, soft_wrap=isinstance(part, Text))
    SubElement(case, "system-out").text = printable(shown.getvalue())
    return case


def _case(name: str, result: CaseResult, calls: list[CallSummary]) -> Element:
    seconds = sum(call.duration_ms or 0 for call in calls) / 1000
    case = Element("testcase", classname="linesim", name=one_line(name), time=f"{seconds:.3f}")
    if result.verdict in _TAGS:
        reasons = [
            f"{check_title(check)}: {check.reason}" for call in calls for check in problem_checks(call)
        ]
        rate = f"{result.held} of {result.calls} calls held; " if result.calls > 1 else ""
        first = reasons[0] if reasons else "nothing was judged"
        SubElement(case, _TAGS[result.verdict], message=one_line(rate + first)).text = printable(
            "\n".join(reasons)
        )
    SubElement(case, "system-out").text = printable("\n\n".join(map(_transcript, calls)))
    return case


def _transcript(call: CallSummary) -> str:
    lines = [
        (f"call {call.id}", call.verdict),
        *transcript_lines(call),
        ("recording", call.recording or "none"),
    ]
    return "\n".join(f"{who}: {one_line(what)}" for who, what in lines)
