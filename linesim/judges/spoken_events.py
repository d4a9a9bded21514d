"""Finds each place at which the agent said a term, or may have. The event is the moment at which the term ends."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from linesim.formatting import format_moment
from linesim.judges.checks import Judgement, not_judged, quoted
from linesim.judges.evidence import Term
from linesim.judges.order import LOG, TIME, Interval, Occurrence
from linesim.judges.positions import DURING, STAGE, CallPositions, Positions
from linesim.judges.terms import decide
from linesim.judges.transcripts import TurnTranscript, find_spelling, language_of, transcripts_of
from linesim.language.likeness import closest_stretch
from linesim.language.matching import Span, find_all
from linesim.record.call import CallRecord
from linesim.record.turn import Phrase, Turn
from linesim.userfiles.patterns import search

_MAX_IN_TURN = 20
_NEAR = 70  # Words that sound this like the term, from 0 to 100, may be a mishearing of it.
# A part of a phrase is taken to be within this ratio of the phrase's mean pace, apart from its pauses.
_PACE_RATIO, _PAUSE_MS, _LETTERS_IN_DIGIT = 2, 700, 5
_LEAST_LETTER_MS = 30  # This limits the estimate in a phrase whose pauses make its mean pace seem slow.
_PUNCTUATION = re.compile(r"[^\w\s'’]")
_HIDES_A_WORD_MS = 200
_LOGGED_AT_START_MS = 300


def heard_occurrences(call: CallPositions, term: Term, index: int, turn: Turn) -> list[Occurrence]:
    """Return where the term is in this turn, or in this part of the turn that has the index."""
    judgement = decide(call.record, [turn], term, turn.step)
    if judgement.verdict == "broken":
        return []
    finder = _TurnSearch(call, term, index, turn)
    found = list(finder.occurrences(judgement)) if turn.text is not None else []
    return _placed_in_log(call, term, found or [finder.anywhere(judgement)])


def only_logged(call: CallPositions, term: Term, heard: Sequence[Occurrence]) -> Iterator[Occurrence]:
    """Yield the `said` events with the term that the caller did not surely hear, if the log has it more often."""
    places = [each.positions.get(LOG, Interval()) for each in heard if each.doubt is None]
    having = list(_said_events_with(call, term, Interval()))
    for index in dict.fromkeys(having) if len(having) > len(places) else ():
        if not any(place.least <= index <= place.most for place in places):
            yield call.logged(index, f"the agent logged {quoted(call.events[index].text or '')}")


def hidden_words(record: CallRecord, term: Term) -> Iterator[Occurrence]:
    """Yield each part of the call in which the record may lack some of the agent's words."""
    for lost in record.received.lost if record.received else ():
        if lost.end_ms - lost.start_ms >= _HIDES_A_WORD_MS:
            when = format_moment(lost.start_ms)
            doubt = not_judged(
                f"{lost.end_ms - lost.start_ms} ms of the agent's audio never arrived at {when}, and may have had "
                f"{term}. Place the call again"
            )
            positions: Positions = {TIME: Interval(lost.start_ms, lost.end_ms), STAGE: DURING}
            yield Occurrence(f"the agent may have said {term} at {when}", positions, doubt, lost.start_ms)
    if (
        record.imported is not None
        and record.imported.has_placeholders
        and not record.is_transcribed_by_linesim
    ):
        doubt = not_judged("the transcript leaves out some of the agent's words", "redacted")
        yield Occurrence(f"the agent may have said {term}", {STAGE: DURING}, doubt)


def spans_of(term: Term, text: str, language: str, *, spoken: bool) -> list[Span]:
    """Return each place of the term in the text, in order. It stops at one more than `_MAX_IN_TURN`."""
    spans: list[Span] = []
    if term.pattern is None:
        spans += (span for spelling in term.spellings for span in find_all(text, spelling, language))
    for spelling in term.spellings if term.forbidden else ():
        at = 0
        for _ in range(_MAX_IN_TURN + 1):
            if (span := find_spelling(text[at:], spelling, language, generous=True)) is None:
                break
            spans.append(Span(at + span.start, at + span.end))
            at += max(span.end, 1)
    at = 0
    while term.pattern is not None and len(spans) <= _MAX_IN_TURN and at <= len(text):
        if (match := search(term.pattern, text, ignore_case=spoken, start=at)) is None:
            break
        spans.append(Span(*match.span()))
        at = max(match.end(), match.start() + 1)
    distinct: list[Span] = []
    for span in sorted(spans, key=lambda span: span.end):
        if not distinct or span.start >= distinct[-1].end:
            distinct.append(span)
    return distinct[: _MAX_IN_TURN + 1]


