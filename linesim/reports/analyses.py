"""Blame in words.

Margins in words.

A comparison in words.
"""

from collections.abc import Iterator
from itertools import groupby

from rich.text import Text

from linesim.record.blame import Blame, BlameCause
from linesim.record.call import CaseKey
from linesim.record.comparison import Comparison, MeasureChange, VerdictChange
from linesim.record.margin import Margin, SearchResult
from linesim.record.run import CaseNamer, Run
from linesim.reports.text import VERDICT_STYLES, one_line, pluralise, verdict_text
from linesim.runs.modes.margin import scales

CULPRIT_NAMES: dict[BlameCause, str] = {
    "logic": "the agent's logic",
    "ears": "the agent's ears",
    "line": "the line",
    "chance": "chance",
    "voice": "linesim's own voice",
    "recogniser": "linesim's own recogniser",
    "clock": "linesim's own clock",
    "unknown": "not known",
}

_INDENT = " " * 12

_MOST_NAMED = 20
_HEADLINES = {"broken": "A regression", "held": "No regression", "not_judged": "Not all could be compared"}


def blame_details(blame: Blame) -> Iterator[tuple[str, str]]:
    """A label, and what stands beside it."""
    yield "because", blame.reason
    if blame.impairments:
        yield "enough", f"{', or '.join(blame.impairments)} alone"
    elif any(retrial.what.startswith("only ") for retrial in blame.retrials):
        yield "enough", "no one impairment alone: it takes them together"
    for step, words in groupby(blame.words, lambda word: word.step):
        hits = (f'{pluralise(len(word.lost_ms), "packet")} on "{word.word}"' for word in words)
        yield "lost", f"step {step}: {', '.join(hits)}"
    tried = groupby(blame.retrials, lambda retrial: retrial.what)
    if text := "; ".join(
        f"{what}: {', '.join(verdict_text(each.verdict) for each in tries)}" for what, tries in tried
    ):
        yield "tried", text


def blame_lines(blame: Blame) -> Iterator[Text]:
    yield Text.assemble(
        f"{'blame':<12}",
        one_line(blame.name),
        ": ",
        (CULPRIT_NAMES[blame.cause], "bold"),
        (f"  {blame.call}", "dim"),
    )
    for label, text in blame_details(blame):
        yield Text.assemble(" " * 12, (f"{label:<10}", "dim"), one_line(text))


def margin_names(run: Run) -> list[str]:
    cells = [CaseKey(margin.name, margin.agent, margin.line) for margin in run.margins]
    return list(map(CaseNamer(cells), cells))


def margin_headline(margin: Margin) -> str:
    reaches = [_reach(search) for search in margin.searches if search.found]
    return f"holds {' and '.join(reaches)}" if reaches else "has no margin"


def search_detail(search: SearchResult) -> str:
    parts = [_interval(search)] * search.found + [search.reason] * bool(search.reason)
    return f"{search.vary.replace('-', ' ')}: {'; '.join(parts)} ({pluralise(len(search.trials), 'call')})"


def margin_lines(run: Run) -> Iterator[Text]:
    for name, margin in zip(margin_names(run), run.margins, strict=True):
        badge = f"{verdict_text(margin.verdict):<{len(_INDENT)}}", VERDICT_STYLES[margin.verdict]
        yield Text.assemble(badge, (one_line(name), "bold"), " ", margin_headline(margin))
        for search in margin.searches:
            style = "dim" if search.verdict == "held" else VERDICT_STYLES[search.verdict]
            yield Text(_INDENT + one_line(search_detail(search)), style)
    if run.margins:
        alone = " Each figure is for that impairment alone." * (len(run.margins[0].searches) > 1)
        meaning = f'"Holds" means {run.margins[0].pass_rate:.0%} of calls, and "surely" 95% sure.'
        yield Text(f"\n{meaning}{alone}", "dim")


def _reach(search: SearchResult) -> str:
    if not search.level and (search.level is None or search.vary == "packet-loss"):
        return f"only with no {'noise' if search.level is None else 'loss'}"
    return f"{'down' if search.vary == 'background-noise' else 'up'} to {scales.in_words(search.vary, search.level)}"


def _interval(search: SearchResult) -> str:
    scale = scales.SCALES[search.vary]
    low = (
        "is sure of no level"
        if search.at_least is None
        else f"surely holds at {scale.in_words(search.at_least)}"
    )
    if search.at_most is None:
        return f"{low}, and may outlast the scale, which ends at {scale.in_words(scale.levels[-1])}"
    return f"{low}, and mostly breaks by {scale.in_words(search.at_most)}"


def comparison_headline(comparison: Comparison) -> str:
    if comparison.unsettled:
        return f"A possible regression since {comparison.before}"
    return f"{_HEADLINES[comparison.verdict]} since {comparison.before}"


def comparison_findings(comparison: Comparison) -> Iterator[tuple[str, str, str]]:
    """A label, its text, and its style."""
    groups: dict[tuple[str, str], list[str]] = {}
    for flip in comparison.flips:
        groups.setdefault(_kind(flip), []).append(flip.name)
    for (label, style), names in groups.items():
        more = len(names) - _MOST_NAMED
        yield label, ", ".join(names[:_MOST_NAMED]) + f", and {more} more" * (more > 0), style
    for change in comparison.changes:
        label, style = _weighed(change)
        yield label, change.in_words(), style
        if change.measure == "failure_rate" and comparison.unsettled:
            yield (
                "",
                f"So few calls cannot tell that from chance. {_advice(comparison.calls_to_settle)}",
                "yellow",
            )
    if not comparison.changes:
        yield "nothing", "the runs have no golden in common that both judged", "yellow"


def comparison_lines(comparison: Comparison) -> Iterator[Text]:
    for label, text, style in comparison_findings(comparison):
        yield Text.assemble((f"{label:<16}", style), one_line(text))
    yield Text(one_line(comparison_headline(comparison)), VERDICT_STYLES[comparison.verdict])


def _advice(calls: int | None) -> str:
    if calls is None:
        return "Repeat both runs with many more calls."
    return f"{calls:,} calls for each golden would settle it: repeat both runs, with --iterations {calls}."


def _kind(flip: VerdictChange) -> tuple[str, str]:
    if flip.before is None or flip.after is None:
        return "only after" if flip.before is None else "only before", "dim"
    if flip.after == "held":
        return "mended" if flip.before == "broken" else "now held", VERDICT_STYLES["held"]
    return "newly broken" if flip.after == "broken" else "now not judged", VERDICT_STYLES[flip.after]


def _weighed(change: MeasureChange) -> tuple[str, str]:
    if change.stands_out:
        return ("worse", VERDICT_STYLES["broken"]) if change.is_worse else ("better", VERDICT_STYLES["held"])
    return "too few calls" if change.p is None else "within noise", "dim"
