"""The engines that a bench measures: any registered engine without its cache, or a function of the user's own.

Only a bench runs `python:module:function`, because the names of other engines may arrive in a run request.
"""

import asyncio
import os
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

from linesim.audio.files import MAX_FILE_S, read_audio, wav_bytes
from linesim.audio.samples import Audio
from linesim.config.secrets import Secrets
from linesim.errors import LinesimError
from linesim.speech import engines
from linesim.speech.engines import Recogniser, RecogniserEngine, VerbatimVoice, VoiceEngine, vocabulary_terms
from linesim.speech.openai import is_on_this_machine
from linesim.speech.validation import audio_from_file, audio_from_samples, checked_transcript
from linesim.userfiles.functions import UserFunction

Engine = TypeVar("Engine", covariant=True)

_TIMEOUT_S = 120


@dataclass(frozen=True)
class BenchEngine(Generic[Engine]):
    """An engine whose name has been checked. Nothing is downloaded or run until it is opened."""

    open: Callable[[], Engine]
    is_paid: bool = False


def bench_recogniser(
    stt: str, secrets: Secrets, folder: Path, language: str = "en"
) -> BenchEngine[Recogniser]:
    """Find the recogniser for NAME[:ARGUMENT]. The user's module is looked for in `folder`."""
    if stt.partition(":")[0] == "python":
        return BenchEngine(lambda: FunctionRecogniser(stt, folder))
    return BenchEngine(
        lambda: engines.open_recogniser(stt, secrets, may_cache=False, language=language),
        charges(engines.recogniser_engine(stt), stt, secrets),
    )


def bench_voice(voice: str, language: str, secrets: Secrets, folder: Path) -> BenchEngine[VerbatimVoice]:
    """Find the voice for ENGINE[:MODEL]:VOICE. Any other name or path is a voice of the default engine."""
    tts, name = engines.split_engine(voice)
    is_engine = tts == "python" or tts in engines.VOICE_ENGINES
    if not is_engine and (":" not in voice or voice.endswith(".onnx")):
        tts, name = engines.DEFAULT_TTS, voice
    elif tts != "python" and engines.voice_engine(tts).takes_model and ":" in name:
        model, _, name = name.rpartition(":")
        tts = f"{tts}:{model}"
    if not name:
        raise LinesimError(
            f"--voice {voice} names no voice. "
            "Give a Piper or Kokoro voice, ENGINE[:MODEL]:VOICE or python:module:function."
        )
    if tts == "python":
        return BenchEngine(lambda: FunctionVoice(voice, language, folder))
    is_paid = charges(engines.voice_engine(tts), tts, secrets)
    return BenchEngine(lambda: engines.open_verbatim_voice(tts, name, language, secrets), is_paid)


def charges(engine: VoiceEngine | RecogniserEngine, name: str, secrets: Secrets) -> bool:
    """Return whether the engine of this name costs money. An OpenAI-compatible server on this machine does not."""
    kind, argument = engines.split_engine(name)
    return engine.is_paid and not (kind == "openai" and is_on_this_machine(argument, secrets))


class _EngineFunction:
    """Calls the user's function with the arguments that its parameters ask for by name."""

    def __init__(self, location: str, folder: Path, inputs: Sequence[str], extras: Sequence[str]) -> None:
        self._function, offered = UserFunction.load(location, folder), [*inputs, *extras]
        parameters = self._function.signature().parameters.values()
        named = [each for each in parameters if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
        self.wants = {each.name for each in named if each.name in offered}
        unknown = [each.name for each in named if each.name not in offered and each.default is each.empty]
        if unknown or not self.wants & set(inputs):
            fault = f'asks for "{unknown[0]}"' if unknown else f"has no parameter {' or '.join(inputs)}"
            raise LinesimError(f"{location} {fault}. Its parameters may be: {', '.join(offered)}.")
        self._runner = asyncio.Runner()  # All calls share a loop, since an async client is tied to its first.

    def __call__(self, **offered: Any) -> Any:
        arguments = {name: value for name, value in offered.items() if name in self.wants}
        return self._runner.run(self._function.call(_TIMEOUT_S, **arguments))

    def close(self) -> None:
        self._runner.close()


class FunctionRecogniser:
    """A recogniser that is a function of the user's own."""

    def __init__(self, location: str, folder: Path) -> None:
        self.name = location
        inputs, extras = ("path", "wav", "samples"), ("rate", "language", "vocabulary")
        self._function = _EngineFunction(location, folder, inputs, extras)
        self.takes_vocabulary, self.close = "vocabulary" in self._function.wants, self._function.close

    def transcribe(
        self, audio: Audio, *, language: str = "en", vocabulary: str | None = None, effort: str = "usual"
    ) -> str:
        with tempfile.TemporaryDirectory(prefix="linesim-") as scratch:
            path, wav = Path(scratch, "speech.wav"), wav_bytes(audio)
            if "path" in self._function.wants:
                path.write_bytes(wav)
            text = self._function(
                path=str(path),
                wav=wav,
                samples=audio.samples.copy(),  # The next recogniser must get the samples unchanged.
                rate=audio.rate,
                language=language,
                vocabulary=vocabulary_terms(vocabulary),
            )
        return checked_transcript(self.name, text)


class FunctionVoice:
    """A voice that is a function of the user's own."""

    def __init__(self, location: str, language: str, folder: Path) -> None:
        self.name, self._language = location, language
        self._function = _EngineFunction(location, folder, ("text",), ("language",))
        self.close = self._function.close

    def read(self, text: str) -> Audio:
        result = self._function(text=text, language=self._language)
        if isinstance(result, str | os.PathLike) and len(os.fspath(result)) < 4096:
            return read_audio(Path(result))
        if isinstance(result, bytes | bytearray):
            return self._decoded(bytes(result))
        if isinstance(result, tuple) and len(result) == 2 and (audio := audio_from_samples(*result)):
            return audio
        raise LinesimError(
            f"{self.name} returned {result!r:.60}. It should return an audio file's bytes or its path, "
            f"or (samples, rate) with up to {MAX_FILE_S} s of mono samples, as floats or int16."
        )

    def _decoded(self, data: bytes) -> Audio:
        if (audio := audio_from_file(data)) is None:
            raise LinesimError(
                f"{self.name} returned {len(data)} bytes that are not a complete audio file. "
                "Return raw samples as (samples, rate)."
            )
        return audio
