"""Finds how a recogniser transcribed each of a clip's key terms and numbers."""

from collections.abc import Iterable, Sequence

from linesim.bench.clips import BenchClip
from linesim.bench.scores import TermHeard
from linesim.judges.alignment import align
from linesim.language.matching import Span, find_all
from linesim.language.values import values
from linesim.language.words import Word, words

_EXTRA_WORDS_SHOWN = 3


def terms_heard(clip: BenchClip, heard: str) -> list[TermHeard]:
    """Return one entry for each time that a term or number is said. Each needs a match of its own in `heard`."""
    language = clip.language
    said, got = words(clip.text, language), words(heard, language)
    places, found, taken = align(said, got), [], set[Span]()

    def entry(term: str, span: Span, matches: list[Span], anywhere: bool) -> TermHeard:
        in_place = _heard_in_place_of(span, said, places, got)
        near = (each for each in matches if anywhere or any(_overlap(each, word) for word in in_place))
        if match := next(near, None):
            matches.remove(match)
        shown = in_place[: sum(_overlap(span, word) for word in said) + _EXTRA_WORDS_SHOWN]
        start, end = match or ((shown[0].start, shown[-1].end) if shown else (0, 0))
        return TermHeard(term=term, heard_as=heard[start:end].lower(), right=match is not None)

    for term in clip.terms:
        spans, matches = _find_any(clip.text, term, language), _find_any(heard, term, language)
        found += [entry(term[0], span, matches, len(spans) == 1) for span in spans if span not in taken]
        taken.update(spans)
    unused: dict[str, list[Span]] = {}
    for value in values(clip.text, language) if clip.numbers else ():
        if any(map(str.isdigit, value.text)) and (span := Span(value.start, value.end)) not in taken:
            if value.text not in unused:
                unused[value.text] = find_all(heard, clip.text[value.start : value.end], language)
            found.append(entry(value.text, span, unused[value.text], False))
    return found


def _find_any(text: str, spellings: Iterable[str], language: str) -> list[Span]:
    """Return the matches of any spelling, in order. Of those that overlap, the first and longest counts."""
    spans: list[Span] = []
    matches = (span for spelling in spellings for span in find_all(text, spelling, language))
    for span in sorted(matches, key=lambda span: (span.start, -span.end)):
        if not spans or spans[-1].end <= span.start:
            spans.append(span)
    return spans


def _heard_in_place_of(
    span: Span, said: list[Word], places: Sequence[int | None], got: list[Word]
) -> list[Word]:
    """Return what was heard between the nearest words on either side that were heard right."""
    heard_right = [(word, place) for word, place in zip(said, places, strict=True) if place is not None]
    before = max((place for word, place in heard_right if word.end <= span.start), default=-1)
    after = min((place for word, place in heard_right if word.start >= span.end), default=len(got))
    return got[before + 1 : after]


def _overlap(span: Span, word: Word) -> bool:
    return span.start < word.end and word.start < span.end
