"""The judges of whether each step got through: `heard` for the agent, `intelligible` for the reference listener."""

from collections.abc import Iterator, Sequence

from linesim.judges.alignment import (
    align,
    has_any,
    heard_instead,
    is_negation,
    keys_in,
    presses_keys,
    without_fillers,
)
from linesim.judges.checks import (
    NO_LOG,
    Judgement,
    broken,
    held,
    not_judged,
    quoted,
    quoted_alternatives,
    rule,
    skipped,
    without_log_evidence,
)
from linesim.language.spoken import spell_out
from linesim.language.words import Word, find_term, words
from linesim.record.call import CallRecord, Check, Turn
from linesim.scenarios.golden import Step

_NO_HEARD_EVENTS = 'the agent\'s log has no "heard" event'
_LEAST_SHARE = 0.5


@rule("heard", needs={"audio", "log"})
def heard(record: CallRecord) -> Iterator[Check]:
    log = record.log
    if log is None or (log.ended and not log.of("heard")):
        yield from _without_heard_events(record, NO_LOG if log is None else _NO_HEARD_EVENTS)
        return
    logs_keys = any(turn.heard and presses_keys(record, turn) for turn in record.turns_of("caller"))
    for turn in _turns_to_judge(record):
        if not presses_keys(record, turn):
            judgement = _compare(record, turn, turn.heard or "", "the agent")
        elif logs_keys:
            pressed = turn.text or ""
            got = keys_in(turn.heard or "", pressed, record.golden.main_language)
            judgement = _compare_keys(pressed, got)
        else:
            judgement = skipped('the agent\'s log has no "heard" event with keys in it')
        if judgement.verdict == "broken" and not log.ended and not _log_went_past(record, turn):
            judgement = not_judged(log.incomplete_reason)
        yield judgement.as_check("heard", turn.step)


@rule("intelligible", needs={"audio", "transcript"})
def intelligible(record: CallRecord) -> Iterator[Check]:
    for turn in _turns_to_judge(record):
        if turn.reference is not None and not presses_keys(record, turn):
            judgement = _compare(record, turn, turn.reference, "the reference listener")
            yield judgement.as_check("intelligible", turn.step).model_copy(update={"decides": False})


def _without_heard_events(record: CallRecord, reason: str) -> list[Check]:
    """A step with `key` terms or `numbers: true` asks for this check, so only a black-box run may skip it."""
    asking = [number for number, step in enumerate(record.golden.input, 1) if step.key or step.numbers]
    checks = [without_log_evidence(record, reason).as_check("heard", number) for number in asking]
    return checks or [skipped(reason).as_check("heard")]


def _turns_to_judge(record: CallRecord) -> list[Turn]:
    """Return the caller's complete turns. Of a step that the agent asked to hear again, only the last counts."""
    turns = {}
    for turn in record.turns_of("caller"):
        if turn.is_speech or (turn.kind == "dtmf" and not turn.cut_short):
            turns[turn.step, turn.attempt if turn.kind == "answer" else None] = turn
    return list(turns.values())


def _log_went_past(record: CallRecord, turn: Turn) -> bool:
    """Return whether a reply in a sound log shows that nothing more of the step is still to come."""
    if record.log is None or record.log.problem or turn.heard is None:
        return False
    return any(event.type == "said" for event in record.log.events[turn.log_index :])


def _compare(record: CallRecord, turn: Turn, text: str, listener: str) -> Judgement:
    golden = record.golden
    step = Step(say=turn.text) if turn.kind == "answer" else golden.input[turn.step - 1]
    if turn.text is None:
        return skipped('the recording has no "transcript"')
    language = golden.main_language
    said, got = without_fillers(words(turn.text, language)), words(text, language)
    if not got:
        return broken(f"said {quoted(turn.text)}, {listener} heard nothing")
    places = align(said, got)
    for term in step.key:
        spellings = [words(spelling, language) for spelling in term]
        if not has_any(spellings, got):
            return broken(f"{quoted_alternatives(term)} was lost: {listener} heard {quoted(text)}")
        _mark_heard(spellings, said, places)
    if sum(place is not None for place in places) < _LEAST_SHARE * len(said):
        return broken(f"said {quoted(turn.text)}, {listener} heard {quoted(text)}")
    numbers = golden.numbers if step.numbers is None else step.numbers
    for index, word in enumerate(said):
        if places[index] is None and (is_negation(word) or (numbers and word.is_number)):
            lost = _aloud([word], language)
            instead = [other for other in heard_instead(index, places, got) if other.is_number]
            if instead and word.is_number:
                return broken(f"said {lost}, {listener} heard {_aloud(instead, language)}")
            return broken(f"{lost} was lost: {listener} heard {quoted(text)}")
    return held(f"{listener} heard {quoted(text)}")


def _mark_heard(spellings: Sequence[Sequence[Word]], said: Sequence[Word], places: list[int | None]) -> None:
    """Mark a key term as heard in the spelling that was said, since it came through in one of them."""
    for spelling in spellings:
        for index in find_term(spelling, said) or ():
            if places[index] is None:
                places[index] = max((place for place in places[:index] if place is not None), default=0)


def _aloud(line: Sequence[Word], language: str) -> str:
    return quoted(
        " ".join(spell_out(word.text, language) if len(word.text) < 3 else word.text for word in line)
    )


def _compare_keys(pressed: str, got: str) -> Judgement:
    """A platform that ends an entry at # usually leaves it out of the log."""
    if got == pressed or ("#" not in got and got == pressed.replace("#", "")):
        return held(f"the agent heard the keys {quoted(got or pressed)}")
    if "**" in got and "**" not in pressed:
        return skipped(f"the agent's log masks the keys: {quoted(got)}")
    return broken(f"pressed {quoted(pressed)}, the agent heard {quoted(got) if got else 'no key'}")