class _TurnSearch:
    """Finds the places of one term in the transcripts of one turn."""

    def __init__(self, call: CallPositions, term: Term, index: int, turn: Turn) -> None:
        self._call, self._term, self._index, self._turn = call, term, index, turn
        self._language, self._transcripts = language_of(call.record, turn), transcripts_of(call.record, turn)

    def anywhere(self, judgement: Judgement) -> Occurrence:
        """Return an occurrence that is somewhere in the turn."""
        turn = self._turn
        positions = self._call.of_turn(self._index, turn.start_ms, turn.end_ms)
        return self._occurrence(positions, turn.start_ms, None if judgement.verdict == "held" else judgement)

    def occurrences(self, judgement: Judgement) -> Iterator[Occurrence]:
        """Yield nothing if the transcripts do not show where the term is."""
        spoken = self._call.record.mode == "spoken"
        spans = [spans_of(self._term, each.text, self._language, spoken=spoken) for each in self._transcripts]
        having = {number: own for number, own in enumerate(spans) if own}
        if not having or judgement.verdict != "held":
            return
        counts = {len(own) for own in having.values()}
        unsure = not_judged(
            f"it is not sure how often the agent said {self._term}{self._call.when(self._turn, self._turn.start_ms)}",
            "recogniser" if self._call.record.is_transcribed_by_linesim else None,
        )
        if len(counts) > 1 or max(counts) > _MAX_IN_TURN:
            yield self._at({number: [own[0], own[-1]] for number, own in having.items()})
            yield self.anywhere(unsure)
            return
        is_agreed = len(having) > 1 or len(spans) == 1
        for nth in range(max(counts)):
            place = self._at({number: [own[nth]] for number, own in having.items()})
            yield place if is_agreed or max(counts) == 1 else replace(place, doubt=unsure)
        if not is_agreed and max(counts) > 1:
            yield self._at({number: [own[0], own[-1]] for number, own in having.items()})
        if self._call.record.is_transcribed_by_linesim:
            yield from self._misheard(having)

    def _misheard(self, having: dict[int, list[Span]]) -> Iterator[Occurrence]:
        """Yield the other words of the turn that may be the term again. No recogniser was asked about those."""
        for number, own in having.items():
            text = self._transcripts[number].text
            edges = [0, *(edge for span in own for edge in span), len(text)]
            for rest in map(Span, edges[::2], edges[1::2]):
                for spelling in self._term.spellings:
                    near = closest_stretch(text, spelling, self._language, rest)
                    if near is not None and near.likeness >= _NEAR:
                        words = quoted(text[near.span.start : near.span.end])
                        place = self._at({number: [near.span]})
                        reason = f"it is not sure whether {place.what}: linesim heard {words}"
                        yield replace(place, doubt=not_judged(reason, "recogniser"), identity=None)

    def _at(self, spans: dict[int, list[Span]]) -> Occurrence:
        """Return an occurrence that is one of these spans in each transcript."""
        times = [self._time(self._transcripts[number], span) for number, own in spans.items() for span in own]
        least_ms, most_ms = min(each.least for each in times), max(each.most for each in times)
        positions = self._call.of_turn(self._index, least_ms, most_ms)
        for number, own in spans.items():
            positions[self._index, self._turn.start_ms, number] = Interval(own[0].end, own[-1].end)
        number, own = next(iter(spans.items()))
        is_one = all(len(set(each)) == 1 for each in spans.values())
        transcript, phrases = self._transcripts[number], self._phrases(self._transcripts[number])
        begins = phrases[transcript.phrases_at(own[0]).start] if phrases else self._turn
        words = None if self._term.pattern is None else transcript.text[own[0].start : own[0].end]
        occurrence = self._occurrence(positions, begins.start_ms, None, words)
        return replace(occurrence, identity=(self._index, number, own[0].end) if is_one else None)

    def _occurrence(
        self, positions: Positions, at_ms: int, doubt: Judgement | None, words: str | None = None
    ) -> Occurrence:
        said = f"{'may have said' if doubt else 'said'} {quoted(words) if words else self._term}"
        is_exact = self._call.record.is_transcribed_by_linesim
        what = f"the agent {said}{self._call.when(self._turn, positions[TIME].least if is_exact else at_ms)}"
        return Occurrence(what, positions, doubt, at_ms if self._call.record.has_moments else None)

    def _phrases(self, transcript: TurnTranscript) -> list[Phrase]:
        phrases = self._turn.phrases or []
        return phrases if len(phrases) == len(transcript.parts) else []

    def _time(self, transcript: TurnTranscript, span: Span) -> Interval:
        """Return when the span ends."""
        part: Phrase | Turn = self._turn
        text, end = transcript.text, span.end
        if phrases := self._phrases(transcript):
            number = max(transcript.phrases_at(span).stop - 1, 0)
            part, text = phrases[number], transcript.parts[number]
            end -= sum(len(each) + 1 for each in transcript.parts[:number])
        # Only linesim's own phrases are known to have no long pause in them.
        if not (phrases and self._call.record.is_transcribed_by_linesim):
            return Interval(part.start_ms, part.end_ms)
        return time_in_phrase(text, end, part.start_ms, part.end_ms)


