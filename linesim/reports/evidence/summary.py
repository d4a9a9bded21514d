"""What a folder of evidence holds, and above all what it does not."""

from collections import defaultdict
from collections.abc import Iterator

from linesim.reports.evidence.index import Index, Name
from linesim.reports.text import counted, in_words, one_line

TITLES: dict[Name, str] = {
    "record": "the record",
    "caller_audio": "the caller's audio",
    "agent_audio": "the agent's audio",
    "events": "the transport's events",
    "stages": "the stage timings",
    "barge_in": "the barge-in assertion",
    "agent_log": "the agent's log",
    "video": "the video",
}
_MOST_GAPS = 12


def lines(index: Index, digest: str) -> Iterator[str]:
    run, calls = index.run, counted(len(index.calls), "call")
    some = f" of its {run.calls}" * (run.calls != len(index.calls))
    yield _row("Evidence", f"{calls}{some} from run {run.id}, whose verdict was {in_words(run.verdict)}")
    gaps = _gaps(index)
    for (state, reason, names), ids in list(gaps.items())[:_MOST_GAPS]:
        whose = ids[0] if len(ids) == 1 else counted(len(ids), "call")
        what = ", ".join(TITLES[name] for name in names)
        yield _row("Partial" if state == "partial" else "Without", f"{what} ({whose}): {reason}")
    if len(gaps) > _MOST_GAPS:
        yield _row("", f"and {len(gaps) - _MOST_GAPS} more such, which the index has")
    yield _row("Index", f"sha256 {digest}")


def _gaps(index: Index) -> dict[tuple[str, str, tuple[Name, ...]], list[str]]:
    gaps = defaultdict(list)
    for call in index.calls:
        own = defaultdict(list)
        for name, artifact in call.artifacts.items():
            if artifact.state != "present":
                own[artifact.state, artifact.reason or ""].append(name)
        for (state, reason), names in own.items():
            gaps[str(state), reason, tuple(names)].append(call.id)
    return gaps


def _row(label: str, text: str) -> str:
    return f"{label:<10}{one_line(text)}"
