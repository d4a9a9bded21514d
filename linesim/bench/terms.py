"""Finds how a recogniser transcribed each of a clip's key terms and numbers."""

from collections.abc import Sequence
from functools import partial

from linesim.bench.clips import BenchClip
from linesim.bench.scores import TermHeard
from linesim.judges.alignment import align
from linesim.language.words import Word, find_term, same_words, words

_EXTRA_WORDS_SHOWN = 3
_SEARCH_WORDS = 8


def terms_heard(clip: BenchClip, heard: str) -> list[TermHeard]:
    """Return one entry for each time that a term or number is said. Each needs a match of its own in `heard`."""
    said, got = words(clip.text, clip.language), words(heard, clip.language)
    places, found, taken = align(said, got), [], set[range]()
    written = partial(_as_written, heard, got, clip.language)
    for term in clip.terms:
        spellings = [words(spelling, clip.language) for spelling in term]
        spans, matches = _find_all(spellings, said), _find_all(spellings, got)
        for span in (span for span in spans if span not in taken):
            in_place = _heard_in_place_of(span, places, len(got))
            near = [each for each in matches if len(spans) == 1 or set(each) & set(in_place)]
            match = next((each for each in near if _is_whole(spellings, said, span, got, each)), None)
            if match:
                matches.remove(match)
            shown = match or in_place[: len(span) + _EXTRA_WORDS_SHOWN]
            found.append(TermHeard(term=term[0], heard_as=written(shown), right=bool(match)))
        taken.update(spans)
    for index, word in enumerate(said):
        if clip.numbers and word.is_number and (span := range(index, index + 1)) not in taken:
            at, in_place = places[index], _heard_in_place_of(span, places, len(got))
            shown = in_place[: 1 + _EXTRA_WORDS_SHOWN] if at is None else _number_at(at, word, got)
            found.append(TermHeard(term=word.text, heard_as=written(shown), right=at is not None))
    return found


def _find_all(spellings: list[list[Word]], among: list[Word]) -> list[range]:
    spans, at = [], 0
    while found := [span for spelling in spellings if (span := find_term(spelling, among[at:]))]:
        first = min(found, key=lambda span: (span.start, -len(span)))
        spans.append(range(at + first.start, at + first.stop))
        at += first.stop
    return spans


def _is_whole(spellings: list[list[Word]], said: list[Word], span: range, got: list[Word], at: range) -> bool:
    """Return whether the match is the whole term. `find_term` also matches the end of a longer number."""
    meant = [*spellings, said[span.start : span.stop]]
    return any(spelling and same_words(spelling, got[at.start : at.stop]) for spelling in meant)


def _heard_in_place_of(span: range, places: Sequence[int | None], length: int) -> range:
    """Return what was heard between the nearest words on either side that were heard right."""
    before = max((place for place in places[: span.start] if place is not None), default=-1)
    after = min((place for place in places[span.stop :] if place is not None), default=length)
    return range(before + 1, after)


def _number_at(start: int, number: Word, got: list[Word]) -> range:
    """Return the words of the transcript that make up the number, which may have been heard in groups."""
    stops = range(start + 1, min(start + len(number.text), len(got)) + 1)
    return range(start, next((stop for stop in stops if same_words([number], got[start:stop])), start + 1))


def _as_written(heard: str, got: list[Word], language: str, span: range) -> str:
    """Return the recogniser's own spelling of these words, if it can be found. `words` turns "fifteen" into "15"."""
    wanted, pieces = [got[index].text for index in span], heard.split()
    if not wanted:
        return ""
    guess = span.start * len(pieces) // len(got)
    starts = sorted(
        range(max(guess - _SEARCH_WORDS, 0), min(guess + _SEARCH_WORDS, len(pieces))),
        key=lambda at: abs(at - guess),
    )
    for size in range(1, len(wanted) + _SEARCH_WORDS + 2):
        for text in (" ".join(pieces[start : start + size]) for start in starts):
            if [word.text for word in words(text, language)] == wanted:
                return text.lower().strip('.,;:!?"“”')
    return " ".join(wanted)
