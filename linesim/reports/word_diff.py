"""Finds the words that differ between what was said and what was heard. As in the judges, "fifteen" equals "15"."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from functools import lru_cache

from linesim.judges.alignment import align
from linesim.language.words import Word, words


@lru_cache(maxsize=512)
def differing_words(said: str, heard: str) -> tuple[frozenset[int], frozenset[int]]:
    """Return the positions of the differing words in each text, which is split at its spaces.

    A value that differs is marked as a whole.
    """
    ours, theirs = words(said), words(heard)
    return _unaligned(said, ours, theirs), _unaligned(heard, theirs, ours)


def _unaligned(text: str, own: Sequence[Word], other: Sequence[Word]) -> frozenset[int]:
    starts = [piece.start() for piece in re.finditer(r"\S+", text)]
    spans = {
        (word.start, word.end) for word, place in zip(own, align(own, other), strict=True) if place is None
    }
    return frozenset(
        at for start, end in spans for at in range(bisect_right(starts, start) - 1, bisect_left(starts, end))
    )
