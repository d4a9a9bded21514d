"""Lines up what was said with what was heard, word by word."""

from collections.abc import Sequence

from rapidfuzz.distance import LCSseq

from linesim.speech.words import Word, find, same

_FILLERS = {"um", "umm", "uh", "uhh", "er", "erm", "hmm", "hm", "mm", "ah", "oh"}
_NEGATIONS = {"no", "not", "never", "nope"}
_LONGEST_COMPOUND = 3


def content(line: Sequence[Word]) -> list[Word]:
    """Without hesitations, unless there is nothing else."""
    return [word for word in line if word.text not in _FILLERS] or list(line)


def is_negation(word: Word) -> bool:
    return word.text in _NEGATIONS


def align(said: Sequence[Word], heard: Sequence[Word]) -> list[int | None]:
    """For each word said, the position of the word that it was heard as, or None where it was not heard."""
    keys, positions = _respelled(heard, said)
    places: list[int | None] = [None] * len(said)
    for block in LCSseq.editops([_key(word) for word in said], keys).as_matching_blocks():
        places[block.a : block.a + block.size] = positions[block.b : block.b + block.size]
    return places


def _key(word: Word) -> str:
    return "no" if is_negation(word) else word.text


def _respelled(heard: Sequence[Word], said: Sequence[Word]) -> tuple[list[str], list[int]]:
    """The heard words, spelt as they were said wherever only spaces or the form of a number differ."""
    runs: dict[str, list[Sequence[Word]]] = {}
    for size in range(1, _LONGEST_COMPOUND + 1):
        for start in range(len(said) - size + 1):
            runs.setdefault(said[start].text[0], []).append(said[start : start + size])
    keys: list[str] = []
    positions: list[int] = []
    at = 0
    while at < len(heard):
        spelling, used = _spelling(heard[at : at + 16], runs.get(heard[at].text[0], []))
        keys += map(_key, spelling)
        positions += [at] * len(spelling)
        at += used
    return keys, positions


def _spelling(ahead: Sequence[Word], runs: list[Sequence[Word]]) -> tuple[Sequence[Word], int]:
    for run in runs:
        for used in range(1, len(ahead) + 1 if run[0].is_number else _LONGEST_COMPOUND + 1):
            if same(run, ahead[:used]):
                return run, used
    return ahead[:1], 1


def heard_instead(index: int, places: Sequence[int | None], heard: Sequence[Word]) -> list[Word]:
    """What stands between the nearest words on either side that were heard right."""
    before = max((place for place in places[:index] if place is not None), default=-1)
    after = min((place for place in places[index:] if place is not None), default=len(heard))
    return list(heard[before + 1 : after])


def has_any(spellings: Sequence[Sequence[Word]], among: Sequence[Word]) -> bool:
    return any(find(spelling, among) is not None for spelling in spellings)
