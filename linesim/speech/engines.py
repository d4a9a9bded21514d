"""Voices and recognisers: what they do, and how one is opened by name.

Opening fetches whatever files are missing. A model is loaded by the thread that first uses it.
"""

import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from linesim.audio.samples import Audio
from linesim.config.secrets import Secrets
from linesim.errors import LinesimError, nearest
from linesim.speech.piper import CALLER_VOICES, DEMO_VOICE, TELEVISION_VOICE, PiperVoice, open_piper
from linesim.speech.whisper import Effort, Whisper, open_whisper

if TYPE_CHECKING:
    from linesim.speech.elevenlabs import ElevenVoice

__all__ = [
    "CALLER_VOICES",
    "DEFAULT_VOICE",
    "DEMO_VOICE",
    "TELEVISION_VOICE",
    "Effort",
    "Reader",
    "Recogniser",
    "Voice",
    "open_recogniser",
    "open_voice",
    "revision_of",
]

DEFAULT_VOICE = CALLER_VOICES[0]


class Voice(Protocol):
    @property
    def name(self) -> str: ...

    def say(self, text: str) -> Audio:
        """At 16 kHz, with no silence at either edge. The level is the engine's own."""


class Reader(Protocol):
    """A voice under test."""

    def read(self, text: str) -> Audio:
        """The text just as it is written, made anew: nothing is spelt out, trimmed or cached."""


class Recogniser(Protocol):
    @property
    def name(self) -> str: ...

    def transcribe(
        self, audio: Audio, *, language: str = "en", vocabulary: str | None = None, effort: Effort = "usual"
    ) -> str:
        """Audio of any rate and length. `vocabulary` is text to lean towards."""


def _eleven_voice(name: str, language: str, secrets: Secrets) -> "ElevenVoice":
    from linesim.speech.elevenlabs import ElevenVoice

    return ElevenVoice(name, language, secrets)


def _eleven_recogniser(model: str | None, secrets: Secrets, *, cached: bool = True) -> Recogniser:
    from linesim.speech.elevenlabs import ElevenRecogniser

    return ElevenRecogniser(model, secrets, cached=cached)


def _own_voice(location: str, language: str, secrets: Secrets, folder: Path) -> Reader:
    from linesim.speech.own import OwnVoice

    return OwnVoice(f"python:{location}", language, folder)


def _own_recogniser(location: str, secrets: Secrets, folder: Path) -> Recogniser:
    from linesim.speech.own import OwnRecogniser

    return OwnRecogniser(f"python:{location}", folder)


VOICES: dict[str, Callable[[str, str, Secrets], Voice]] = {
    "piper": lambda name, language, secrets: open_piper(name),
    "elevenlabs": _eleven_voice,
}
RECOGNISERS: dict[str, Callable[[str | None, Secrets], Recogniser]] = {
    "whisper": lambda model, secrets: open_whisper(model),
    "elevenlabs": _eleven_recogniser,
}

# A bench times its engines, so none answers from a cache. Only a bench runs the user's own: the names of
# the others also arrive over the network, in a daemon's orders.
BENCH_VOICES: dict[str, Callable[[str, str, Secrets, Path], Reader]] = {
    "piper": lambda name, language, secrets, folder: open_piper(name),
    "elevenlabs": lambda name, language, secrets, folder: _eleven_voice(name, language, secrets),
    "python": _own_voice,
}
BENCH_RECOGNISERS: dict[str, Callable[[str, Secrets, Path], Recogniser]] = {
    "whisper": lambda model, secrets, folder: open_whisper(model or None),
    "elevenlabs": lambda model, secrets, folder: _eleven_recogniser(model or None, secrets, cached=False),
    "python": _own_recogniser,
}


def open_voice(
    tts: str = "piper", name: str = DEFAULT_VOICE, language: str = "en", secrets: Secrets | None = None
) -> Voice:
    if tts not in VOICES:
        raise LinesimError(f'There is no speech synthesiser called "{tts}". {nearest(tts, VOICES)}')
    return VOICES[tts](name, language, secrets or Secrets(os.environ))


def revision_of(engine: Voice | Reader | Recogniser) -> str | None:
    """Returns REPOSITORY@COMMIT for an engine whose model came from the hub."""
    return engine.revision if isinstance(engine, PiperVoice | Whisper) else None


def open_recogniser(name: str = "whisper", secrets: Secrets | None = None) -> Recogniser:
    """`name` is an engine, or ENGINE:MODEL."""
    engine, _, model = name.partition(":")
    if engine not in RECOGNISERS:
        raise LinesimError(f'There is no recogniser called "{engine}". {nearest(engine, RECOGNISERS)}')
    return RECOGNISERS[engine](model or None, secrets or Secrets(os.environ))
