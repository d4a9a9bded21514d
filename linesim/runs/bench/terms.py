"""What became of a clip's key terms and numbers in a transcript."""

from collections.abc import Sequence
from functools import partial

from linesim.judges.alignment import align
from linesim.runs.bench.clips import Clip
from linesim.runs.bench.results import TermHeard
from linesim.speech.words import Word, find, same, words

_SPARE_WORDS = 3
_NEARBY = 8


def terms_heard(clip: Clip, heard: str) -> list[TermHeard]:
    """Each time that a term is said counts, and needs a hearing of its own."""
    said, got = words(clip.text, clip.language), words(heard, clip.language)
    places, found, taken = align(said, got), [], set[range]()
    written = partial(_as_written, heard, got, clip.language)
    for term in clip.terms:
        spellings = [words(spelling, clip.language) for spelling in term]
        spans, hearings = _everywhere(spellings, said), _everywhere(spellings, got)
        for span in (span for span in spans if span not in taken):
            there = _opposite(span, places, len(got))
            near = [each for each in hearings if len(spans) == 1 or set(each) & set(there)]
            hearing = next((each for each in near if _is_whole(spellings, said, span, got, each)), None)
            if hearing:
                hearings.remove(hearing)
            shown = hearing or there[: len(span) + _SPARE_WORDS]
            found.append(TermHeard(term=term[0], heard_as=written(shown), right=bool(hearing)))
        taken.update(spans)
    for index, word in enumerate(said):
        if clip.numbers and word.is_number and (span := range(index, index + 1)) not in taken:
            at, there = places[index], _opposite(span, places, len(got))
            shown = there[: 1 + _SPARE_WORDS] if at is None else _number_at(at, word, got)
            found.append(TermHeard(term=word.text, heard_as=written(shown), right=at is not None))
    return found


def _everywhere(spellings: list[list[Word]], among: list[Word]) -> list[range]:
    spans, at = [], 0
    while found := [span for spelling in spellings if (span := find(spelling, among[at:]))]:
        first = min(found, key=lambda span: (span.start, -len(span)))
        spans.append(range(at + first.start, at + first.stop))
        at += first.stop
    return spans


def _is_whole(spellings: list[list[Word]], said: list[Word], span: range, got: list[Word], at: range) -> bool:
    """`find` also takes the end of a longer number, which is right only if that is what was said."""
    meant = [*spellings, said[span.start : span.stop]]
    return any(spelling and same(spelling, got[at.start : at.stop]) for spelling in meant)


def _opposite(span: range, places: Sequence[int | None], length: int) -> range:
    """What was heard between the nearest words on either side that were heard right."""
    before = max((place for place in places[: span.start] if place is not None), default=-1)
    return range(
        before + 1, min((place for place in places[span.stop :] if place is not None), default=length)
    )


def _number_at(start: int, number: Word, got: list[Word]) -> range:
    """It may have been heard in groups."""
    stops = range(start + 1, min(start + len(number.text), len(got)) + 1)
    return range(start, next((stop for stop in stops if same([number], got[start:stop])), start + 1))


def _as_written(heard: str, got: list[Word], language: str, span: range) -> str:
    """The recogniser's own spelling of these words, where it can be found: `words` makes "fifteen" into "15"."""
    wanted, pieces = [got[index].text for index in span], heard.split()
    if not wanted:
        return ""
    guess = span.start * len(pieces) // len(got)
    starts = sorted(
        range(max(guess - _NEARBY, 0), min(guess + _NEARBY, len(pieces))), key=lambda at: abs(at - guess)
    )
    for size in range(1, len(wanted) + _NEARBY + 2):
        for text in (" ".join(pieces[start : start + size]) for start in starts):
            if [word.text for word in words(text, language)] == wanted:
                return text.lower().strip('.,;:!?"“”')
    return " ".join(wanted)
