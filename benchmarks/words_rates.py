"""Prints the rates of the benchmarks on words as Markdown tables."""

from collections.abc import Iterable, Sequence

from linesim.record.statistics import wilson_interval


def rate(events: Iterable[bool]) -> str:
    """Return how many are true out of how many, with the share and its 95% Wilson interval."""
    listed = list(events)
    hits, total = sum(listed), len(listed)
    if not total:
        return "-"
    low, high = wilson_interval(hits, total)
    return f"{hits}/{total}, {hits / total:.1%} ({100 * low:.1f} to {100 * high:.1f})"


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    print(f"\n{title}\n")
    for row in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(row)} |")
