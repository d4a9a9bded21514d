"""Finds a reply that lacks its first or last words, by comparing its transcripts with the agent's log."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from linesim.audio.cuts import End
from linesim.judges.alignment import align
from linesim.judges.checks import Scope, quoted
from linesim.judges.transcripts import transcripts_of
from linesim.judges.unplayed import count_letters, is_disturbed
from linesim.judges.voice import is_on
from linesim.language.words import Word, words
from linesim.record.call import CallRecord
from linesim.record.findings import Finding
from linesim.record.turn import Turn

_USUAL_CAUSES: dict[End, str] = {
    "start": "the first audio of a reply is dropped, or is sent before the output is ready",
    "end": "the last audio of a reply is never flushed, or the agent stops for a sound that is not the caller",
}
# A voice does not say a tag, a stage direction, a speaker's label or the mark of a list's item.
_UNSPOKEN = re.compile(
    r"<[^<>]{0,200}>|\[[^\[\]]{0,200}\]|\([^()]{0,200}\)|\*[^*]{1,60}\*|^\s*\w{1,20}(:|(?<=\d)\.)\s"
)
_HESITATION = re.compile(r"u+[hm]+|h?m+|e+r+m?|[aeo]+h+|euh")
_SENTENCE_END = re.compile(r"[.?!।。\n]")
_LEAST_MATCHED = 0.6
_MAX_WORDS, _OPENING_WORDS = 2000, 2
_LETTERS_IF_CONFIRMED, _LETTERS_BY_ONE_RECOGNISER = 3, 8
_ANSWER_MS, _HEARD_OUT_MS = 200, 2500


class UnheardWords(NamedTuple):
    """The logged words at one end of a reply that no transcript has."""

    text: str
    letters: int
    """How many letters they have, less twice the letters of whatever was heard in their place."""
    transcripts: int
    """How many transcripts lack them."""


def cut_finding(end: End, at_ms: int, step: int, reason: str) -> Finding:
    return Finding(kind="cut_off", at_ms=at_ms, step=step, reason=reason, usual_cause=_USUAL_CAUSES[end])


def may_be_cut_by_us(record: CallRecord, turn: Turn, end: End, at_ms: int) -> bool:
    """Return whether the caller, the line or the call's own start or end could be why speech is cut there."""
    if record.golden.pickup == "voicemail" and at_ms in (said.end_ms for said in record.turns_of("caller")):
        return True  # The agent's speech is divided at the beep.
    if any(
        said.kind != "silence" and said.start_ms <= at_ms and said.end_ms > turn.start_ms
        for said in record.turns_of("caller")
    ):
        return True
    if end == "end":
        line = record.line.asked  # An agent may take the line's noise or echo for the caller, and stop.
        return is_disturbed(record, at_ms) or line.snr_db is not None or line.echo_db is not None
    prompt = record.prompt_of(turn)  # After an interruption, an agent may resume where it had paused.
    return at_ms < (record.answered_ms or 0) + _ANSWER_MS or (prompt is not None and prompt.over_agent)


def unheard_words(record: CallRecord) -> Iterator[Finding]:
    """Yield a finding for each end of a reply that lacks more logged words than a recogniser would drop."""
    for turn, end, at_ms, missing in _shortfalls(record):
        if missing.letters >= (
            _LETTERS_IF_CONFIRMED if missing.transcripts > 1 else _LETTERS_BY_ONE_RECOGNISER
        ):
            began = "began" if end == "start" else "ended"
            reason = f"the reply {began} without {quoted(missing.text)}, which the agent's log has"
            yield cut_finding(end, at_ms, turn.step, reason)


def turns_that_seem_cut(record: CallRecord) -> Iterator[Turn]:
    """Yield the turns whose missing words another recogniser must confirm."""
    short = {turn.start_ms for turn, *_ in _shortfalls(record)}
    for turn in record.turns_of("agent"):
        is_doubted = turn.start_ms in short or lacks_opening(record, turn)
        if is_doubted and is_on(record, "audio", "cut_off", turn.step):
            yield turn


def lacks_opening(record: CallRecord, turn: Turn) -> bool:
    """Return whether no transcript has both of the first two logged words. Whisper makes up words for cut ones."""
    _, meant = _logged_words(record, turn)
    if not meant:
        return False
    for transcript in transcripts_of(record, turn):
        heard = _spoken(transcript.text, record.golden.main_language)
        places = list(zip(meant, align([word for _, word in meant], heard), strict=True))
        events = [event for (event, _), place in places if place is not None]
        if not events or len(events) < _LEAST_MATCHED * len(heard):
            return False
        if None not in [place for (event, _), place in places if event == events[0]][:_OPENING_WORDS]:
            return False
    return True


