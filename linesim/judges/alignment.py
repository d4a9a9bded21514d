"""Lines up what was said with what was heard, word by word."""

from collections.abc import Sequence
from itertools import islice

from rapidfuzz.distance import LCSseq

from linesim.speech.words import Word, find, readings, same

_FILLERS = {"um", "umm", "uh", "uhh", "er", "erm", "hmm", "hm", "mm", "ah", "oh"}
_NEGATIONS = {"no", "not", "never", "nope"}
_LONGEST_COMPOUND, _LONGEST_NUMBER = 3, 16


def content(line: Sequence[Word]) -> list[Word]:
    """Without hesitations, unless there is nothing else."""
    return [word for word in line if word.text not in _FILLERS] or list(line)


def is_negation(word: Word) -> bool:
    return word.text in _NEGATIONS


def align(said: Sequence[Word], heard: Sequence[Word]) -> list[int | None]:
    """For each word said, the position of the word that it was heard as, or None where it was not heard."""
    return Aligner(said).align(heard)


class Aligner:
    """Aligns one line with any number of things that it may have been heard as."""

    def __init__(self, said: Sequence[Word]) -> None:
        self._keys = [_key(word) for word in said]
        self._runs: dict[str, list[tuple[int, Sequence[Word]]]] = {}
        """Each run of up to three words, by how it reads without spaces. Shorter and earlier runs rank first."""
        for size in range(1, _LONGEST_COMPOUND + 1):
            for start in range(len(said) - size + 1):
                run = said[start : start + size]
                for reading in readings(run):
                    self._runs.setdefault(reading, []).append((size * len(said) + start, run))

    def align(self, heard: Sequence[Word]) -> list[int | None]:
        keys: list[str] = []
        positions: list[int] = []
        at = 0
        while at < len(heard):
            longest = _LONGEST_NUMBER if heard[at].is_number else _LONGEST_COMPOUND
            spelling, used = self._spelling(heard[at : at + longest])
            keys += map(_key, spelling)
            positions += [at] * len(spelling)
            at += used
        places: list[int | None] = [None] * len(self._keys)
        for block in LCSseq.editops(self._keys, keys).as_matching_blocks():
            places[block.a : block.a + block.size] = positions[block.b : block.b + block.size]
        return places

    def _spelling(self, ahead: Sequence[Word]) -> tuple[Sequence[Word], int]:
        """The first words ahead, spelt as they were said where only spaces or the form of a number differ."""
        matches: list[tuple[int, int, Sequence[Word]]] = []
        text = also = ""
        for used, word in enumerate(ahead, 1):
            text, also = text + word.text, also + (word.also or word.text)
            for reading in {text, also} & self._runs.keys():
                fitting = ((rank, used, run) for rank, run in self._runs[reading] if same(run, ahead[:used]))
                matches += islice(fitting, 1)
        _, used, run = min(matches, key=lambda match: match[:2], default=(0, 1, ahead[:1]))
        return run, used


def _key(word: Word) -> str:
    return "no" if is_negation(word) else word.text


def heard_instead(index: int, places: Sequence[int | None], heard: Sequence[Word]) -> list[Word]:
    """What stands between the nearest words on either side that were heard right."""
    before = max((place for place in places[:index] if place is not None), default=-1)
    after = min((place for place in places[index:] if place is not None), default=len(heard))
    return list(heard[before + 1 : after])


def has_any(spellings: Sequence[Sequence[Word]], among: Sequence[Word]) -> bool:
    return any(find(spelling, among) is not None for spelling in spellings)
