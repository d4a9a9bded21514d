"""Blame in words."""

from collections.abc import Iterator
from itertools import groupby

from rich.text import Text

from linesim.record.blame import Blame, Culprit
from linesim.reports.text import counted, in_words, one_line

CULPRITS: dict[Culprit, str] = {
    "logic": "the agent's logic",
    "ears": "the agent's ears",
    "line": "the line",
    "chance": "chance",
    "voice": "linesim's own voice",
    "recogniser": "linesim's own recogniser",
    "clock": "linesim's own clock",
    "unknown": "not known",
}


def details(blame: Blame) -> Iterator[tuple[str, str]]:
    """A label, and what stands beside it."""
    yield "because", blame.reason
    if blame.impairments:
        yield "enough", f"{', or '.join(blame.impairments)} alone"
    elif any(retrial.what.startswith("only ") for retrial in blame.retrials):
        yield "enough", "no one impairment alone: it takes them together"
    for step, words in groupby(blame.words, lambda word: word.step):
        hits = (f'{counted(len(word.lost_ms), "packet")} on "{word.word}"' for word in words)
        yield "lost", f"step {step}: {', '.join(hits)}"
    tried = groupby(blame.retrials, lambda retrial: retrial.what)
    if text := "; ".join(
        f"{what}: {', '.join(in_words(each.verdict) for each in tries)}" for what, tries in tried
    ):
        yield "tried", text


def lines(blame: Blame) -> Iterator[Text]:
    yield Text.assemble(
        f"{'blame':<12}",
        one_line(blame.name),
        ": ",
        (CULPRITS[blame.cause], "bold"),
        (f"  {blame.call}", "dim"),
    )
    for label, text in details(blame):
        yield Text.assemble(" " * 12, (f"{label:<10}", "dim"), one_line(text))
