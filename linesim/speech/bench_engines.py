"""python:module:function, the user's own voice or recogniser. It is given what its parameters ask for by name."""

import asyncio
import os
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from linesim.audio.files import MAX_FILE_S, read_audio, vocabulary_terms, wav_bytes
from linesim.audio.samples import SPEECH_RATE, Audio, from_int16
from linesim.errors import LinesimError
from linesim.userfiles.functions import UserFunction

_LONGEST_S = 120
_LONGEST_TRANSCRIPT = 50_000
_RATES = range(4000, 384_001)


class _Function:
    def __init__(self, location: str, folder: Path, inputs: Sequence[str], extras: Sequence[str]) -> None:
        self._function, offered = UserFunction.load(location, folder), [*inputs, *extras]
        parameters = self._function.signature().parameters.values()
        named = [each for each in parameters if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
        self.wants = {each.name for each in named if each.name in offered}
        unknown = [each.name for each in named if each.name not in offered and each.default is each.empty]
        if unknown or not self.wants & set(inputs):
            fault = f'asks for "{unknown[0]}"' if unknown else f"has no parameter {' or '.join(inputs)}"
            raise LinesimError(f"{location} {fault}. Its parameters may be: {', '.join(offered)}.")
        self._runner = asyncio.Runner()  # one loop for all calls, since an async client is tied to its first

    def __call__(self, **offered: Any) -> Any:
        arguments = {name: value for name, value in offered.items() if name in self.wants}
        return self._runner.run(self._function.call(_LONGEST_S, **arguments))

    def close(self) -> None:
        self._runner.close()


class FunctionRecogniser:
    def __init__(self, location: str, folder: Path) -> None:
        self.name = location
        self._ask = _Function(
            location, folder, ("path", "wav", "samples"), ("rate", "language", "vocabulary")
        )
        self.takes_vocabulary, self.close = "vocabulary" in self._ask.wants, self._ask.close

    def transcribe(
        self, audio: Audio, *, language: str = "en", vocabulary: str | None = None, effort: str = "usual"
    ) -> str:
        with tempfile.TemporaryDirectory(prefix="linesim-") as scratch:
            path, wav = Path(scratch, "speech.wav"), wav_bytes(audio)
            if "path" in self._ask.wants:
                path.write_bytes(wav)
            text = self._ask(
                path=str(path),
                wav=wav,
                samples=audio.samples.copy(),  # the next recogniser gets the same ones
                rate=audio.rate,
                language=language,
                vocabulary=vocabulary_terms(vocabulary),
            )
        if not isinstance(text, str):
            raise LinesimError(
                f"{self.name} returned {text!r:.60}. It should return the transcript, as a str."
            )
        if len(text) > _LONGEST_TRANSCRIPT:
            raise LinesimError(f"{self.name} returned over {_LONGEST_TRANSCRIPT:,} characters.")
        return text.encode(errors="replace").decode()


class FunctionVoice:
    def __init__(self, location: str, language: str, folder: Path) -> None:
        self.name, self._language = location, language
        self._ask = _Function(location, folder, ("text",), ("language",))
        self.close = self._ask.close

    def read(self, text: str) -> Audio:
        result = self._ask(text=text, language=self._language)
        if isinstance(result, str | os.PathLike) and len(os.fspath(result)) < 4096:
            return read_audio(Path(result))
        if isinstance(result, bytes | bytearray):
            return self._decoded(bytes(result))
        if isinstance(result, tuple) and len(result) == 2 and (audio := _from_samples(*result)):
            return audio
        raise LinesimError(
            f"{self.name} returned {result!r:.60}. It should return an audio file's bytes or its path, "
            f"or (samples, rate) with up to {MAX_FILE_S} s of mono samples, as floats or int16."
        )

    def _decoded(self, data: bytes) -> Audio:
        with tempfile.TemporaryDirectory(prefix="linesim-") as scratch:
            (path := Path(scratch, "speech")).write_bytes(data)
            try:
                return read_audio(path)
            except LinesimError:
                raise LinesimError(
                    f"{self.name} returned {len(data)} bytes that are no whole audio file. "
                    "Return raw samples as (samples, rate)."
                ) from None


def _from_samples(values: Any, rate: Any) -> Audio | None:
    try:
        raw = isinstance(values, bytes | bytearray)
        samples = np.frombuffer(values, "<i2") if raw else np.squeeze(np.asarray(values))
        rate = int(rate)
    except (TypeError, ValueError, OverflowError):
        return None
    if samples.ndim != 1 or rate not in _RATES or len(samples) > MAX_FILE_S * rate:
        return None
    if samples.dtype == np.int16:
        return Audio(from_int16(samples), rate).at(SPEECH_RATE)
    if samples.dtype.kind != "f" or not np.isfinite(samples).all():
        return None
    return Audio((samples / np.abs(samples).max(initial=1)).astype(np.float32), rate).at(SPEECH_RATE)
