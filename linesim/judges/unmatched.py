"""Tells the `heard` events that are the caller's lines from those that are not, such as a television's words."""

from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence

from linesim.judges.log_clock import LogClock
from linesim.language.likeness import likeness
from linesim.language.words import Word, in_spellings_of, words
from linesim.record.call import CallRecord
from linesim.record.turn import Turn, UnmatchedHearing

_ALIKE = 50  # This is a likeness of sound, from 0 to 100. Unrelated sentences have about 40.
_MAX_COMPARED_LENGTH = 500
_MAX_KEPT = 100


def caller_text(turn: Turn) -> str:
    return turn.text or turn.reference or ""


def is_mostly_in(part: Sequence[Word], whole: Sequence[Word]) -> bool:
    """Return whether more than half of the part's words are among those of the whole."""
    texts = {word.text for word in whole}
    return 2 * sum(word.text in texts for word in in_spellings_of(whole, part)) > len(part)


def may_be_hearing_of(turn: Turn, heard: str, language: str) -> bool:
    """Return whether the text shares a word with the turn, sounds like it, or is one word or number for another."""
    said = caller_text(turn)
    ours, theirs = words(said, language), words(heard, language)
    if not theirs or (not ours and turn.is_speech):  # The words of a recording may be unknown.
        return True
    if not ours:
        return False
    shared = {word.text for word in ours} & {word.text for word in in_spellings_of(ours, theirs)}
    if shared or len(ours) == len(theirs) == 1:
        return True
    if len(theirs) <= len(ours) + 1 and all(any(word.is_number for word in each) for each in (ours, theirs)):
        return True
    return likeness(said[:_MAX_COMPARED_LENGTH], heard[:_MAX_COMPARED_LENGTH], language) >= _ALIKE


def unmatched_hearings(
    record: CallRecord, matched: Mapping[int, Turn], clock: LogClock | None
) -> list[UnmatchedHearing]:
    """Return the first of the `heard` events that are no line of the caller's.

    `matched` has the turn of each event that is one, by the event's index in the log.
    """
    starts_ms = [turn.start_ms for turn in record.turns]
    positions = {id(turn): position for position, turn in enumerate(record.turns)}
    found: list[UnmatchedHearing] = []
    for index, before in _unmatched_events(record, matched):
        assert record.log is not None
        event = record.log.events[index]
        if clock is not None and (at_ms := clock.time_of(event)) is not None:
            turns_before = bisect_right(starts_ms, at_ms)
        else:
            at_ms, turns_before = None, _after(record, before, positions, index)
        found.append(UnmatchedHearing(text=str(event.text).strip(), at_ms=at_ms, turns_before=turns_before))
        if len(found) == _MAX_KEPT:
            break
    return found


def _unmatched_events(record: CallRecord, matched: Mapping[int, Turn]) -> Iterator[tuple[int, Turn | None]]:
    """Yield each event's index, with the last turn that began before it in the log.

    An event that repeats a part of the line before or after it is left out, since it is a partial transcript.
    """
    language, places = record.golden.main_language, sorted(matched)
    begun = [turn for turn in record.turns_of("caller") if turn.log_index is not None]
    for index, event in enumerate(record.log.events if record.log else ()):
        if event.type != "heard" or index in matched or not (heard := words(event.text or "", language)):
            continue
        following = bisect_right(places, index)
        neighbours = (matched[place] for place in places[max(following - 1, 0) : following + 1])
        if not any(is_mostly_in(heard, words(caller_text(turn), language)) for turn in neighbours):
            count = bisect_right(begun, index, key=lambda turn: turn.log_index or 0)
            yield index, begun[count - 1] if count else None


def _after(record: CallRecord, before: Turn | None, positions: Mapping[int, int], index: int) -> int:
    """Count the turns before an event that has no time: those up to `before`, and its reply if that was logged."""
    assert record.log is not None
    count = 0 if before is None else positions[id(before)] + 1
    since = record.log.events[(before and before.log_index) or 0 : index]
    has_reply = count < len(record.turns) and record.turns[count].speaker == "agent"
    return count + (has_reply and (before is None or any(event.type == "said" for event in since)))
