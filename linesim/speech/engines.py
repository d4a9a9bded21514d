"""The protocols of voices and recognisers, the registries of their engines, and the choice of a call's voices.

A plugin adds an engine by pointing an entry point of `linesim.voices` at a `VoiceEngine`, or one of
`linesim.recognisers` at a `RecogniserEngine`.
"""

import copy
import os
import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Literal, Protocol, TypeVar, cast

from linesim.audio.samples import Audio
from linesim.config.secrets import Secrets
from linesim.errors import LinesimError, suggest_name
from linesim.language.tables import base_language
from linesim.plugins import Registry
from linesim.speech.validation import ValidatedRecogniser, ValidatedVoice, call_engine
from linesim.speech.voice_sets import engine_of

DEFAULT_TTS = "piper"
DEFAULT_VOICE = "en_US-john-medium"
DEMO_VOICE = "en_US-ljspeech-medium"
TELEVISION_VOICE = "en_GB-cori-high"

Effort = Literal["hurried", "usual", "careful"]  # A caller is waiting for a hurried transcript.

_BUILTIN_VOICES = {
    "piper": "linesim.speech.piper:VOICE_ENGINE",
    "kokoro": "linesim.speech.kokoro:VOICE_ENGINE",
    "elevenlabs": "linesim.speech.elevenlabs:VOICE_ENGINE",
    "openai": "linesim.speech.openai:VOICE_ENGINE",
    "deepgram": "linesim.speech.deepgram:VOICE_ENGINE",
    "cartesia": "linesim.speech.cartesia:VOICE_ENGINE",
}
_BUILTIN_RECOGNISERS = {
    "whisper": "linesim.speech.whisper:RECOGNISER_ENGINE",
    "moonshine": "linesim.speech.moonshine:RECOGNISER_ENGINE",
    "careful": "linesim.speech.recognisers:CAREFUL_ENGINE",
    "elevenlabs": "linesim.speech.elevenlabs:RECOGNISER_ENGINE",
    "openai": "linesim.speech.openai:RECOGNISER_ENGINE",
    "deepgram": "linesim.speech.deepgram:RECOGNISER_ENGINE",
    "cartesia": "linesim.speech.cartesia:RECOGNISER_ENGINE",
}


class Voice(Protocol):
    """Speaks text. Its name is the one that `--caller-voice` takes."""

    @property
    def name(self) -> str: ...

    def say(self, text: str) -> Audio:
        """Return the speech at 16 kHz, without silence at its ends. A plugin's audio is converted to that."""


class VerbatimVoice(Protocol):
    """A voice that a bench measures."""

    def read(self, text: str) -> Audio:
        """Synthesise the text exactly as it is written. Nothing is spelt out, trimmed or cached."""


class Recogniser(Protocol):
    """Turns speech into text. Its name is stored in the call's record."""

    @property
    def name(self) -> str: ...

    def transcribe(
        self, audio: Audio, *, language: str = "en", vocabulary: str | None = None, effort: Effort = "usual"
    ) -> str:
        """Transcribe audio of any rate and length. `vocabulary` lists likely terms, separated by commas."""


@dataclass(frozen=True)
class EngineOptions:
    """What an engine is given when it opens a voice or a recogniser."""

    argument: str  # This is the voice's name, or what follows the colon in `--stt NAME:ARGUMENT`.
    secrets: Secrets
    language: str = "en"  # This is for a voice. A recogniser is given the language with each request.
    may_cache: bool = True  # This is false in a bench, which times the engine.
    model: str = ""  # This is for a voice: it is what follows the colon in `--tts NAME:MODEL`.


_VoiceLister = Callable[[str, Secrets], Sequence[str]]


@dataclass(frozen=True, kw_only=True)
class VoiceEngine:
    """A speech synthesiser. `voices(language, secrets)` lists its default voices, with the best first."""

    open: Callable[[EngineOptions], Voice]
    is_local: bool
    is_paid: bool
    voices: _VoiceLister = lambda language, secrets: ()
    bystander_voices: _VoiceLister | None = None  # Without this, an aside also takes one of `voices`.
    takes_model: bool = False  # Without this, `--tts NAME:MODEL` is refused.


