"""Decides how long the caller goes on waiting once the agent has fallen silent, and whether it owes an answer."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher

from linesim.audio.detector import Span
from linesim.formatting import format_moment
from linesim.language import fillers
from linesim.language.sentences import has_question_mark
from linesim.language.tables import without_wording
from linesim.language.values import values
from linesim.media.protocol import ListenWindow
from linesim.record.call import CallRecord, Stop
from linesim.record.turn import Phrase, Turn
from linesim.scenarios.golden import Golden

LONGEST_FILLER_MS = 3000

_AFTER_PAUSE_MS, _AFTER_NOTICE_MS = 6000, 8000
_AFTER_SOUND_MS = 4500  # Ringback is silent for up to 4 s.
_SAME_WORDS = 0.75
_MAX_COMPARED_WORDS, _MAX_QUOTED = 100, 80
_COLLISION_MS, _QUICKEST_REPLY_MS = 500, 150
_WORDS_OF_HELLO = 2  # A greeting is the right reply to so short a line.


@dataclass(frozen=True)
class Hold:
    """A wait for more from the agent."""

    until_ms: float
    owed_since_ms: int | None = None
    """It is set if the agent is at fault when nothing more comes."""
    announcement: str | None = None
    """The words with which the agent began the hold."""


def reply_text(phrases: Sequence[Phrase]) -> str:
    """Join the phrases so that each ends a sentence, whether or not the recogniser writes punctuation."""
    return " ".join(text if text[-1] in ".?!।" else f"{text}." for each in phrases if (text := each.text))


def waits_for_answer(golden: Golden, number: int) -> bool:
    """Return whether the caller holds on after a filler in the reply to that step. Step 0 is the greeting."""
    if not 0 < number <= len(golden.input):
        return golden.pickup != "voicemail"
    step = golden.input[number - 1]
    return step.reply and not step.silence


def plan_hold(
    phrases: Sequence[Phrase],
    sounds: Sequence[Span],
    window: ListenWindow,
    timeout_ms: float,
    *,
    is_greeting: bool,
    knows_wording: bool = True,
) -> Hold:
    """Return the wait that the reply so far calls for. A phrase's text is None if it was not transcribed.

    Without `knows_wording`, any reply that is not a question may be a filler.
    """
    phrases = [phrase for phrase in phrases if phrase.text != ""]
    text, ended_ms = reply_text(phrases), phrases[-1].end_ms if phrases else window.since_ms
    if (wait := fillers.wait_after(text)) == "hold":
        first = _first_announcement(phrases)
        return Hold(first.end_ms + timeout_ms, first.start_ms, first.text)
    until_ms: float = 0
    if wait == "pause" or (text and not knows_wording and not fillers.invites_caller(text)):
        until_ms = ended_ms + min(_AFTER_PAUSE_MS, timeout_ms)
    elif is_greeting and fillers.is_notice(text):
        until_ms = ended_ms + min(_AFTER_NOTICE_MS, timeout_ms)
    if not sounds or sounds[-1].end_ms <= ended_ms or (wait is None and fillers.invites_caller(text)):
        return Hold(until_ms)
    over_ms = sounds[-1].end_ms + (window.gap_ms or 0 if phrases else _AFTER_SOUND_MS)
    if is_greeting and phrases:  # Until the caller has had a turn, music may be the agent's background.
        return Hold(max(until_ms, min(over_ms, ended_ms + min(_AFTER_NOTICE_MS, timeout_ms)) if text else 0))
    limit_ms = sounds[0].start_ms + timeout_ms
    is_unanswered = not phrases or (bool(text) and (fillers.is_filler(text) or _is_repeated(phrases)))
    if is_unanswered and sounds[-1].end_ms > limit_ms - _AFTER_SOUND_MS:
        return Hold(limit_ms, sounds[0].start_ms)
    return Hold(max(until_ms, min(over_ms, limit_ms)))


def stayed_on_hold(hold: Hold, sounds: Sequence[Span], until_ms: int, step: int, name: str) -> Stop:
    """Explain a hold that never ended, after the step that `name` describes. Step 0 is the greeting."""
    since_ms, missing = hold.owed_since_ms or 0, f"answer to {name}" if step else "greeting"
    if hold.announcement is None:
        began = f"music or another sound began at {format_moment(since_ms)}"
    else:
        played = any(sound.end_ms > since_ms for sound in sounds)
        began = _describe(hold) + (" and played music or another sound" if played else "")
    reason = f"the agent stayed on hold: {began}, and no {missing} had come by {format_moment(until_ms)}"
    return Stop(cause="on_hold", reason=reason, step=step)


def hung_up_on_hold(hold: Hold, step: int, name: str) -> Stop:
    missing = f"answer to {name}" if step else "greeting"
    return Stop(cause="hung_up", reason=f"the agent hung up with no {missing}: {_describe(hold)}", step=step)


def is_late_greeting(opening: str, said: Turn, reply: str, began_ms: int) -> bool:
    """Return whether what followed the caller's first line is the greeting, which the caller had not waited for."""
    if fillers.invites_caller(opening):
        return False
    signs = fillers.opens_as_greeting(reply), fillers.offers_help(reply)
    if began_ms < said.end_ms + _QUICKEST_REPLY_MS:
        return any(signs)
    return all(signs) and len((said.text or "").split()) > _WORDS_OF_HELLO


def missed_hold(record: CallRecord) -> Stop | None:
    """Return our own fault if the transcript shows a filler, after which a caller that knew no words went on."""
    for _, phrases, _ in _replies_left(record):
        if fillers.announces_wait(reply_text(phrases)):
            return _went_on_too_soon(
                f"the agent asked the caller to wait at {format_moment(phrases[-1].end_ms)}"
            )
    return None


