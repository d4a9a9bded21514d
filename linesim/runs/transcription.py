"""Transcribes a call's recording. Only detected speech is transcribed, and never with a hint from the golden."""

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
from linesim.language.spoken import base_language
from linesim.language.words import words
from linesim.line.concealment import FRAME_MS, Concealer
from linesim.record.call import CallRecord, Phrase, Stop, Turn
from linesim.speech.engines import Effort, Recogniser, model_revision

CALLER, AGENT = 0, 1
_MARGIN_MS = 200

_MISLED = (
    "linesim found turns by energy, to hold so many calls, and took another sound for the agent's speech"
)
_MISSED = "linesim found turns by energy, to hold so many calls, and missed some of the agent's speech"
_SLACK_MS = 1000


class Transcriber:
    """Runs a speech recogniser on parts of recordings, in a worker thread."""

    def __init__(self, recogniser: Recogniser, worker: Executor | None) -> None:
        self.name, self.revision = recogniser.name, model_revision(recogniser)
        self._recogniser, self.worker = recogniser, worker

    async def transcribe(self, record: CallRecord, recording: Path) -> None:
        """Transcribe both sides, the caller as the line delivered it. Drop the agent's sounds that have no words."""
        language = base_language(record.golden.main_language)
        turns = []
        for turn in record.turns:
            if turn.speaker == "caller":
                if turn.is_speech:
                    audio = _as_delivered(recording, turn, record.line.delivered.concealed)
                    turn.reference = await self.recognise(audio, language)
                turns.append(turn)
            elif phrases := await self._phrases(turn, recording, language):
                turns.append(agent_turn(phrases, record.prompt_of(turn)))
        record.turns = turns

    async def retranscribe(self, record: CallRecord, recording: Path) -> None:
        """Transcribe again, with more care, each turn on which a check's verdict depends."""
        language = base_language(record.golden.main_language)
        for turn in await in_judge_thread(turns_to_retranscribe, record):
            parts = [_agent_audio(recording, phrase) for phrase in turn.phrases or []]
            turn.second_text = " ".join(
                [await self.recognise(audio, language, effort="careful") for audio in parts]
            )

    async def transcribe_reply(self, recording: Path, language: str, speech: Sequence[Span]) -> str:
        """Transcribe one reply while the call is still going on."""
        turn = interleave([], speech)[0]
        return " ".join(
            str(phrase.text) for phrase in await self._phrases(turn, recording, base_language(language))
        )

    async def _phrases(self, turn: Turn, recording: Path, language: str) -> list[Phrase]:
        for phrase in turn.phrases or []:
            phrase.text = await self.recognise(_agent_audio(recording, phrase), language)
        return [phrase for phrase in turn.phrases or [] if words(phrase.text or "")]

    async def recognise(self, audio: Audio, language: str, *, effort: Effort = "usual") -> str:
        return await asyncio.get_running_loop().run_in_executor(
            self.worker, lambda: self._recogniser.transcribe(audio, language=language, effort=effort)
        )


def _agent_audio(recording: Path, phrase: Phrase) -> Audio:
    return read_channel(recording, AGENT, phrase.start_ms - _MARGIN_MS, phrase.end_ms + _MARGIN_MS)


def _as_delivered(recording: Path, turn: Turn, concealed: bool) -> Audio:
    """Return the audio that was sent, with its lost packets concealed as any phone would."""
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
    """Find the agent's speech with the voice detector, which a crowded run cannot afford during its calls."""
    detector, read = None, 0
    early_ms = 0 if record.early_media_ms is None else record.answered_ms or 0
    for block in channel_blocks(recording, AGENT):
        detector = detector or SpeechDetector(block.rate)
        block.samples[: max(early_ms * block.rate // 1000 - read, 0)] = 0
        detector.feed(block.samples)
        read += len(block.samples)
    if detector is None:
        return []
    detector.finish()
    return detector.spans


def replace_speech(record: CallRecord, speech: list[Span]) -> None:
    """Replace the speech that energy detection found. If that misled the caller, the call is our own fault."""
    by_energy, replies = record.speech, {(turn.step, turn.attempt) for turn in record.turns_of("agent")}
    record.speech, record.turns = speech, interleave(record.turns_of("caller"), speech)
    confirmed = {(turn.step, turn.attempt) for turn in record.turns_of("agent")}
    cause = record.stopped and record.stopped.cause
    if record.stopped is not None and not record.stopped.blames_agent:
        return
    if replies - confirmed or (cause == "endless" and _last_ms(speech) < _last_ms(by_energy) - _SLACK_MS):
        record.stopped = Stop(cause="fault", reason=_MISLED)
    elif cause == "silent" and _last_ms(speech) > _last_ms(by_energy) + _SLACK_MS:
        record.stopped = Stop(cause="fault", reason=_MISSED)


def _last_ms(speech: Sequence[Span]) -> int:
    return speech[-1].end_ms if speech else 0