@dataclass(frozen=True, kw_only=True)
class RecogniserEngine:
    """A speech recogniser. A local one stays loaded between runs, and runs on a cluster's workers."""

    open: Callable[[EngineOptions], Recogniser]
    is_local: bool
    is_paid: bool


VOICE_ENGINES = Registry[VoiceEngine]("linesim.voices", _BUILTIN_VOICES)
RECOGNISER_ENGINES = Registry[RecogniserEngine]("linesim.recognisers", _BUILTIN_RECOGNISERS)

_Engine = TypeVar("_Engine", VoiceEngine, RecogniserEngine)


def split_engine(name: str) -> tuple[str, str]:
    """Split NAME[:ARGUMENT]. A URL is the argument of `openai`, since it names a compatible server."""
    engine, _, argument = name.partition(":")
    return ("openai", name) if engine.lower() in ("http", "https") else (engine, argument)


def voice_engine(tts: str) -> VoiceEngine:
    """Return the engine of NAME[:MODEL], without opening it."""
    name, model = split_engine(tts)
    engine = _find_engine(VOICE_ENGINES, VoiceEngine, "speech synthesiser", name)
    if model and not engine.takes_model:
        raise LinesimError(
            f'"{name}" takes no model. Write --tts {name}, and name a voice with --caller-voice.'
        )
    return engine


def recogniser_engine(stt: str) -> RecogniserEngine:
    """Return the engine of NAME[:ARGUMENT], without opening it."""
    return _find_engine(RECOGNISER_ENGINES, RecogniserEngine, "recogniser", split_engine(stt)[0])


def open_voice(
    tts: str = DEFAULT_TTS, name: str = DEFAULT_VOICE, language: str = "en", secrets: Secrets | None = None
) -> Voice:
    """Open a voice, and download any files that it lacks."""
    return _open_voice(tts, EngineOptions(name, secrets or Secrets(os.environ), language))


def open_verbatim_voice(tts: str, name: str, language: str, secrets: Secrets) -> VerbatimVoice:
    """Open a voice for a bench. Every built-in voice has `read`, and `ValidatedVoice` adds it to a plugin's."""
    return cast(VerbatimVoice, _open_voice(tts, EngineOptions(name, secrets, language, may_cache=False)))


def open_recogniser(
    stt: str = "whisper", secrets: Secrets | None = None, *, may_cache: bool = True, language: str = "en"
) -> Recogniser:
    """Open NAME[:ARGUMENT], and download any files that it lacks."""
    engine, (name, argument) = recogniser_engine(stt), split_engine(stt)
    options = EngineOptions(argument, secrets or Secrets(os.environ), language, may_cache)
    if name in _BUILTIN_RECOGNISERS:
        return engine.open(options)
    return ValidatedRecogniser(f'The recogniser "{name}"', lambda: engine.open(options))


def default_voices(language: str) -> Sequence[str]:
    """Return the voices of the first local engine that has any for the language."""
    listed = (voice_engine(tts).voices(language, Secrets({})) for tts in _engines_for(DEFAULT_TTS, language))
    return next(filter(None, listed), ())


def model_revision(engine: Voice | VerbatimVoice | Recogniser) -> str | None:
    """Return the revision of the engine's model if it has one, such as REPOSITORY@COMMIT on the hub."""
    return getattr(engine, "revision", None)


def release_model(voice: Voice) -> None:
    """Free the memory of a voice that has a model of its own. The model is loaded again on its next use."""
    if unload := getattr(voice, "unload", None):
        unload()


def vocabulary_terms(vocabulary: str | None) -> list[str]:
    return [term.strip() for term in (vocabulary or "").split(",") if term.strip()]


class VoiceSource(Protocol):
    """Provides the voices of a call: the caller's, and a second one for asides."""

    def caller(self, language: str = "en") -> Voice: ...

    def bystander(self, language: str = "en") -> Voice: ...

    def named(self, name: str) -> "VoiceSource":
        """Return the voices of a call whose caller has this one."""