def suspected_hold(record: CallRecord) -> Stop | None:
    """Return our own fault if a caller that knew no words may have gone on before the answer or the greeting."""
    if greeting := record.turn("agent", 0):
        said, reply = record.turn("caller", 1), record.turn("agent", 1)
        if said and reply and is_late_greeting(greeting.text or "", said, reply.text or "", reply.start_ms):
            return _went_on_too_soon(f"the agent's greeting came at {format_moment(reply.start_ms)}")
    for step, phrases, left_ms in _replies_left(record):
        text, ended_ms = reply_text(phrases), phrases[-1].end_ms
        may_go_on = fillers.wait_after(text) == "pause" or (not step and fillers.is_notice(text))
        if may_go_on and left_ms < ended_ms + _AFTER_PAUSE_MS:
            return _went_on_too_soon(f"the agent may have had more to say at {format_moment(ended_ms)}")
    if record.listened or (record.stopped is not None and record.stopped.cause != "silent"):
        return None
    if collision := _collision(record):
        return _went_on_too_soon(collision)
    logged = record.log.of("said")[-1:] if record.log is not None and record.ended_by == "caller" else []
    if any(fillers.announces_wait(event.text or "") for event in logged):
        return _went_on_too_soon("the agent's log ends as it asks the caller to wait")
    return None


def unknown_wording(record: CallRecord) -> Stop | None:
    """Return our own fault if a reply may have been a filler or a request to repeat, in a language with no table."""
    if not (unknown := without_wording(record.golden.language)):
        return None
    if (sign := _possible_request(record) or _possible_filler(record) or _collision(record)) is None:
        return None
    reason = (
        f'{sign}, and linesim does not know the fillers or the requests to repeat of "{unknown[0]}". '
        "Give the step `wait_for`, and use a `when` rule in place of `repeat`"
    )
    return Stop(cause="fault", reason=reason)


def _possible_request(record: CallRecord) -> str | None:
    for number, step in enumerate(record.golden.input, 1):
        replies = [turn.text or "" for turn in record.turns_of("agent") if turn.step == number]
        if record.golden.repeats_of(step) and replies and has_question_mark(replies[-1]):
            return f"the reply to step {number} may have asked to hear it again"
    return None


def _possible_filler(record: CallRecord) -> str | None:
    """A filler is short, is no question, and has no value in it. With `wait_for`, the golden says how long to wait."""
    golden = record.golden
    for step, phrases, _ in _replies_left(record):
        text, is_short = reply_text(phrases), phrases[-1].end_ms - phrases[0].start_ms <= LONGEST_FILLER_MS
        has_value = any(value.text != "1" for value in values(text, golden.main_language))
        is_open = step > 0 and golden.input[step - 1].wait_for is None
        if is_open and is_short and not (has_value or has_question_mark(text)):
            return f"the reply to step {step} may have asked the caller to wait"
    return None


def _collision(record: CallRecord) -> str | None:
    for turn in record.turns_of("caller"):
        resumed = (
            span for span in record.speech if turn.start_ms - _COLLISION_MS < span.start_ms < turn.end_ms
        )
        if not turn.over_agent and turn.is_speech and (span := next(resumed, None)):
            return f"the agent spoke again at {format_moment(span.start_ms)}, in the caller's turn"
    return None


def _replies_left(record: CallRecord) -> Iterator[tuple[int, list[Phrase], int]]:
    """Yield the step of each reply that the caller took as whole, its phrases, and when the caller went on.

    A phrase that was still playing then had begun after the caller's decision, so it is left out.
    """
    for reply in record.turns_of("agent"):
        following = next((turn for turn in record.turns_of("caller") if turn.start_ms > reply.start_ms), None)
        went_on = record.ended_by == "caller" if following is None else not following.over_agent
        left_ms = (record.duration_ms or reply.end_ms) if following is None else following.start_ms
        phrases = [phrase for phrase in reply.phrases or [] if phrase.end_ms <= left_ms]
        if phrases and went_on and waits_for_answer(record.golden, reply.step):
            yield reply.step, phrases, left_ms


def _went_on_too_soon(sign: str) -> Stop:
    reason = (
        f"{sign}, and the caller had not waited, since it did not know the words in time (a crowded or sampled "
        "run, or a busy machine). Give the step `wait_for`, or the golden a longer `reply_gap_ms`"
    )
    return Stop(cause="fault", reason=reason)


def _first_announcement(phrases: Sequence[Phrase]) -> Phrase:
    """Return the phrase that began the hold. Only words that are new and are no filler begin it anew."""
    first = None
    for number, phrase in enumerate(phrases, 1):
        text = phrase.text or ""
        if not fillers.is_filler(text) and not _is_repeated(phrases[:number]):
            first = None
        if first is None and fillers.announces_wait(text):
            first = phrase
    return first or phrases[-1]


def _is_repeated(phrases: Sequence[Phrase]) -> bool:
    """Return whether the last phrase has nearly the words of an earlier one."""
    *earlier, last = ((each.text or "").lower().split()[:_MAX_COMPARED_WORDS] for each in phrases)
    return any(SequenceMatcher(None, each, last).ratio() >= _SAME_WORDS for each in earlier)


def _describe(hold: Hold) -> str:
    words = hold.announcement or ""
    shown = words if len(words) <= _MAX_QUOTED else f"...{words[-_MAX_QUOTED:].partition(' ')[2]}"
    return f'it said "{shown}" at {format_moment(hold.owed_since_ms or 0)}'
