"""Measures how often the matcher errs on text alone, with pairs of a term and a reply that were chosen to be awkward.

    python -m benchmarks.words_text [--half held_out] [--errors]

docs/accuracy.md has the method and the figures.
"""

import argparse
from collections.abc import Sequence
from dataclasses import dataclass

from benchmarks.words_clips import HALVES, read_rows
from benchmarks.words_rates import print_table, rate
from linesim.language.mentions import mentions
from linesim.language.words import contains


@dataclass(frozen=True)
class Pair:
    """A term, a reply, and whether the reply says the term."""

    kind: str
    term: str
    text: str
    matches: bool


def read_pairs(half: str) -> list[Pair]:
    return [
        Pair(row["kind"], row["term"], row["text"], {"yes": True, "no": False}[row["matches"]])
        for row in read_rows(f"pairs_{half}.tsv")
    ]


def _rates(pairs: Sequence[Pair]) -> list[str]:
    """`not` is meant to find more than `says`, so what it finds in a pair that does not match is no error."""
    matching = [pair for pair in pairs if pair.matches]
    return [
        rate(contains(pair.text, pair.term, "en") for pair in pairs if not pair.matches),
        rate(not contains(pair.text, pair.term, "en") for pair in matching),
        rate(not mentions(pair.text, pair.term, "en") for pair in matching),
    ]


def _print_errors(pairs: Sequence[Pair]) -> None:
    for pair in pairs:
        if contains(pair.text, pair.term, "en") != pair.matches:
            print("missed by says" if pair.matches else "false match", pair.term, pair.text, sep="\t")
        elif pair.matches and not mentions(pair.text, pair.term, "en"):
            print("missed by not", pair.term, pair.text, sep="\t")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--half", choices=HALVES, default="tuning")
    parser.add_argument("--errors", action="store_true", help="List each error in the tuning half.")
    options = parser.parse_args()
    if options.errors and options.half != "tuning":
        parser.error("The held-out half's errors are never listed, so that nothing is tuned on them.")
    pairs = read_pairs(options.half)
    if options.errors:
        _print_errors(pairs)
    kinds = sorted({pair.kind for pair in pairs})
    print_table(
        f"{len(pairs)} pairs, {options.half}:",
        ["kind", "false matches", "missed by `says`", "missed by `not`"],
        [
            ["all", *_rates(pairs)],
            *([kind, *_rates([pair for pair in pairs if pair.kind == kind])] for kind in kinds),
        ],
    )


if __name__ == "__main__":
    main()