class VoicePicker:
    """Picks voices in the right language, and never one that somebody else on the call has.

    An agent's echo canceller, or its speaker filter, could take a caller with the agent's voice for the agent.
    """

    def __init__(
        self, tts: str, asked: str | None, agents_voices: Iterable[str | None], secrets: Secrets
    ) -> None:
        self._tts, self._asked, self._secrets = tts, asked, secrets
        self._taken = frozenset(voice_stem(name) for name in agents_voices if name)
        self._voice = cache(lambda name, language: open_voice(tts, name, language, secrets))
        self._names = cache(self._list_names)  # Listing a hosted engine's voices costs a request.
        self._default = cache(self._open_default)
        self._refuse_agents_voice()

    def named(self, name: str) -> "VoicePicker":
        """Return a picker whose caller has this voice. It shares the voices that this one has opened."""
        picker = copy.copy(self)
        picker._asked = name
        picker._refuse_agents_voice()
        return picker

    def caller(self, language: str = "en") -> Voice:
        if self._asked is not None:
            return self._voice(self._asked, language)
        return self._default(language, self._taken, is_bystander=False)

    def bystander(self, language: str = "en") -> Voice:
        return self._default(
            language, self._taken | {voice_stem(self.caller(language).name)}, is_bystander=True
        )

    def alternative(self, language: str = "en") -> Voice | None:
        """Return another voice of the caller's engine, unless the user named the caller's or none is free."""
        if self._asked is not None:
            return None
        tts = engine_of(self.caller(language).name, self._tts)
        free = self._free_names(tts, language, self._taken, is_bystander=False)
        return self._voice(free[1], language) if len(free) > 1 else None

    def _refuse_agents_voice(self) -> None:
        if self._asked is not None and voice_stem(self._asked) in self._taken:
            raise LinesimError(
                f'"{self._asked}" is the agent\'s own voice. Give the caller another with --caller-voice.'
            )

    def _list_names(self, lister: _VoiceLister, language: str) -> list[str]:
        return call_engine(
            f'The speech synthesiser "{self._tts}"', lambda: list(lister(language, self._secrets))
        )

    def _free_names(self, tts: str, language: str, taken: frozenset[str], *, is_bystander: bool) -> list[str]:
        engine = voice_engine(tts)
        lister = (engine.bystander_voices if is_bystander else None) or engine.voices
        return [name for name in self._names(lister, language) if voice_stem(name) not in taken]

    def _open_default(self, language: str, taken: frozenset[str], *, is_bystander: bool) -> Voice:
        """Open the first free voice of the first engine whose voice can be opened."""
        errors: list[LinesimError] = []
        for tts in _engines_for(self._tts, language):
            if not (free := self._free_names(tts, language, taken, is_bystander=is_bystander)):
                continue
            try:
                voice = self._voice(free[0], language)
            except LinesimError as error:
                errors.append(error)
                continue
            if errors:
                print(
                    f"Kokoro's voice {voice.name} is used, since Piper's is not here. {errors[0]}",
                    file=sys.stderr,
                )
            return voice
        if len(errors) > 1:
            raise LinesimError(f"{errors[0]} Kokoro's voice cannot be used in its place. {errors[1]}")
        if errors:
            raise errors[0]
        raise LinesimError(
            f'{self._tts} has no default voice for the language "{language}" that is not already on the call. '
            "Name another with --caller-voice."
        )


def _engines_for(tts: str, language: str) -> tuple[str, ...]:
    """Return the engines whose default voices are tried. English never changes engine, so that its runs compare."""
    return (tts, "kokoro") if tts == DEFAULT_TTS and base_language(language) != "en" else (tts,)


def _find_engine(registry: Registry[_Engine], kind: type[_Engine], what: str, name: str) -> _Engine:
    if name not in registry:
        raise LinesimError(f'There is no {what} called "{name}". {suggest_name(name, registry.names())}')
    if not isinstance(engine := registry[name], kind):
        raise registry.plugin_error(name, f"it is not a {kind.__name__}")
    return engine


def _open_voice(tts: str, options: EngineOptions) -> Voice:
    tts = engine_of(options.argument, tts)
    engine, (name, model) = voice_engine(tts), split_engine(tts)
    options = replace(options, model=model)
    if name in _BUILTIN_VOICES:
        return engine.open(options)
    return ValidatedVoice(f'The speech synthesiser "{tts}"', lambda: engine.open(options))


def voice_stem(voice: str) -> str:
    """Return the name by which a voice is compared with the agent's, whether it was given as a name or a path."""
    return Path(voice).name.removesuffix(".onnx").casefold()
