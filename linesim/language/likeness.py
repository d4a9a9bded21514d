"""Finds the words of a transcript that a term may have been misheard as.

Likeness of sound only says where to listen again. It never shows that a term was said.
"""

import re
import unicodedata
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from rapidfuzz import fuzz, process
from rapidfuzz.distance import LCSseq

from linesim.language.devanagari import romanised
from linesim.language.matching import Span
from linesim.language.spoken import spell_out
from linesim.language.values import values
from linesim.language.words import words

_WORD = re.compile(r"[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]|[^\s.,;:?!¿¡\"“”()…。、，।]+")
# A part of these kinds of value may be misheard alone, as the number of "50 minutes" or the month of a date may.
_LAST_WORD_APART, _WORDS_APART = re.compile(r"\S.*(?= )|\S+"), re.compile(r"\S*[^\s,]")
_PARTS = {"quantity": _LAST_WORD_APART, "money": _LAST_WORD_APART, "date": _WORDS_APART, "time": _WORDS_APART}
_SAME_SOUND = [
    (re.compile(pattern), sound)
    for pattern, sound in (
        ("ph", "f"), ("(?<=[aeiou])gh|(?<![cst])h|^k(?=n)|^w(?=r)", ""), ("c(?=[eiy])|z", "s"), ("c(?!h)|q", "k"),
        ("x", "ks"), ("y", "i"), (r"(?<=[aeiou][^aeiou])e$", ""),
    )
]  # fmt: skip
_REPEATED = re.compile(r"(.)\1+")
# A telephone line and a recogniser confuse the vowels, and the consonants of each group, more than other sounds.
_CONFUSED = str.maketrans("eioubdgvm", "aaaaptkfn")
_EXTRA_WORDS = 2  # A recogniser may split a word that it does not know into this many more.
_MAX_STRETCH_WORDS = 40
_FEWEST_DISTINCT_SOUNDS = 6  # Fewer sounds than this occur inside other words by chance.


class SimilarWords(NamedTuple):
    """Some consecutive words of a text, and how much they sound like a term, from 0 to 100."""

    span: Span
    likeness: float


class _Token(NamedTuple):
    """A word, or a whole number, code or address, with its place in the text."""

    start: int
    end: int
    sound: str


def likeness(one: str, other: str, language: str) -> float:
    """Return how much two texts sound alike, from 0 to 100."""
    return _likeness(_sound_of(one, language), _sound_of(other, language))


def differs_only_slightly(one: str, other: str, language: str) -> bool:
    """Return whether two texts differ only in sounds that are easily confused, such as their vowels."""
    ours, theirs = (
        _REPEATED.sub(r"\1", _sound_of(each, language).translate(_CONFUSED)) for each in (one, other)
    )
    return ours == theirs


def sounds_inside(term: str, text: str, language: str) -> bool:
    """Return whether the text has the term's sounds in other words, as "without milk" has those of "oat milk".

    A longer word that has the term's own letters, as "inactive" has "active", is not such a mishearing.
    """
    ours, theirs = (_sound_of(each, language).translate(_CONFUSED) for each in (term, text))
    is_distinct = len(ours) >= _FEWEST_DISTINCT_SOUNDS and not any(map(str.isdigit, term))
    return is_distinct and ours in theirs and term.casefold() not in text.casefold()


def count_sounds(text: str, language: str) -> int:
    """Return roughly how many sounds it takes to say the text."""
    return len(_sound_of(text, language))


def closest_stretch(text: str, term: str, language: str, within: Span | None = None) -> SimilarWords | None:
    """Return the words that sound most like the term, or None if there are no words."""
    tokens = [
        token
        for token in _tokens(text, language)
        if within is None or (within.start <= token.start and token.end <= within.end)
    ]
    sound = _sound_of(term, language)
    longest = min(len(spell_out(term, language).split()) + _EXTRA_WORDS, _MAX_STRETCH_WORDS)
    runs = dict(_runs(tokens, max(longest, len(_tokens(term, language))), 2 * len(sound)))
    shortlist = process.extract(sound, runs, scorer=fuzz.ratio, limit=20)
    stretches = (SimilarWords(span, _likeness(sound, heard)) for heard, _, span in shortlist)
    return max(stretches, key=lambda stretch: stretch.likeness, default=None)


