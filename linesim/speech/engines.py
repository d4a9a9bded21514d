"""Voices and recognisers: what they do, and how one is opened by name.

Opening fetches whatever files are missing. A model is loaded by the thread that first uses it.

Chooses voices: in the right language, and never one that somebody else on the call has.
"""

import os
from collections.abc import Callable, Iterable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from linesim.audio.samples import Audio
from linesim.config.secrets import Secrets
from linesim.errors import LinesimError, suggest_name
from linesim.speech.piper import (
    CALLER_VOICES,
    DEFAULT_VOICES,
    DEMO_VOICE,
    TELEVISION_VOICE,
    PiperVoice,
    open_piper,
)
from linesim.speech.spoken import base_language
from linesim.speech.whisper import Effort, Whisper, open_whisper

if TYPE_CHECKING:
    from linesim.speech.elevenlabs import ElevenLabsVoice

__all__ = [
    "CALLER_VOICES",
    "DEFAULT_VOICE",
    "DEMO_VOICE",
    "TELEVISION_VOICE",
    "Effort",
    "Recogniser",
    "VerbatimVoice",
    "Voice",
    "model_revision",
    "open_recogniser",
    "open_voice",
]

DEFAULT_VOICE = CALLER_VOICES[0]


class Voice(Protocol):
    @property
    def name(self) -> str: ...

    def say(self, text: str) -> Audio:
        """At 16 kHz, with no silence at either edge. The level is the engine's own."""


class VerbatimVoice(Protocol):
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


def _eleven_voice(name: str, language: str, secrets: Secrets) -> "ElevenLabsVoice":
    from linesim.speech.elevenlabs import ElevenLabsVoice

    return ElevenLabsVoice(name, language, secrets)


def _eleven_recogniser(model: str | None, secrets: Secrets, *, cached: bool = True) -> Recogniser:
    from linesim.speech.elevenlabs import ElevenLabsRecogniser

    return ElevenLabsRecogniser(model, secrets, cached=cached)


def _own_voice(location: str, language: str, secrets: Secrets, folder: Path) -> VerbatimVoice:
    from linesim.speech.bench_engines import FunctionVoice

    return FunctionVoice(f"python:{location}", language, folder)


def _own_recogniser(location: str, secrets: Secrets, folder: Path) -> Recogniser:
    from linesim.speech.bench_engines import FunctionRecogniser

    return FunctionRecogniser(f"python:{location}", folder)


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
BENCH_VOICES: dict[str, Callable[[str, str, Secrets, Path], VerbatimVoice]] = {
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
        raise LinesimError(f'There is no speech synthesiser called "{tts}". {suggest_name(tts, VOICES)}')
    return VOICES[tts](name, language, secrets or Secrets(os.environ))


def model_revision(engine: Voice | VerbatimVoice | Recogniser) -> str | None:
    """Returns REPOSITORY@COMMIT for an engine whose model came from the hub."""
    return engine.revision if isinstance(engine, PiperVoice | Whisper) else None


def open_recogniser(name: str = "whisper", secrets: Secrets | None = None) -> Recogniser:
    """`name` is an engine, or ENGINE:MODEL."""
    engine, _, model = name.partition(":")
    if engine not in RECOGNISERS:
        raise LinesimError(f'There is no recogniser called "{engine}". {suggest_name(engine, RECOGNISERS)}')
    return RECOGNISERS[engine](model or None, secrets or Secrets(os.environ))


def default_voices(language: str) -> tuple[str, ...]:
    return DEFAULT_VOICES.get(base_language(language), ())


class VoiceSource(Protocol):
    def caller(self, language: str = "en") -> Voice: ...

    def bystander(self, language: str = "en") -> Voice:
        """For an aside."""


class VoicePicker:
    def __init__(
        self, tts: str, asked: str | None, agents_voices: Iterable[str | None], secrets: Secrets
    ) -> None:
        """An agent's echo canceller, or its speaker filter, could take a caller with its own voice for itself."""
        self._tts, self._asked, self._secrets = tts, asked, secrets
        self._taken = {_stem(name) for name in agents_voices if name}
        self._open: dict[tuple[str, str], Voice] = {}
        if asked is not None and _stem(asked) in self._taken:
            raise LinesimError(
                f'"{asked}" is the agent\'s own voice. Give the caller another with --caller-voice.'
            )

    def caller(self, language: str = "en") -> Voice:
        return self._voice(self._asked or self._free(language, set()), language)

    def bystander(self, language: str = "en") -> Voice:
        return self._voice(self._free(language, {_stem(self.caller(language).name)}, last=True), language)

    def _free(self, language: str, besides: set[str], *, last: bool = False) -> str:
        from_account = self._tts == "elevenlabs"
        names = self._account_voices if from_account else default_voices(language)
        free = [name for name in names if _stem(name) not in self._taken | besides]
        if from_account:
            if not free:
                raise LinesimError(
                    "The ElevenLabs account has no voice that is not already on the call. "
                    "Add a voice to it, or give the id of another with --caller-voice."
                )
            return free[0]
        if not free:
            raise LinesimError(
                f'There is no default voice left for the language "{language}". Give --caller-voice.'
            )
        return free[-1 if last else 0]

    @cached_property
    def _account_voices(self) -> tuple[str, ...]:
        from linesim.speech.elevenlabs import account_voices

        return account_voices(self._secrets)

    def _voice(self, name: str, language: str) -> Voice:
        if (name, language) not in self._open:
            self._open[name, language] = open_voice(self._tts, name, language, self._secrets)
        return self._open[name, language]


def _stem(voice: str) -> str:
    return Path(voice).name.removesuffix(".onnx").casefold()
