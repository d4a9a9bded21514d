"""Puts into words the analyses that a run can carry: blame, margins, and a comparison with a baseline."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby

from rich.text import Text

from linesim.formatting import pluralise
from linesim.record.blame import Blame, BlameCause
from linesim.record.call import CaseKey, Verdict
from linesim.record.comparison import Comparison, MeasureChange, VerdictChange
from linesim.record.margin import Margin, SearchResult
from linesim.record.run import CaseNamer, Run
from linesim.reports.text import VERDICT_STYLES, first_items, one_line, verdict_text
from linesim.runs.modes.margin.scales import SCALES

CULPRIT_NAMES: dict[BlameCause, str] = {
    "logic": "the agent's logic",
    "ears": "the agent's speech recognition",
    "line": "the line",
    "chance": "chance",
    "voice": "linesim's own voice",
    "recogniser": "linesim's own recogniser",
    "clock": "linesim's own clock",
    "persona": "linesim's own persona",
    "unknown": "not known",
}
INDENT = " " * 12
"""The width of the verdict column on the console."""

_MAX_NAMED = 20
_HEADLINES = {"broken": "A regression", "held": "No regression", "not_judged": "Not all could be compared"}


def blame_details(blame: Blame) -> Iterator[tuple[str, str]]:
    """Yield the label and the text of each piece of evidence for a blame."""
    yield "because", blame.reason
    if blame.impairments:
        yield "enough", f"{', or '.join(blame.impairments)} alone"
    elif any(retry.impairment for retry in blame.retrials):
        yield "enough", "no one impairment alone: it takes them together"
    for step, words in groupby(blame.words, lambda word: word.step):
        losses = (f'{pluralise(len(word.lost_ms), "packet")} on "{word.word}"' for word in words)
        yield "lost", f"step {step}: {', '.join(losses)}"
    if tried := [
        f"{what}: {', '.join(verdict_text(retry.verdict) for retry in retries)}"
        for what, retries in groupby(blame.retrials, lambda retry: retry.what)
    ]:
        yield "tried", "; ".join(tried)


def blame_lines(blame: Blame) -> Iterator[Text]:
    start = f"{'blame'.ljust(len(INDENT))}{one_line(blame.name)}: "
    yield Text.assemble(start, (CULPRIT_NAMES[blame.cause], "bold"), (f"  {blame.call}", "dim"))
    for label, text in blame_details(blame):
        yield Text.assemble(INDENT, (f"{label:<10}", "dim"), one_line(text))


def named_margins(run: Run) -> list[tuple[str, Margin]]:
    keys = [
        CaseKey(each.name, each.agent, each.line, each.caller_voice or "", each.caller_pace or 1)
        for each in run.margins
    ]
    return list(zip(map(CaseNamer(keys), keys), run.margins, strict=True))


def margin_headline(margin: Margin) -> str:
    limits = [_describe_limit(search) for search in margin.searches if search.found]
    return f"holds {' and '.join(limits)}" if limits else "has no margin"


def margin_legend(run: Run) -> str:
    return f'"Holds" means {run.margins[0].pass_rate:.0%} of calls, and "surely" 95% sure.'


def search_detail(search: SearchResult) -> str:
    interval = _describe_interval(search) if search.found else ""
    findings = "; ".join(filter(None, [interval, _describe_listener_limit(search), search.reason]))
    return f"{search.vary.replace('-', ' ')}: {findings} ({pluralise(len(search.trials), 'call')})"


def margin_lines(run: Run) -> Iterator[Text]:
    for name, margin in named_margins(run):
        verdict = verdict_text(margin.verdict).ljust(len(INDENT)), VERDICT_STYLES[margin.verdict]
        yield Text.assemble(verdict, (one_line(name), "bold"), " ", margin_headline(margin))
        for search in margin.searches:
            style = "dim" if search.verdict == "held" else VERDICT_STYLES[search.verdict]
            yield Text(INDENT + one_line(search_detail(search)), style)
    if run.margins:
        alone = " Each figure is for that impairment alone." if len(run.margins[0].searches) > 1 else ""
        yield Text(f"\n{margin_legend(run)}{alone}", "dim")


def comparison_headline(comparison: Comparison) -> str:
    start = "A possible regression" if comparison.unsettled else _HEADLINES[comparison.verdict]
    return f"{start} since {comparison.before}"


def comparison_findings(comparison: Comparison) -> Iterator[tuple[str, str, Verdict]]:
    """Yield each finding's label, its text, and the verdict whose colour it takes."""
    groups = defaultdict(list)
    for flip in comparison.flips:
        groups[_label_verdict_change(flip)].append(flip.name)
    for (label, tone), names in groups.items():
        yield label, ", ".join(first_items(names, _MAX_NAMED, "and {} more")), tone
    for label, names in (("flaky", comparison.flaky), ("quarantined", comparison.quarantined)):
        if names:
            listed = ", ".join(first_items(names, _MAX_NAMED, "and {} more"))
            yield label, listed if label == "flaky" else f"{listed} (not compared)", "not_judged"
    for change in comparison.changes:
        label, tone = _label_measure_change(change)
        yield label, change.in_words(), tone
        if change.measure == "failure_rate" and comparison.unsettled:
            advice = _advise_calls(comparison.calls_to_settle)
            yield "", f"So few calls cannot tell that from chance. {advice}", "not_judged"
    if not comparison.changes:
        yield "nothing", "the runs have no golden or check in common that both judged", "not_judged"


