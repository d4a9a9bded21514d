"""Puts into words who the agent fails: its pass rate for each voice and each pace, and the differences that count."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from linesim.record.callers import CallerAxis, CallerResult
from linesim.record.run import Run

TITLE = "Who the agent fails"
LEGEND = "Calls that held, of those that were judged, with the 95% interval."


@dataclass(frozen=True)
class CallerTable:
    """The voices, or the paces, that one agent was called with."""

    agent: str
    axis: CallerAxis
    heading: str
    rows: Sequence[CallerResult]


def caller_tables(run: Run) -> Iterator[CallerTable]:
    """Voices come worst first, and paces slowest first."""
    has_agents = len({result.agent for result in run.callers}) > 1
    for (agent, axis), group in groupby(run.callers, lambda result: (result.agent, result.axis)):
        rows = list(group)
        if axis == "voice":
            rows.sort(key=lambda row: (not row.is_worse, row.held / row.judged if row.judged else 2))
        yield CallerTable(agent, axis, f"{axis}, with {agent}" if has_agents else axis, rows)


def caller_name(result: CallerResult) -> str:
    return result.voice or f"{result.pace:g}"


def caller_description(result: CallerResult) -> str:
    if result.pace is None:
        return result.description or ""
    if result.pace == 1:
        return "the usual pace"
    return f"{abs(result.pace - 1) * 100:.3g}% {'faster' if result.pace > 1 else 'slower'}"


def format_held(result: CallerResult) -> str:
    if result.low is None or result.high is None:
        return "none judged"
    return f"{result.held:,} of {result.judged:,} ({result.low * 100:.0f}-{result.high:.0%})"


def caller_findings(run: Run) -> list[str]:
    """Return a sentence for each voice or pace that an agent fails more often than chance explains."""
    has_agents, sentences = len({result.agent for result in run.callers}) > 1, []
    for table in caller_tables(run):
        for row in (row for row in table.rows if row.is_worse):
            rest = [each for each in table.rows if each is not row and each.judged]
            others = [each for each in rest if not each.is_worse] or rest
            held, judged = sum(each.held for each in others), sum(each.judged for each in others)
            agent = f'The agent "{table.agent}"' if has_agents else "The agent"
            sentences.append(
                f"{agent} fails {_caller(row)} more often than "
                f"chance explains: {row.held:,} of {row.judged:,} calls held, against {held:,} of {judged:,} "
                f"{_others(others)}."
            )
    return sentences


def caller_caveats(run: Run) -> Iterator[str]:
    """Yield what keeps a reader from taking more from the rates than they show."""
    has_broken = any(result.held < result.judged for result in run.callers)
    if has_broken and not any(result.is_worse for result in run.callers):
        yield "No difference between these callers is more than chance. More calls could show a smaller one."
    if any(result.not_judged for result in run.callers):
        yield "A call that was not judged, such as one whose speech linesim itself did not understand, is in no rate."


def _caller(result: CallerResult) -> str:
    if result.voice is not None:
        return f"the voice {result.voice}" + (f" ({result.description})" if result.description else "")
    return (
        "speech at the usual pace" if result.pace == 1 else f"speech at {result.pace:g} times the usual pace"
    )


def _others(results: Sequence[CallerResult]) -> str:
    if results[0].voice is None:
        return f"at pace {', '.join(map(caller_name, results))}"
    return f"in {results[0].voice}" if len(results) == 1 else f"in {len(results)} other voices"
