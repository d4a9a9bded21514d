"""A comparison in words."""

from collections.abc import Iterator

from rich.text import Text

from linesim.record.comparison import Change, Comparison, Flip
from linesim.reports.text import STYLES, one_line

_MOST_NAMED = 20
_HEADLINES = {"broken": "A regression", "held": "No regression", "not_judged": "Not all could be compared"}


def headline(comparison: Comparison) -> str:
    if comparison.unsettled:
        return f"A possible regression since {comparison.before}"
    return f"{_HEADLINES[comparison.verdict]} since {comparison.before}"


def findings(comparison: Comparison) -> Iterator[tuple[str, str, str]]:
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


def lines(comparison: Comparison) -> Iterator[Text]:
    for label, text, style in findings(comparison):
        yield Text.assemble((f"{label:<16}", style), one_line(text))
    yield Text(one_line(headline(comparison)), STYLES[comparison.verdict])


def _advice(calls: int | None) -> str:
    if calls is None:
        return "Repeat both runs with many more calls."
    return f"{calls:,} calls for each golden would settle it: repeat both runs, with --iterations {calls}."


def _kind(flip: Flip) -> tuple[str, str]:
    if flip.before is None or flip.after is None:
        return "only after" if flip.before is None else "only before", "dim"
    if flip.after == "held":
        return "mended" if flip.before == "broken" else "now held", STYLES["held"]
    return "newly broken" if flip.after == "broken" else "now not judged", STYLES[flip.after]


def _weighed(change: Change) -> tuple[str, str]:
    if change.stands_out:
        return ("worse", STYLES["broken"]) if change.is_worse else ("better", STYLES["held"])
    return "too few calls" if change.p is None else "within noise", "dim"
