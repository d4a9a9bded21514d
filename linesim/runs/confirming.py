"""Where a call's turns were found by energy, finds its speech again in the recording, with the voice detector."""

from collections.abc import Sequence
from pathlib import Path

from linesim.audio.files import channel_blocks
from linesim.audio.finder import Span, SpeechFinder
from linesim.caller.turns import interleave
from linesim.record.call import CallRecord, Stop
from linesim.runs.transcription import AGENT

_MISLED = (
    "linesim found turns by energy, to hold so many calls, and took another sound for the agent's speech"
)
_MISSED = "linesim found turns by energy, to hold so many calls, and missed some of the agent's speech"
_SLACK_MS = 1000


def speech_in(record: CallRecord, recording: Path) -> list[Span]:
    finder, read = None, 0
    early_ms = 0 if record.early_media_ms is None else record.answered_ms or 0
    for block in channel_blocks(recording, AGENT):
        finder = finder or SpeechFinder(block.rate)
        block.samples[: max(early_ms * block.rate // 1000 - read, 0)] = 0
        finder.feed(block.samples)
        read += len(block.samples)
    if finder is None:
        return []
    finder.finish()
    return finder.spans


def confirm(record: CallRecord, speech: list[Span]) -> None:
    """If the caller was misled, what followed is not the agent's fault."""
    by_energy, found = record.speech, {(turn.step, turn.attempt) for turn in record.turns_of("agent")}
    record.speech, record.turns = speech, interleave(record.turns_of("caller"), speech)
    confirmed = {(turn.step, turn.attempt) for turn in record.turns_of("agent")}
    cause = record.stopped and record.stopped.cause
    if record.stopped is not None and not record.stopped.blames_agent:
        return
    if found - confirmed or (cause == "endless" and _last_ms(speech) < _last_ms(by_energy) - _SLACK_MS):
        record.stopped = Stop(cause="fault", reason=_MISLED)
    elif cause == "silent" and _last_ms(speech) > _last_ms(by_energy) + _SLACK_MS:
        record.stopped = Stop(cause="fault", reason=_MISSED)


def _last_ms(speech: Sequence[Span]) -> int:
    return speech[-1].end_ms if speech else 0
