"""JUnit XML: a test case for each golden, which fails exactly when the golden does."""

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from linesim.record.call import CallSummary
from linesim.record.run import Naming, Result, Run
from linesim.reports.text import conversation, one_line, printable, title, troubles

_TAGS = {"broken": "failure", "not_judged": "error", "skipped": "skipped"}


def junit(run: Run) -> str:
    verdicts = [result.verdict for result in run.results]
    totals = {
        "tests": str(len(verdicts)),
        "failures": str(verdicts.count("broken")),
        "errors": str(verdicts.count("not_judged")),
        "time": f"{((run.finished or run.started) - run.started).total_seconds():.3f}",
    }
    root = Element("testsuites", totals)
    suite = SubElement(root, "testsuite", totals, name="linesim", skipped=str(verdicts.count("skipped")))
    suite.set("timestamp", f"{run.started:%Y-%m-%dT%H:%M:%S}")
    naming = Naming([result.cell for result in run.results])
    suite.extend(_case(naming(result.cell), result, run.calls_of(result)) for result in run.results)
    indent(root)
    return '<?xml version="1.0" encoding="utf-8"?>\n' + tostring(root, encoding="unicode") + "\n"


def _case(name: str, result: Result, calls: list[CallSummary]) -> Element:
    seconds = sum(call.duration_ms or 0 for call in calls) / 1000
    case = Element("testcase", classname="linesim", name=one_line(name), time=f"{seconds:.3f}")
    if result.verdict in _TAGS:
        reasons = [f"{title(check)}: {check.reason}" for call in calls for check in troubles(call)]
        rate = f"{result.held} of {result.calls} calls held; " if result.calls > 1 else ""
        first = reasons[0] if reasons else "nothing was judged"
        SubElement(case, _TAGS[result.verdict], message=one_line(rate + first)).text = printable(
            "\n".join(reasons)
        )
    SubElement(case, "system-out").text = printable("\n\n".join(map(_transcript, calls)))
    return case


def _transcript(call: CallSummary) -> str:
    lines = [(f"call {call.id}", call.verdict), *conversation(call), ("recording", call.recording or "none")]
    return "\n".join(f"{who}: {one_line(what)}" for who, what in lines)
