"""Voices and recognisers: what they do, and how one is opened by name.

Opening fetches whatever files are missing. A model is loaded by the thread that first uses it.
"""

from collections.abc import Callable
from typing import Protocol

from linesim.audio.samples import Audio
from linesim.errors import LinesimError, nearest
from linesim.speech.piper import CALLER_VOICES, DEMO_VOICE, TELEVISION_VOICE, open_piper
from linesim.speech.whisper import Effort, open_whisper

__all__ = [
    "CALLER_VOICES",
    "DEFAULT_VOICE",
    "DEMO_VOICE",
    "TELEVISION_VOICE",
    "Effort",
    "Recogniser",
    "Voice",
    "open_recogniser",
    "open_voice",
]

DEFAULT_VOICE = CALLER_VOICES[0]


class Voice(Protocol):
    @property
    def name(self) -> str: ...

    def say(self, text: str) -> Audio:
        """At 16 kHz, with no silence at either edge. The level is the engine's own."""


class Recogniser(Protocol):
    @property
    def name(self) -> str: ...

    def transcribe(
        self, audio: Audio, *, language: str = "en", vocabulary: str | None = None, effort: Effort = "usual"
    ) -> str:
        """Audio of any rate and length. `vocabulary` is text to lean towards."""


VOICES: dict[str, Callable[[str], Voice]] = {"piper": open_piper}
RECOGNISERS: dict[str, Callable[[str | None], Recogniser]] = {"whisper": open_whisper}


def open_voice(tts: str = "piper", name: str = DEFAULT_VOICE) -> Voice:
    if tts not in VOICES:
        raise LinesimError(f'There is no speech synthesiser called "{tts}". {nearest(tts, VOICES)}')
    return VOICES[tts](name)


def open_recogniser(name: str = "whisper") -> Recogniser:
    """`name` is an engine, or ENGINE:MODEL."""
    engine, _, model = name.partition(":")
    if engine not in RECOGNISERS:
        raise LinesimError(f'There is no recogniser called "{engine}". {nearest(engine, RECOGNISERS)}')
    return RECOGNISERS[engine](model or None)
