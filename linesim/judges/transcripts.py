"""Reads the transcripts of an agent's turn from its record, and finds where a term may stand in them."""

from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

from linesim.language.likeness import closest_stretch, counterpart, likeness, widened
from linesim.language.matching import Span, find
from linesim.language.mentions import find_mention
from linesim.language.tables import base_language
from linesim.language.values import values
from linesim.record.call import CallRecord
from linesim.record.turn import Phrase, Turn
from linesim.speech.languages import share_words

_SAME_SOUNDS = 90
_SHORT_MS = 1100
_MODEL_FAMILIES = ("whisper", "moonshine")


class TurnTranscript(NamedTuple):
    """What one recogniser heard in a turn, with one part for each phrase."""

    recogniser: str
    parts: list[str]

    @property
    def text(self) -> str:
        return " ".join(self.parts)

    @property
    def family(self) -> str:
        """The recogniser's name without its model, or "whisper" or "moonshine" if a service runs such a model."""
        name = self.recogniser.lower()
        named = (each for each in _MODEL_FAMILIES if each in name)
        return min(named, key=name.index, default=self.recogniser.partition(":")[0])

    def phrases_at(self, span: Span) -> range:
        """Return the numbers of the phrases that a span of the text touches."""
        ends = list(accumulate(len(part) + 1 for part in self.parts))[:-1]
        return range(sum(end <= span.start for end in ends), sum(end < span.end for end in ends) + 1)


class TermCandidate(NamedTuple):
    """The words of one transcript that are the term, or that may be a mishearing of it."""

    span: Span
    words: str
    """They include the whole of any value that the span is a part of."""
    is_term: bool
    likeness: float


def transcripts_of(record: CallRecord, turn: Turn) -> list[TurnTranscript]:
    """Return each recogniser's transcript of the turn, the first recogniser's first."""
    first, phrases = record.recogniser or "our recogniser", turn.phrases or []
    if not phrases or not all(phrase.transcripts for phrase in phrases):
        parts = [phrase.text or "" for phrase in phrases]
        heard = [TurnTranscript(first, parts if " ".join(parts) == turn.text else [turn.text or ""])]
        return heard if turn.second_text is None else [*heard, TurnTranscript(first, [turn.second_text])]
    heard = [TurnTranscript(first, [phrase.text or "" for phrase in phrases])]
    fullest = max((phrase.transcripts for phrase in phrases), key=len)
    for number, transcript in enumerate(fullest):
        # A phrase in another language may have had fewer recognisers.
        parts = [each.transcripts[min(number, len(each.transcripts) - 1)].text for each in phrases]
        heard.append(TurnTranscript(transcript.recogniser, parts))
    return heard


def language_of(record: CallRecord, turn: Turn) -> str:
    """Return the language that most of the turn is in, with the region that the golden gives it."""
    longest = max(turn.phrases or [], key=lambda phrase: phrase.end_ms - phrase.start_ms, default=None)
    if longest is None or longest.language is None:
        return record.golden.main_language
    named = (tag for tag in record.golden.language if base_language(tag) == longest.language)
    return next(named, longest.language)


def listed_languages(record: CallRecord) -> list[str]:
    """Return the base codes of the languages that the agent may speak, with the main one first."""
    golden = record.golden
    return list(dict.fromkeys(map(base_language, [golden.main_language, *golden.language])))


def foreign_phrase(record: CallRecord, turn: Turn) -> Phrase | None:
    """Return the first phrase that is in none of the golden's languages."""
    listed = {None, *listed_languages(record)}
    return next((phrase for phrase in turn.phrases or [] if phrase.language not in listed), None)


def unclear_phrase(record: CallRecord, turn: Turn) -> Phrase | None:
    """Return the first phrase that may be in another language, and that its turn does not show to be otherwise.

    A word or two are often doubtful by themselves, and are then taken to be in the language of a longer phrase.
    """
    phrases = turn.phrases or []
    doubtful = [phrase for phrase in phrases if may_be_translated(record, phrase)]
    has_clear = any(not _is_short(phrase) for phrase in phrases if phrase not in doubtful)
    return next((phrase for phrase in doubtful if not (has_clear and _is_short(phrase))), None)


def may_be_translated(record: CallRecord, phrase: Phrase) -> bool:
    """A single word or a strong accent also makes the language doubtful, but then a second recogniser agrees."""
    text, language = phrase.text or "", phrase.language or "en"
    return phrase.possible_language is not None and not any(
        share_words(text, each.text) or likeness(text, each.text, language) >= _SAME_SOUNDS
        for each in phrase.transcripts
        if not (often_translates(each.recogniser) and often_translates(record.recogniser or ""))
    )


def often_translates(recogniser: str) -> bool:
    """Return whether the recogniser may well write the meaning of foreign speech. Moonshine seldom does."""
    return recogniser.partition(":")[0] != "moonshine"


def places_of(term: str, texts: Sequence[str], language: str, *, generous: bool) -> list[TermCandidate]:
    """Return the place of one moment of the audio in each text: the moment that is most like the term."""
    places = [_best_place(term, text, language, generous) for text in texts]
    lead = max(range(len(texts)), key=lambda number: (places[number].is_term, places[number].likeness))
    for number, text in enumerate(texts):
        if number != lead and not places[number].is_term:
            within = counterpart(texts[lead], places[lead].span, text, language)
            stretch = closest_stretch(text, texts[lead][slice(*places[lead].span)], language, within)
            span = stretch.span if stretch else within
            alike = likeness(term, text[span.start : span.end], language)
            places[number] = TermCandidate(span, _with_whole_values(text, span, language), False, alike)
    return places


def find_spelling(text: str, term: str, language: str, *, generous: bool) -> Span | None:
    return find_mention(text, term, language) if generous else find(text, term, language)


def _is_short(phrase: Phrase) -> bool:
    return phrase.end_ms - phrase.start_ms < _SHORT_MS


def _best_place(term: str, text: str, language: str, generous: bool) -> TermCandidate:
    if span := find_spelling(text, term, language, generous=generous):
        return TermCandidate(span, text[span.start : span.end], True, 100)
    span, alike = closest_stretch(text, term, language) or (Span(0, 0), 0)
    if term.isalpha():
        span = widened(text, span, term, language)
    return TermCandidate(span, _with_whole_values(text, span, language), False, alike)


def _with_whole_values(text: str, span: Span, language: str) -> str:
    start, end = span
    for value in values(text, language):
        if value.start < span.end and span.start < value.end:
            start, end = min(start, value.start), max(end, value.end)
    return text[start:end]
