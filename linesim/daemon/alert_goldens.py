"""The part of an alert that names the goldens and why they broke. Its size is bounded."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from linesim.config.secrets import Secrets
from linesim.record.call import CaseKey
from linesim.record.results import CaseResult
from linesim.record.run import CaseNamer, Run
from linesim.reports.gate import result_text
from linesim.reports.text import first_items, one_line, truncate

MAX_GOLDENS = 10
_MAX_OTHERS, _MAX_NAME_LENGTH, _MAX_REASON_LENGTH = 5, 80, 200
_ZERO_WIDTH_SPACE = "\u200b"


def describe_goldens(
    run: Run, calls: Sequence[Mapping[str, Any]], secrets: Secrets
) -> tuple[str, dict[str, Any]]:
    """Return the lines to add to an alert's text, and the keys to add to its body.

    `calls` has the facts of each call's `judged` event.
    """

    def shortened(text: str, length: int = _MAX_NAME_LENGTH) -> str:
        # Redaction comes first, because a secret that is cut in two would no longer be found.
        return truncate(one_line(secrets.redact(text)), length)

    namer, examples = CaseNamer([result.case_key for result in run.results]), _first_failed_calls(calls)
    failed = [each for each in run.results if each.fails_run] if run.verdict != "held" else []
    failed.sort(key=lambda each: (each.verdict != "broken", each.held / max(each.calls, 1)))
    lines, entries = [], []
    for result in failed[:MAX_GOLDENS]:
        call = examples.get(result.case_key, {})
        reason = shortened(call.get("reason") or "not all of its calls were placed", _MAX_REASON_LENGTH)
        rate = f", held {result.held:,} of {result.calls:,}" if result.calls > 1 else ""
        name = _as_code(shortened(namer(result.case_key)))
        lines.append(f"• {name} is {result_text(result)}{rate}: {_as_code(reason)}")
        facts = result.model_dump(
            include={"name", "agent", "line", "voice", "pace", "verdict", "calls", "held"}
        )
        facts = {key: shortened(value) if isinstance(value, str) else value for key, value in facts.items()}
        entries.append(facts | {"reason": reason, "call": call.get("call")})
    if more := len(failed) - len(entries):
        lines.append(f"• and {more:,} more")
    for title, results in _excused(run):
        names = [_as_code(shortened(namer(each.case_key))) for each in results]
        lines.append(f"{title}: {', '.join(first_items(names, _MAX_OTHERS, '{} more'))}")
    counts = {"more_failures": more, "flaky": run.flaky, "quarantined": run.quarantined}
    return "".join(f"\n{line}" for line in lines), {"failures": entries, **counts}


def _first_failed_calls(calls: Sequence[Mapping[str, Any]]) -> dict[CaseKey, Mapping[str, Any]]:
    """Return each case's first broken call or, if it has none, the first that was not judged."""
    first: dict[CaseKey, Mapping[str, Any]] = {}
    for verdict in ("broken", "not_judged"):
        for call in (call for call in calls if call["verdict"] == verdict):
            first.setdefault(CaseKey.from_facts(call), call)
    return first


def _excused(run: Run) -> Iterator[tuple[str, list[CaseResult]]]:
    for title, status in (("Flaky", "flaky"), ("Quarantined, and not counted", "quarantined")):
        if results := [each for each in run.results if each.status == status]:
            yield title, results


def _as_code(text: str) -> str:
    """Return the text as a code span, in which chat services read no markup, and with its mentions broken up."""
    return "`" + text.replace("`", "'").replace("@", f"@{_ZERO_WIDTH_SPACE}") + "`"
