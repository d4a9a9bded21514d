"""Puts words to a finished call. Only detected speech is transcribed, and never with a hint from the golden.

Where a call's turns were found by energy, finds its speech again in the recording, with the voice detector.
"""

import asyncio
from collections.abc import Sequence
from concurrent.futures import Executor
from pathlib import Path

import numpy as np

from linesim.audio.detector import Span, SpeechDetector
from linesim.audio.files import channel_blocks, read_channel
from linesim.audio.samples import Audio
from linesim.caller.turns import agent_turn, interleave
from linesim.clock import TICK_MS
from linesim.judges.checks import in_judge_thread
from linesim.judges.wording import turns_to_retranscribe
from linesim.line.concealment import FRAME_MS, Concealer
from linesim.record.call import CallRecord, Phrase, Stop, Turn
from linesim.speech.engines import Effort, Recogniser, model_revision
from linesim.speech.spoken import base_language
from linesim.speech.words import words

CALLER, AGENT = 0, 1
_MARGIN_MS = 200

_MISLED = (
    "linesim found turns by energy, to hold so many calls, and took another sound for the agent's speech"
)
_MISSED = "linesim found turns by energy, to hold so many calls, and missed some of the agent's speech"
_SLACK_MS = 1000


class Transcriber:
    revision: str | None = None

    def __init__(self, recogniser: Recogniser, worker: Executor | None) -> None:
        self.name, self.revision = recogniser.name, model_revision(recogniser)
        self._recogniser, self.worker = recogniser, worker

    async def transcribe(self, record: CallRecord, recording: Path) -> None:
        """The agent's turns, and the caller's as the line delivered them. A sound with no words is no turn."""
        language = base_language(record.golden.main_language)
        turns = []
        for turn in record.turns:
            if turn.speaker == "caller":
                if turn.is_speech:
                    audio = _as_delivered(recording, turn, record.line.delivered.concealed)
                    turn.reference = await self._words(audio, language)
                turns.append(turn)
            elif phrases := await self._phrases(turn, recording, language):
                turns.append(agent_turn(phrases, record.prompt_of(turn)))
        record.turns = turns

    async def reconsider(self, record: CallRecord, recording: Path) -> None:
        language = base_language(record.golden.main_language)
        for turn in await in_judge_thread(turns_to_retranscribe, record):
            parts = [_agent_audio(recording, phrase) for phrase in turn.phrases or []]
            turn.second_text = " ".join(
                [await self._words(audio, language, effort="careful") for audio in parts]
            )

    async def understand(self, recording: Path, language: str, speech: Sequence[Span]) -> str:
        """A reply, while the call is still going on."""
        turn = interleave([], speech)[0]
        return " ".join(
            str(phrase.text) for phrase in await self._phrases(turn, recording, base_language(language))
        )

    async def _phrases(self, turn: Turn, recording: Path, language: str) -> list[Phrase]:
        for phrase in turn.phrases or []:
            phrase.text = await self._words(_agent_audio(recording, phrase), language)
        return [phrase for phrase in turn.phrases or [] if words(phrase.text or "")]

    async def _words(self, audio: Audio, language: str, *, effort: Effort = "usual") -> str:
        return await asyncio.get_running_loop().run_in_executor(
            self.worker, lambda: self._recogniser.transcribe(audio, language=language, effort=effort)
        )


def _agent_audio(recording: Path, phrase: Phrase) -> Audio:
    return read_channel(recording, AGENT, phrase.start_ms - _MARGIN_MS, phrase.end_ms + _MARGIN_MS)


def _as_delivered(recording: Path, turn: Turn, concealed: bool) -> Audio:
    """Exactly the audio that left, with its lost packets concealed as any phone would."""
    lost_ms = [] if concealed else turn.lost_ms or []
    start_ms = max(turn.start_ms - _MARGIN_MS, 0)
    start_ms += (lost_ms[0] - start_ms) % TICK_MS if lost_ms else 0
    audio = read_channel(recording, CALLER, start_ms, turn.end_ms + _MARGIN_MS)
    concealer = Concealer(audio.rate)
    lost = np.zeros(len(audio.samples) // concealer.frame, np.bool_)
    for at_ms in lost_ms:
        lost[max(at_ms - start_ms, 0) // FRAME_MS : max(at_ms - start_ms + TICK_MS, 0) // FRAME_MS] = True
    return Audio(concealer.process(audio.samples, lost), audio.rate)


def detect_speech(record: CallRecord, recording: Path) -> list[Span]:
    finder, read = None, 0
    early_ms = 0 if record.early_media_ms is None else record.answered_ms or 0
    for block in channel_blocks(recording, AGENT):
        finder = finder or SpeechDetector(block.rate)
        block.samples[: max(early_ms * block.rate // 1000 - read, 0)] = 0
        finder.feed(block.samples)
        read += len(block.samples)
    if finder is None:
        return []
    finder.finish()
    return finder.spans


def replace_speech(record: CallRecord, speech: list[Span]) -> None:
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