def time_in_phrase(text: str, offset: int, start_ms: int, end_ms: int) -> Interval:
    """Return when a phrase reached this offset in its text. The letters on each side took some time to say."""
    sides = text[:offset], text[offset:]
    letters = [sum(map(str.isalnum, side)) for side in sides]
    mean_ms = (end_ms - start_ms) / max(sum(letters), 1)
    least_before, least_after = (count * min(_LEAST_LETTER_MS, mean_ms / _PACE_RATIO) for count in letters)
    most_before, most_after = (
        (count + _LETTERS_IN_DIGIT * sum(map(str.isdigit, side))) * mean_ms * _PACE_RATIO
        + _PAUSE_MS * (1 + len(_PUNCTUATION.findall(side.strip().rstrip(".?!"))))
        for count, side in zip(letters, sides, strict=True)
    )
    return Interval(
        max(start_ms + least_before, end_ms - most_after), min(end_ms - least_after, start_ms + most_before)
    )


def _placed_in_log(call: CallPositions, term: Term, found: list[Occurrence]) -> list[Occurrence]:
    """Give each occurrence the place of the `said` event that has it, or else of its step."""
    if call.record.log is None:
        return found
    certain, placed = [each for each in found if each.doubt is None], []
    for occurrence in found:
        around = place = call.log_around(dict(occurrence.positions))
        having = list(_said_events_with(call, term, around))
        if occurrence.doubt is None and len(having) == len(certain):
            place = Interval(having[certain.index(occurrence)], having[certain.index(occurrence)])
        elif occurrence.doubt is None and len(having) > len(certain):
            place = Interval(having[0], having[-1])
        elif call.is_log_of_replies and not having:
            place = Interval(min(around.most, len(call.events)), around.most)
        if place != around and having and _may_be_logged_late(call, int(place.least), occurrence):
            place = Interval(around.least, place.most)
        placed.append(replace(occurrence, positions={**occurrence.positions, LOG: place}))
    return placed


def _may_be_logged_late(call: CallPositions, index: int, heard: Occurrence) -> bool:
    """Return whether a `said` event may have been logged once its speech had begun.

    Many agents log their words after playing them, and then the events before it in the log may follow the words.
    """
    if not call.record.is_transcribed_by_linesim or heard.at_ms is None:
        return False
    logged = call.logged(index, "").positions.get(TIME, Interval())
    turns = (turn for turn in call.record.turns_of("agent") if turn.end_ms >= heard.at_ms)
    speech_end_ms = min((turn.end_ms for turn in turns), default=heard.at_ms)
    return (
        logged.least > heard.at_ms + _LOGGED_AT_START_MS
        or logged.most >= speech_end_ms
        or call.is_backdated(index)
    )


def _said_events_with(call: CallPositions, term: Term, part: Interval) -> Iterator[int]:
    """Yield the index of each `said` event in this part of the log, once for each time that it has the term."""
    language, spoken = call.record.golden.main_language, call.record.mode == "spoken"
    for index in range(int(max(part.least + 1, 0)), int(min(part.most + 1, len(call.events)))):
        if (event := call.events[index]).type == "said":
            yield from [index] * len(spans_of(term, event.text or "", language, spoken=spoken))
