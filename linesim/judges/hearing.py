"""The judges of whether each step got through: `heard` for the agent, `intelligible` for the reference listener."""

from collections.abc import Iterator

from linesim.formatting import format_moment
from linesim.judges.alignment import keys_in, presses_keys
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
from linesim.judges.losses import HeardLineAlignment, Loss
from linesim.judges.platform_record import REDACTED_BY_PLATFORM, is_hearing_redacted
from linesim.language.spoken import spell_out
from linesim.language.tables import TABLES, base_language
from linesim.language.words import words
from linesim.record.call import CallRecord, Check
from linesim.record.turn import Turn
from linesim.scenarios.step import Step

_NO_HEARD_EVENTS = 'the agent\'s log has no "heard" event'
_NO_TRANSCRIPT = skipped('the recording has no "transcript"')
_VOICE_ADVICE = "Reword the step, spell the word with [spell ...], or choose another --caller-voice"
_RECORDING_ADVICE = "Check the step's `transcript`, or use a clearer recording"
_KEY_ADVICE = ". If what was heard is only another spelling, add it to `key`"
_CLEAN_CODECS = (None, "pcm", "pcmu", "pcma", "g722", "opus")


@rule("heard", needs={"audio", "log"})
def heard(record: CallRecord) -> Iterator[Check]:
    log = record.log
    if log is None and record.answered_ms is None and record.stopped is not None:
        yield from _without_heard_events(record, "the call was not answered")
        return
    if log is None or (log.ended and not log.of("heard")):
        yield from _without_heard_events(record, NO_LOG if log is None else _NO_HEARD_EVENTS)
        return
    logs_keys = any(turn.heard and presses_keys(record, turn) for turn in record.turns_of("caller"))
    for turn in _turns_to_judge(record):
        if not presses_keys(record, turn):
            judge = _judge_separate_recogniser if log.has_separate_recogniser else _judge_agent
            judgement = judge(record, turn)
        elif logs_keys and not log.has_separate_recogniser:
            pressed = turn.text or ""
            got = keys_in(turn.heard or "", pressed, record.golden.main_language)
            judgement = _compare_keys(pressed, got)
        else:
            judgement = skipped('the agent\'s log has no "heard" event with keys in it')
        if judgement.verdict == "broken" and not log.ended and not _log_went_past(record, turn):
            judgement = not_judged(log.incomplete_reason)
        elif judgement.verdict == "broken" and is_hearing_redacted(log, turn):
            judgement = without_log_evidence(record, f"{REDACTED_BY_PLATFORM}: {judgement.reason}")
        elif judgement.verdict == "broken":
            judgement = broken(f"{judgement.reason} (at {format_moment(turn.start_ms)})")
        yield judgement.as_check("heard", turn.step)


@rule("intelligible", needs={"audio", "transcript"})
def intelligible(record: CallRecord) -> Iterator[Check]:
    for turn in _turns_to_judge(record):
        if turn.reference is not None and not presses_keys(record, turn):
            judgement = _judge_reference(record, turn, turn.reference)
            yield judgement.as_check("intelligible", turn.step).model_copy(update={"decides": False})


def doubtful_steps(record: CallRecord, *, by_agent: bool = False) -> set[int]:
    """Return the spoken steps that the reference listener, or else the agent, is not known to have understood."""
    return {
        turn.step
        for turn in _turns_to_judge(record)
        if not presses_keys(record, turn)
        and not (
            (text := turn.heard if by_agent else turn.reference) is not None
            and _hearing(record, turn, text).is_understood
        )
    }


def losses_in(record: CallRecord, turn: Turn, transcript: str) -> list[Loss]:
    """Return what a listener lost of the caller's turn."""
    return _hearing(record, turn, transcript).losses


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


def _judge_agent(record: CallRecord, turn: Turn) -> Judgement:
    """Break only on a loss that our own recogniser did not share on a clean line."""
    if turn.text is None:
        return _NO_TRANSCRIPT
    hearing, step = _hearing(record, turn, turn.heard or ""), _step(record, turn)
    if not (losses := hearing.losses):
        language = base_language(record.golden.main_language)
        if language not in TABLES and not (hearing.has_same_words or step.key or step.numbers):
            return skipped(
                f'the agent heard {quoted(turn.heard or "")}, and linesim does not know the negations of "{language}". '
                "Put the words that matter under `key`"
            )
        return held(f"the agent heard {quoted(turn.heard or '')}")
    ours = {text: _hearing(record, turn, text) for text in clean_transcripts(record, turn)}
    if unshared := [loss for loss in losses if not any(own.also_lost(loss) for own in ours.values())]:
        return broken(_describe(record, turn, unshared[0], turn.heard or "", "the agent"))
    loss = losses[0]
    text, own = next((text, own) for text, own in ours.items() if own.also_lost(loss))
    lost = own.words_also_lost(loss) if loss.kind == "line" else loss.text
    is_recording = turn.kind != "answer" and step.play is not None
    return not_judged(
        f"{_describe(record, turn, loss, turn.heard or '', 'the agent')}. But our own recogniser lost "
        f"{quoted(lost)} too, on a clean line: it heard {_quoted_or_nothing(record, text)}. "
        f"{_RECORDING_ADVICE if is_recording else _VOICE_ADVICE}{_KEY_ADVICE if loss.kind == 'key' else ''}",
        "voice",
    )


