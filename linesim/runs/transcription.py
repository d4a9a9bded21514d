"""Puts words to a finished call. Only detected speech is transcribed, and never with a hint from the golden."""

import asyncio
from collections.abc import Sequence
from concurrent.futures import Executor
from pathlib import Path

import numpy as np

from linesim.audio.files import read_channel
from linesim.audio.finder import Span
from linesim.audio.samples import Audio
from linesim.caller.turns import agent_turn, interleave
from linesim.clock import TICK_MS
from linesim.judges.background import off_loop
from linesim.judges.wording import in_doubt
from linesim.line.conceal import FRAME_MS, Concealer
from linesim.record.call import CallRecord, Phrase, Turn
from linesim.speech.engines import Effort, Recogniser, revision_of
from linesim.speech.spoken import base_language
from linesim.speech.words import words

CALLER, AGENT = 0, 1
_MARGIN_MS = 200


class Transcriber:
    revision: str | None = None

    def __init__(self, recogniser: Recogniser, worker: Executor | None) -> None:
        self.name, self.revision = recogniser.name, revision_of(recogniser)
        self._recogniser, self.worker = recogniser, worker

    async def transcribe(self, record: CallRecord, recording: Path) -> None:
        """The agent's turns, and the caller's as the line delivered them. A sound with no words is no turn."""
        language = base_language(record.golden.main_language)
        turns = []
        for turn in record.turns:
            if turn.speaker == "caller":
                if turn.is_words:
                    audio = _as_delivered(recording, turn, record.line.delivered.concealed)
                    turn.reference = await self._words(audio, language)
                turns.append(turn)
            elif phrases := await self._phrases(turn, recording, language):
                turns.append(agent_turn(phrases, record.prompt_of(turn)))
        record.turns = turns

    async def reconsider(self, record: CallRecord, recording: Path) -> None:
        language = base_language(record.golden.main_language)
        for turn in await off_loop(in_doubt, record):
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
