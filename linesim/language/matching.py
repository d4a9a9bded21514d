"""Finds a term in a text by comparing the readings of both."""

from collections.abc import Iterator
from typing import NamedTuple

from linesim.language.devanagari import is_transliteration
from linesim.language.readings import Passage
from linesim.language.spellings import is_inside_word, is_negated
from linesim.language.values import AnalysedText, analyse


class Span(NamedTuple):
    """Where a match is, as character offsets in the original text."""

    start: int
    end: int


def find(text: str, term: str, language: str = "en") -> Span | None:
    """Return where the term first occurs as whole words and whole values."""
    return next(search(analyse(text, language), analyse(term, language)), None)


def find_all(text: str, term: str, language: str = "en") -> list[Span]:
    return list(search(analyse(text, language), analyse(term, language)))


def same_value(one: str, other: str, language: str = "en") -> bool:
    """Return whether two texts are wholly the same words and values. A bare "10:00" is on the 24-hour clock."""
    these, those = analyse(one, language), analyse(other, language)
    if (times := _exact_times(these)) and (other_times := _exact_times(those)):
        return bool(times & other_times)
    return all(
        len(text.passage) in _ends(text, term, 0, False, set())
        for text, term in ((these, those), (those, these))
    )


def search(text: AnalysedText, term: AnalysedText, generous: bool = False) -> Iterator[Span]:
    """Yield the matches in order. They do not overlap."""
    visited: set[tuple[int, int]] = set()
    at = 0
    while at < len(text.passage):
        if not generous and is_inside_word(text.passage, at):
            at += 1
            continue
        ends = (
            stop
            for stop in _ends(text, term, at, generous, visited)
            if not is_negated(text.passage, at, stop) and (generous or not is_inside_word(text.passage, stop))
        )
        if stop := min(ends, default=0):
            yield Span(*text.passage.span(at, stop))
        at = stop or at + 1


def _ends(
    text: AnalysedText, term: AnalysedText, start: int, generous: bool, visited: set[tuple[int, int]]
) -> Iterator[int]:
    """Yield each position at which a match from `start` ends. No pair of positions is tried twice."""
    pending = [(start, 0)] if len(term.passage) else []
    while pending:
        at, done = pending.pop()
        if done == len(term.passage):
            yield at
            continue
        for offer in text.readings[at] if at < len(text.passage) else ():
            for want in term.readings[done]:
                shares_key = not want.wanted.isdisjoint(offer.offered) or (
                    generous and not want.wanted.isdisjoint(offer.implied)
                )
                if shares_key and (offer.stop, want.stop) not in visited:
                    visited.add((offer.stop, want.stop))
                    pending.append((offer.stop, want.stop))
        for stops in _transliterations(text.passage, at, term.passage, done):
            if stops not in visited:
                visited.add(stops)
                pending.append(stops)


def _transliterations(text: Passage, at: int, term: Passage, done: int) -> Iterator[tuple[int, int]]:
    """Yield the positions after words that are the same in Devanagari and in Latin letters. One may be split in two."""
    if text[at].text.isascii() == term[done].text.isascii():
        return
    one, other = text[at].text, term[done].text
    if is_transliteration(one, other):
        yield at + 1, done + 1
    elif text.follows(at + 1) and is_transliteration(one + text.follows(at + 1), other):
        yield at + 2, done + 1
    elif term.follows(done + 1) and is_transliteration(one, other + term.follows(done + 1)):
        yield at + 1, done + 2


def _exact_times(text: AnalysedText) -> set[str]:
    is_one_time = [(value.kind, value.first, value.stop) for value in text.values] == [
        ("time", 0, len(text.passage))
    ]
    keys = (key for reading in text.values[0].readings for key in reading.wanted) if is_one_time else ()
    return {key for key in keys if key.startswith("time:")}