def comparison_lines(comparison: Comparison) -> Iterator[Text]:
    for label, text, tone in comparison_findings(comparison):
        yield Text.assemble((f"{label:<16}", VERDICT_STYLES[tone]), one_line(text))
    yield Text(one_line(comparison_headline(comparison)), VERDICT_STYLES[comparison.verdict])


def _describe_limit(search: SearchResult) -> str:
    if search.level is None:
        return "only with no noise"
    if search.level == SCALES[search.vary].levels[0] and not search.ends_at_listener:
        return (
            "only at the usual pace"
            if search.vary == "pace"
            else f"only with no {search.vary.split('-')[-1]}"
        )
    direction = "down" if search.vary == "background-noise" else "up"
    at_least = "at least " if search.ends_at_listener else ""
    return f"{direction} to {at_least}{SCALES[search.vary].in_words(search.level)}"


def _describe_listener_limit(search: SearchResult) -> str:
    if search.listener_limit is None:
        return ""
    limit = (
        f"linesim's own listener stops understanding at {SCALES[search.vary].in_words(search.listener_limit)}"
    )
    if search.ends_at_listener:
        return f"{limit}, so the agent's failures from there on are not judged, and it may hold further"
    return f"{limit}, before the agent does"


def _describe_interval(search: SearchResult) -> str:
    scale, low = SCALES[search.vary], "is sure of no level"
    if search.at_least is not None:
        low = f"surely holds at {scale.in_brief(search.at_least)}"
    if search.ends_at_listener:
        return low
    if search.at_most is None:
        return f"{low}, and may outlast the scale, which ends at {scale.in_brief(scale.levels[-1])}"
    return f"{low}, and mostly breaks by {scale.in_brief(search.at_most)}"


def _advise_calls(calls: int | None) -> str:
    if calls is None:
        return "Repeat both runs with many more calls."
    return f"{calls:,} calls for each golden would settle it: repeat both runs, with --iterations {calls}."


def _label_verdict_change(flip: VerdictChange) -> tuple[str, Verdict]:
    if flip.before is None or flip.after is None:
        return "only after" if flip.before is None else "only before", "skipped"
    if flip.after == "held":
        return "mended" if flip.before == "broken" else "now held", "held"
    return "newly broken" if flip.after == "broken" else "now not judged", flip.after


def _label_measure_change(change: MeasureChange) -> tuple[str, Verdict]:
    if change.stands_out:
        return ("worse", "broken") if change.is_worse else ("better", "held")
    return "too few calls" if change.p is None else "within noise", "skipped"