def _judge_separate_recogniser(record: CallRecord, turn: Turn) -> Judgement:
    """The model listens to the audio itself, and may have understood what this recogniser lost."""
    if turn.text is None:
        return _NO_TRANSCRIPT
    text, listener, step = turn.heard or "", "the platform's recogniser", _step(record, turn)
    if not (losses := _hearing(record, turn, text).losses):
        return held(f"{listener} heard {quoted(text)}")
    lost = _describe(record, turn, losses[0], text, "that recogniser")
    reason = f"the model does not use {listener}, and may have heard better: {lost}"
    return without_log_evidence(record, reason) if step.key or step.numbers else skipped(reason)


def _judge_reference(record: CallRecord, turn: Turn, text: str) -> Judgement:
    if turn.text is None:
        return _NO_TRANSCRIPT
    hearing = _hearing(record, turn, text)
    if hearing.losses:
        return broken(_describe(record, turn, hearing.losses[0], text, "the reference listener"))
    if not hearing.is_understood:
        return not_judged(f"the reference listener made out only a part of it: {quoted(text)}", "recogniser")
    return held(f"the reference listener heard {quoted(text)}")


def clean_transcripts(record: CallRecord, turn: Turn) -> list[str]:
    """Return what our recogniser made of the turn before dialling, and in the call if the line left it intact."""
    line = record.line.asked
    is_intact = not (turn.lost_ms or _step(record, turn).drop) and (
        line.snr_db is None
        and line.echo_db is None
        and line.handset == "normal"
        and line.codec in _CLEAN_CODECS
        and not line.damages_packets
    )
    transcripts = (turn.clean_reference, turn.reference if is_intact else None)
    return [text for text in transcripts if text is not None]


def _step(record: CallRecord, turn: Turn) -> Step:
    """Return the step that the turn says. An answer to a question off the script has no options of its own."""
    return (
        Step.model_construct(say=turn.text) if turn.kind == "answer" else record.golden.input[turn.step - 1]
    )


def _hearing(record: CallRecord, turn: Turn, text: str) -> HeardLineAlignment:
    golden, step = record.golden, _step(record, turn)
    numbers = golden.numbers if step.numbers is None else step.numbers
    return HeardLineAlignment(turn.text or "", text, step.key, numbers, golden.main_language)


def _describe(record: CallRecord, turn: Turn, loss: Loss, text: str, listener: str) -> str:
    language = record.golden.main_language
    if loss.kind == "line" or not words(text, language):
        return f"said {quoted(turn.text or '')}, {listener} heard {_quoted_or_nothing(record, text)}"
    if loss.kind == "key":
        term = next(term for term in _step(record, turn).key if term[0] == loss.text)
        return f"{quoted_alternatives(term)} was lost: {listener} heard {quoted(text)}"
    if loss.instead:
        return f"said {_aloud(loss.text, language)}, {listener} heard {_aloud(loss.instead, language)}"
    return f"{_aloud(loss.text, language)} was lost: {listener} heard {quoted(text)}"


def _quoted_or_nothing(record: CallRecord, text: str) -> str:
    return quoted(text) if words(text, record.golden.main_language) else "nothing"


def _aloud(text: str, language: str) -> str:
    """Quote a small number in words, which shows how "fifteen" could be taken for "fifty"."""
    return quoted(spell_out(text, language) if text.isdigit() and len(text) < 3 else text)


def _compare_keys(pressed: str, got: str) -> Judgement:
    """A platform that ends an entry at # usually leaves it out of the log."""
    if got == pressed or ("#" not in got and got == pressed.replace("#", "")):
        return held(f"the agent heard the keys {quoted(got or pressed)}")
    if "**" in got and "**" not in pressed:
        return skipped(f"the agent's log masks the keys: {quoted(got)}")
    return broken(f"pressed {quoted(pressed)}, the agent heard {quoted(got) if got else 'no key'}")
