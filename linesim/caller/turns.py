"""Groups the agent's detected speech into turns, and times them."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import replace

from linesim.audio.detector import STOP_MS, Span, last_span_before_stop
from linesim.language.fillers import announces_transfer, announces_wait, is_filler
from linesim.media.protocol import KEY_MS
from linesim.record.turn import Phrase, Turn

PHRASE_GAP_MS = 700


def interleave(turns: Sequence[Turn], speech: Sequence[Span], pickup: str = "hello") -> list[Turn]:
    """Return the turns of both sides in order. Speech replies to the last turn that took the floor before it."""
    if turns and pickup == "voicemail":
        return [*turns, *_around_beep(speech, turns[0].end_ms)]
    if len(turns) > 1 and pickup == "screener":  # The answer to the screener is no part of the greeting.
        answer = [span for span in speech if span.start_ms < turns[1].start_ms]
        return [*interleave(turns[:1], answer), *interleave(turns[1:], speech[len(answer) :])]
    for turn in turns:
        if turn.kind == "interrupt" or turn.types_ahead:
            _time_yield(turn, speech)
    said = [turn for turn in turns if turn.takes_floor]
    starts = [
        reply_start_after_keys(turn, speech) if turn.types_ahead else turn.start_ms + (turn.yield_ms or 0)
        for turn in said
    ]
    for turn, start_ms in zip(said, starts, strict=True):
        speech = _split_at(speech, start_ms) if turn.types_ahead else speech
    replies: dict[int, list[Phrase]] = {}
    for span in speech:
        index = bisect_right(starts, span.start_ms)
        phrases = replies.setdefault(index, [])
        # A word put in while the caller spoke stays apart from the reply, or it would hide the latency.
        straddles = bool(index and phrases) and phrases[-1].end_ms <= said[index - 1].end_ms < span.end_ms
        if phrases and span.start_ms - phrases[-1].end_ms < PHRASE_GAP_MS and not straddles:
            phrases[-1].end_ms = span.end_ms
        else:
            phrases.append(Phrase(start_ms=span.start_ms, end_ms=span.end_ms))
    agent = [agent_turn(phrases, said[index - 1] if index else None) for index, phrases in replies.items()]
    return sorted([*turns, *agent], key=lambda turn: turn.start_ms)


def _around_beep(speech: Sequence[Span], beep_end_ms: int) -> list[Turn]:
    """What an answering machine recorded is a turn of its own, so that it is transcribed without the rest."""
    before = [replace(span, end_ms=min(span.end_ms, beep_end_ms)) for span in speech]
    after = [replace(span, start_ms=max(span.start_ms, beep_end_ms)) for span in speech]
    sides = ([span for span in side if span.start_ms < span.end_ms] for side in (before, after))
    return [turn for side in sides for turn in interleave([], side)]


def reply_start_after_keys(turn: Turn, speech: Sequence[Span]) -> int:
    """Return from when the agent's speech is the reply to keys that were pressed over it.

    A menu may go from one prompt to the next with no pause, so speech that goes on after the last key is the reply.
    """
    ends = (span.end_ms for span in speech if span.start_ms < turn.end_ms - KEY_MS)
    return next((end_ms for end_ms in ends if 0 < end_ms - turn.end_ms <= STOP_MS), turn.end_ms)


def _split_at(speech: Sequence[Span], at_ms: int) -> list[Span]:
    before = [replace(span, end_ms=min(span.end_ms, at_ms)) for span in speech if span.start_ms < at_ms]
    return before + [
        replace(span, start_ms=max(span.start_ms, at_ms)) for span in speech if span.end_ms > at_ms
    ]


def agent_turn(phrases: list[Phrase], after: Turn | None) -> Turn:
    """Build and time the agent's turn. Latency is negative when the reply began before the caller had finished."""
    turn = Turn(
        speaker="agent", step=0, start_ms=phrases[0].start_ms, end_ms=phrases[-1].end_ms, phrases=phrases
    )
    if all(phrase.text is not None for phrase in phrases):
        turn.text = " ".join(str(phrase.text) for phrase in phrases)
    if after is None:
        return turn
    turn.step, turn.attempt = after.step, after.attempt
    replying = [phrase for phrase in phrases if phrase.end_ms > after.end_ms]
    if replying and after.is_timed:
        turn.latency_ms = _wait_ms(after, replying[0])
        if turn.text is not None and (answer := _answer_among(replying)):
            turn.answer_ms = _wait_ms(after, answer)
    return turn


def _wait_ms(said: Turn, reply: Phrase) -> int:
    """A menu may answer as soon as the last key is down, which is not before the caller has finished."""
    wait_ms = reply.start_ms - said.end_ms
    return 0 if said.kind == "dtmf" and -KEY_MS <= wait_ms < 0 else wait_ms


def _answer_among(phrases: Sequence[Phrase]) -> Phrase | None:
    """Return the first phrase that is no filler. A closing "okay" or word of a transfer is an answer too."""
    last = phrases[-1].text or ""
    closing = phrases[-1] if announces_transfer(last) or not announces_wait(last) else None
    return next((phrase for phrase in phrases if not is_filler(phrase.text or "")), closing)


def _time_yield(turn: Turn, speech: Sequence[Span]) -> None:
    if (last := last_span_before_stop(speech, turn.start_ms)) is not None:
        turn.yield_ms = last.end_ms - turn.start_ms
        resumed = [span for span in speech if last.end_ms <= span.start_ms < turn.end_ms]
        turn.after_yield_ms = sum(min(span.end_ms, turn.end_ms) - span.start_ms for span in resumed)
