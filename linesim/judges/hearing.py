"""`heard` and `intelligible`: whether each step got through, to the agent and to our reference listener."""

from collections.abc import Iterator, Sequence

from linesim.judges.alignment import (
    align,
    compare_keys,
    content,
    has_any,
    heard_instead,
    is_negation,
    keys_in,
    presses_keys,
)
from linesim.judges.checks import NO_LOG, Judgement, quoted, quoted_alternatives, without_log_evidence
from linesim.record.call import CallRecord, Check, Turn
from linesim.scenarios.golden import Step
from linesim.speech.spoken import spell_out
from linesim.speech.words import Word, find_term, words

_NO_HEARD_EVENTS = 'the agent\'s log has no "heard" event'
_LEAST_SHARE = 0.5


def heard(record: CallRecord) -> Iterator[Check]:
    log = record.log
    if log is None or (log.ended and not log.of("heard")):
        yield from _unchecked(record, NO_LOG if log is None else _NO_HEARD_EVENTS)
        return
    logs_keys = any(turn.heard and presses_keys(record, turn) for turn in record.turns_of("caller"))
    for turn in _whole_turns(record):
        if not presses_keys(record, turn):
            verdict, reason = _compare(record, turn, turn.heard or "", "the agent")
        elif logs_keys:
            pressed = turn.text or ""
            got = keys_in(turn.heard or "", pressed, record.golden.main_language)
            verdict, reason = compare_keys(pressed, got)
        else:
            verdict, reason = "skipped", 'the agent\'s log has no "heard" event with keys in it'
        if verdict == "broken" and not log.ended and not _log_went_past(record, turn):
            verdict, reason = "not_judged", log.incomplete_reason
        yield Check(judge="heard", verdict=verdict, reason=reason, step=turn.step)


def intelligible(record: CallRecord) -> Iterator[Check]:
    for turn in _whole_turns(record):
        if turn.reference is not None and not presses_keys(record, turn):
            verdict, reason = _compare(record, turn, turn.reference, "the reference listener")
            yield Check(judge="intelligible", verdict=verdict, reason=reason, step=turn.step, decides=False)


def _unchecked(record: CallRecord, reason: str) -> list[Check]:
    """A step with `key` terms or `numbers: true` asks for this check, so only a black-box run may skip it."""
    verdict, advice = without_log_evidence(record, reason)
    asked = [
        Check(judge="heard", verdict=verdict, reason=advice, step=number)
        for number, step in enumerate(record.golden.input, 1)
        if step.key or step.numbers
    ]
    return asked or [Check(judge="heard", verdict="skipped", reason=reason)]


def _whole_turns(record: CallRecord) -> list[Turn]:
    """A step that the agent asked to hear again is judged on its last telling."""
    turns = [
        turn
        for turn in record.turns_of("caller")
        if turn.is_speech or (turn.kind == "dtmf" and not turn.cut_short)
    ]
    return list(
        {(turn.step, turn.attempt if turn.kind == "answer" else None): turn for turn in turns}.values()
    )


def _log_went_past(record: CallRecord, turn: Turn) -> bool:
    """In a log that is sound so far, a reply shows that nothing more of the step is still to come."""
    if record.log is None or record.log.problem or turn.heard is None:
        return False
    return any(event.type == "said" for event in record.log.events[turn.log_index :])


def _compare(record: CallRecord, turn: Turn, text: str, listener: str) -> Judgement:
    golden = record.golden
    step = Step(say=turn.text) if turn.kind == "answer" else golden.input[turn.step - 1]
    if turn.text is None:
        return "skipped", 'the recording has no "transcript"'
    language = golden.main_language
    said, got = content(words(turn.text, language)), words(text, language)
    if not got:
        return "broken", f"said {quoted(turn.text)}, {listener} heard nothing"
    places = align(said, got)
    for term in step.key:
        spellings = [words(spelling, language) for spelling in term]
        if not has_any(spellings, got):
            return "broken", f"{quoted_alternatives(term)} was lost: {listener} heard {quoted(text)}"
        _credit(spellings, said, places)
    if sum(place is not None for place in places) < _LEAST_SHARE * len(said):
        return "broken", f"said {quoted(turn.text)}, {listener} heard {quoted(text)}"
    numbers = golden.numbers if step.numbers is None else step.numbers
    for index, word in enumerate(said):
        if places[index] is None and (is_negation(word) or (numbers and word.is_number)):
            instead = [
                other for other in heard_instead(index, places, got) if other.is_number and word.is_number
            ]
            if instead:
                return (
                    "broken",
                    f"said {_aloud([word], language)}, {listener} heard {_aloud(instead, language)}",
                )
            return "broken", f"{_aloud([word], language)} was lost: {listener} heard {quoted(text)}"
    return "held", f"{listener} heard {quoted(text)}"


def _credit(spellings: Sequence[Sequence[Word]], said: Sequence[Word], places: list[int | None]) -> None:
    """A key term that came through in any of its spellings was heard, in the one that was said."""
    for spelling in spellings:
        for index in find_term(spelling, said) or ():
            if places[index] is None:
                places[index] = max((place for place in places[:index] if place is not None), default=0)


def _aloud(line: Sequence[Word], language: str) -> str:
    return quoted(
        " ".join(spell_out(word.text, language) if len(word.text) < 3 else word.text for word in line)
    )