def widened(text: str, span: Span, term: str, language: str) -> Span:
    """Return the span with a word beside it, if its words have too few sounds to be the whole of the term.

    The words most like "clonazepam" in "clone as a band" are the first three, but all four stand for it.
    """
    sound, tokens = _sound_of(term, language), _tokens(text, language)
    inside = [at for at, token in enumerate(tokens) if span.start <= token.start and token.end <= span.end]
    if len(inside) < 2:
        return span
    first, stop = inside[0], inside[-1] + 1
    missing = len(sound) - sum(len(token.sound) for token in tokens[first:stop])
    wider = {
        Span(run[0].start, run[-1].end): "".join(token.sound for token in run)
        for run in (tokens[max(first - 1, 0) : stop], tokens[first : stop + 1])
    }
    fitting = [each for each, heard in wider.items() if abs(len(heard) - len(sound)) < missing]
    return max(fitting, key=lambda each: _likeness(sound, wider[each]), default=span)


def counterpart(text: str, span: Span, other: str, language: str) -> Span:
    """Return the part of `other` that stands where `span` does in `text`. It is empty if nothing stands there.

    It lies between the nearest words on either side that the two texts share.
    """
    ours, theirs = _tokens(text, language), _tokens(other, language)
    first, stop = 0, len(theirs)
    sounds = ([token.sound for token in tokens] for tokens in (ours, theirs))
    for block in LCSseq.editops(*sounds).as_matching_blocks():
        for offset in range(block.size):
            if ours[block.a + offset].end <= span.start:
                first = block.b + offset + 1
            elif ours[block.a + offset].start >= span.end:
                stop = min(stop, block.b + offset)
    if first < stop:
        return Span(theirs[first].start, theirs[stop - 1].end)
    at = theirs[first - 1].end if first else 0
    return Span(at, at)


def coverage(text: str, other: str, language: str) -> float:
    """Return how much some part of `other` sounds like the whole text, from 0 to 100."""
    ours, theirs = _sound_of(text, language), _sound_of(other, language)
    return (fuzz.partial_ratio if len(theirs) >= len(ours) else fuzz.ratio)(ours, theirs)


def _runs(tokens: list[_Token], most_tokens: int, most_sounds: int) -> Iterator[tuple[Span, str]]:
    for index, first in enumerate(tokens):
        sound = ""
        for last in tokens[index : index + most_tokens]:
            sound += last.sound
            yield Span(first.start, last.end), sound
            if len(sound) >= most_sounds:
                break


def _likeness(one: str, other: str) -> float:
    coarse = fuzz.ratio(one.translate(_CONFUSED), other.translate(_CONFUSED))
    return (fuzz.ratio(one, other) + coarse) / 2


def _sound_of(text: str, language: str) -> str:
    return "".join(token.sound for token in _tokens(text, language))


@lru_cache(maxsize=1024)
def _tokens(text: str, language: str) -> tuple[_Token, ...]:
    spans, at = [], 0
    for value in values(text, language):
        spans += [word.span() for word in _WORD.finditer(text, at, value.start)]
        if value.kind in _PARTS:
            spans += [part.span() for part in _PARTS[value.kind].finditer(text, value.start, value.end)]
        else:
            spans.append((value.start, value.end))
        at = value.end
    spans += [word.span() for word in _WORD.finditer(text, at)]
    meant = {word.end: word.text for word in words(text, language)}
    tokens = (
        _Token(start, end, _sound(_unabbreviated(text[start:end], meant.get(end, "")), language))
        for start, end in spans
    )
    return tuple(token for token in tokens if token.sound)


def _unabbreviated(written: str, meant: str) -> str:
    """Return the word that is meant if the written one is short for it, as "Ave" and "mg" are."""
    letters = written.casefold()
    is_short = (
        letters.isalpha() and letters[0] == meant[:1] and LCSseq.similarity(letters, meant) == len(letters)
    )
    return meant if is_short else written


@lru_cache(maxsize=8192)
def _sound(written: str, language: str) -> str:
    """Return the letters of what is said, with one spelling for each sound."""
    said = written if written.isalpha() else spell_out(written, language)
    sounds = []
    for word in unicodedata.normalize("NFKD", romanised(said)).casefold().replace("-", " ").split():
        letters = "".join(filter(str.isalnum, word))
        sound = letters
        for pattern, replacement in _SAME_SOUND:
            sound = pattern.sub(replacement, sound)
        sounds.append(_REPEATED.sub(r"\1", sound) or letters)
    return "".join(sounds)