def opens_with_one_letter(record: CallRecord, turn: Turn) -> bool:
    """Return whether the log begins with a word such as "a" or "I", which starts abruptly and is often misheard."""
    _, meant = _logged_words(record, turn)
    return bool(meant) and len(meant[0][1].text) == 1


def shortfall(record: CallRecord, turn: Turn, end: End) -> UnheardWords | None:
    """Return None unless every transcript has less than the log at that end of the turn."""
    language = record.golden.main_language
    logged, meant = _logged_words(record, turn)
    if not meant:
        return None
    found, transcripts = [], transcripts_of(record, turn)
    for transcript in transcripts:
        heard = _spoken(transcript.text, language)
        if (each := _missing_at(end, logged, meant, heard, _was_heard_out(record, turn))) is None:
            return None
        found.append(each)
    return UnheardWords(*min(found, key=lambda each: each[1]), len(transcripts))


def _logged_words(record: CallRecord, turn: Turn) -> tuple[list[str], list[tuple[int, Word]]]:
    """Return the text of the step's `said` events, and each word with its event's number if they can be compared."""
    language = record.golden.main_language
    events = Scope(record, record.golden.expect, turn.step).events("said") or []
    logged = [_UNSPOKEN.sub(" ", event.text or "") for event in events]
    meant = [(number, word) for number, text in enumerate(logged) for word in _spoken(text, language)]
    return logged, [] if len(meant) > _MAX_WORDS or turn.text is None else meant


def _shortfalls(record: CallRecord) -> Iterator[tuple[Turn, End, int, UnheardWords]]:
    for turn in record.turns_of("agent") if record.log is not None else ():
        ends: dict[End, int] = {"start": turn.start_ms, "end": turn.end_ms}
        for end, at_ms in ends.items():
            if (missing := shortfall(record, turn, end)) and not may_be_cut_by_us(record, turn, end, at_ms):
                yield turn, end, at_ms, missing


def _was_heard_out(record: CallRecord, turn: Turn) -> bool:
    """Return whether the turn is the call's last, and the caller waited long for more before it hung up.

    A golden with `dead_air_ms` leaves the sentences that never played to that judge.
    """
    step = turn.step if turn.step <= len(record.golden.input) else 0  # A persona has no steps.
    if record.golden.budget("dead_air_ms", step) is not None:
        return False
    is_last = record.ended_by == "caller" and turn is record.turns[-1]
    return is_last and (record.duration_ms or 0) - turn.end_ms >= _HEARD_OUT_MS


def _spoken(text: str, language: str) -> list[Word]:
    """Return the words without hesitations, which recognisers leave out."""
    return [word for word in words(text, language) if not _HESITATION.fullmatch(word.text)]


def _missing_at(
    end: End,
    logged: Sequence[str],
    meant: Sequence[tuple[int, Word]],
    heard: Sequence[Word],
    was_heard_out: bool,
) -> tuple[str, int] | None:
    """Return the text that one transcript lacks at that end, and by how many letters the transcript falls short.

    Only the event that was partly heard counts, since an agent may log a reply and then rightly cancel it.
    """
    places = align([word for _, word in meant], heard)
    matched = [(index, place) for index, place in enumerate(places) if place is not None]
    if not matched or len(matched) < _LEAST_MATCHED * len(heard):
        return None
    index, place = matched[0 if end == "start" else -1]
    event, nearest = meant[index]
    beyond, extra = (
        (meant[:index], heard[:place]) if end == "start" else (meant[index + 1 :], heard[place + 1 :])
    )
    missing, text = [word for number, word in beyond if number == event], logged[event]
    if not missing or any(word.start == nearest.start for word in missing):
        return None
    if end == "end" and not was_heard_out and _SENTENCE_END.search(text, nearest.end, missing[0].start):
        return None  # The agent paused after a sentence, and the caller may not have waited for the next.
    # A word that was only misheard is no shorter for it, unless it was written as a number.
    if count_letters(extra) >= count_letters(missing) or any(word.is_number for word in extra):
        return None
    return text[missing[0].start : missing[-1].end], count_letters(missing) - 2 * count_letters(extra)
