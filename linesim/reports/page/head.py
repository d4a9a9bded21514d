"""The first things said of a run, on the page and in Markdown."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC

from linesim.record.call import CallSummary, Verdict
from linesim.record.run import Run
from linesim.reports import differences, margins, notes, soak_notes
from linesim.reports.rates import omitted_in_words
from linesim.reports.text import counted, in_words, troubles

ORDER: tuple[Verdict, ...] = ("broken", "not_judged", "held", "skipped")
_MOST_AGENTS = 4


@dataclass(frozen=True)
class Head:
    verdict: Verdict
    word: str
    name: str
    reason: str
    facts: list[tuple[str, str]]


@dataclass
class Trouble:
    """The calls that one judge broke, or could not judge, and the first of them."""

    verdict: Verdict
    judge: str
    reason: str
    call: str
    name: str
    calls: int = 0


def head_of(run: Run) -> Head:
    word = in_words(run.verdict).capitalize() + ", and interrupted" * run.interrupted
    return Head(run.verdict, word, run.label or run.id, _reason(run), list(_facts(run)))


def tally_in_words(verdicts: Iterable[Verdict]) -> str:
    counts = Counter(verdicts)
    return ", ".join(f"{counts[each]:,} {in_words(each)}" for each in ORDER if counts[each])


def troubles_of(run: Run) -> list[Trouble]:
    """A margin's search breaks calls on purpose, so it has none."""
    found: dict[tuple[Verdict, str], Trouble] = {}
    for call in run.calls if run.kind != "margin" else ():
        for (verdict, judge), reason in reasons_of(call).items():
            found.setdefault((verdict, judge), Trouble(verdict, judge, reason, call.id, call.name)).calls += 1
    return sorted(found.values(), key=lambda each: (ORDER.index(each.verdict), -each.calls))


def reasons_of(call: CallSummary) -> dict[tuple[Verdict, str], str]:
    """The first reason of each judge that gave the call its verdict."""
    reasons: dict[tuple[Verdict, str], str] = {}
    for check in troubles(call):
        if check.verdict == call.verdict:
            reasons.setdefault((check.verdict, check.judge), check.reason)
    return reasons


def notes_of(run: Run) -> list[str]:
    if run.soak is not None:
        return list(soak_notes.notes(run.soak))
    return [] if run.kind == "margin" else notes.notes(run)


def warnings_of(run: Run) -> list[str]:
    found = list(soak_notes.shortfalls(run.soak)) if run.soak else []
    if run.interrupted:
        found.append(
            "The run was interrupted. Calls that were cut short or never placed do not count as held."
        )
    if run.earlier:
        found.append(f"The run was judged again. Before that it was {in_words(run.earlier[-1].verdict)}.")
    return found


def _reason(run: Run) -> str:
    if omitted := omitted_in_words(run):
        return omitted
    verdicts = [part.verdict for part in (run.margins if run.kind == "margin" else run.results)]
    if run.soak is not None and run.soak.reason:
        reason = run.soak.reason[0].upper() + run.soak.reason[1:]
    elif len(run.margins) == 1:
        failed = [search.reason for search in run.margins[0].searches if search.verdict != "held"]
        reason = "; ".join([f"The golden {margins.headline(run.margins[0])}", *filter(None, failed)])
    elif verdicts:
        noun = "persona" if run.kind == "simulate" else "golden"
        is_matrix = run.kind != "margin" and len({result.name for result in run.results}) < len(verdicts)
        parts = f"{len(verdicts):,} cells in the matrix" if is_matrix else counted(len(verdicts), noun)
        reason = f"{parts}: {tally_in_words(verdicts)}"
    else:
        reason = "Nothing was judged"
    return f"{reason}." + (f" {differences.headline(run.baseline)}." if run.baseline else "")


def _facts(run: Run) -> Iterator[tuple[str, str]]:
    yield "run", run.id
    if run.label:
        yield "label", run.label
    modes = sorted({call.mode for call in run.calls})
    yield "kind", ", ".join([run.kind, *modes])
    if agents := list(dict.fromkeys(call.agent for call in run.calls)):
        more = len(agents) - _MOST_AGENTS
        yield (
            "agent" + "s" * (len(agents) > 1),
            ", ".join(agents[:_MOST_AGENTS]) + f", {more} more" * (more > 0),
        )
    if run.setup.faults:
        yield "planted faults", ", ".join(run.setup.faults)
    if run.soak is not None:
        yield "to hold", f"at most {run.soak.settings.max_failures} broken"
    elif run.kind != "margin":
        yield "to hold", "every call" if run.pass_rate == 1 else f"{run.pass_rate * 100:g}% of calls"
    yield "started", f"{run.started.astimezone(UTC):%Y-%m-%d %H:%M} UTC"
    if run.finished is not None:
        yield "took", soak_notes.time_in_words(round((run.finished - run.started).total_seconds(), 1))
    yield "seed", str(run.seed)
