"""Finds the words that differ between what was said and what was heard. As in the judges, "fifteen" equals "15"."""

import itertools
from collections.abc import Sequence
from functools import lru_cache

from rapidfuzz.distance import LCSseq

from linesim.language.words import Word, same_words, words

_MAX_JOINED_WORDS, _MAX_SEARCHED_WORDS = 4, 24


@lru_cache(maxsize=512)
def differing_words(said: str, heard: str) -> tuple[frozenset[int], frozenset[int]]:
    """Return the positions of the differing words in each text, which is split at its spaces."""
    ours, theirs = said.split(), heard.split()
    missed: list[int] = []
    added: list[int] = []
    a = b = 0
    for block in LCSseq.editops(
        list(map(_normalised, ours)), list(map(_normalised, theirs))
    ).as_matching_blocks():
        these, those = _unmatched(ours[a : block.a], theirs[b : block.b])
        missed += [a + at for at in these if _normalised(ours[a + at])]
        added += [b + at for at in those if _normalised(theirs[b + at])]
        a, b = block.a + block.size, block.b + block.size
    return frozenset(missed), frozenset(added)


def _unmatched(ours: Sequence[str], theirs: Sequence[str]) -> tuple[range, range]:
    """Return the positions that remain after trimming words that differ only in spaces, such as "pick up"."""
    these, those = range(len(ours)), range(len(theirs))
    if max(len(ours), len(theirs)) > _MAX_SEARCHED_WORDS:
        return these, those
    if _alike(ours, theirs):
        return range(0), range(0)
    for m, n in itertools.product(range(1, _MAX_JOINED_WORDS + 1), repeat=2):
        if _alike(ours[:m], theirs[:n]):
            rest = _unmatched(ours[m:], theirs[n:])
            return these[m:][rest[0].start : rest[0].stop], those[n:][rest[1].start : rest[1].stop]
        if _alike(ours[-m:], theirs[-n:]):
            return _unmatched(ours[:-m], theirs[:-n])
    return these, those


def _alike(ours: Sequence[str], theirs: Sequence[str]) -> bool:
    these, those = _words(" ".join(ours)), _words(" ".join(theirs))
    return bool(these and those) and same_words(these, those)


def _normalised(token: str) -> str:
    return " ".join(word.text for word in _words(token))


@lru_cache(maxsize=4096)
def _words(text: str) -> tuple[Word, ...]:
    return tuple(words(text))
