"""Checks what a plugin, a service or a user's function returns, so that its fault is not blamed on the agent."""

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from linesim.audio.edges import trim_silence
from linesim.audio.files import MAX_FILE_S, read_audio
from linesim.audio.samples import SPEECH_RATE, Audio, from_int16
from linesim.errors import LinesimError

T = TypeVar("T")

_MAX_TRANSCRIPT = 50_000
_RATES = range(4000, 384_001)


class _ValidatedPlugin:
    """Opens a plugin's object, and passes on its optional `revision`, `load` and `close`."""

    def __init__(self, label: str, open_plugin: Callable[[], Any]) -> None:
        self._label, self._plugin = label, call_engine(label, open_plugin)
        self.name: str = getattr(self._plugin, "name", "")
        if not (self.name and isinstance(self.name, str)):
            raise LinesimError(f"{label} opened an object that has no name. Give it a `name` that is a str.")
        revision = getattr(self._plugin, "revision", None)
        self.revision = None if revision is None else str(revision)

    def load(self) -> None:
        call_engine(self._label, getattr(self._plugin, "load", lambda: None))

    def close(self) -> None:
        call_engine(self._label, getattr(self._plugin, "close", lambda: None))


class ValidatedVoice(_ValidatedPlugin):
    """A plugin's voice, whose audio is checked, resampled and trimmed."""

    def say(self, text: str) -> Audio:
        if (audio := trim_silence(self.read(text))) is None:
            raise LinesimError(f'{self._label} returned no sound for "{text}".')
        return audio

    def read(self, text: str) -> Audio:
        result = call_engine(self._label, lambda: self._plugin.say(text))
        if isinstance(result, Audio) and (audio := audio_from_samples(result.samples, result.rate)):
            return audio
        raise LinesimError(
            f"{self._label} returned {result!r:.60}. "
            f"It should return an Audio with up to {MAX_FILE_S} s of mono samples, as floats or int16."
        )


class ValidatedRecogniser(_ValidatedPlugin):
    """A plugin's recogniser, whose transcripts are checked."""

    def transcribe(
        self, audio: Audio, *, language: str = "en", vocabulary: str | None = None, effort: str = "usual"
    ) -> str:
        own_copy = Audio(audio.samples.copy(), audio.rate)  # A bench reuses the audio.
        options = {"language": language, "vocabulary": vocabulary, "effort": effort}
        text = call_engine(self._label, lambda: self._plugin.transcribe(own_copy, **options))
        return checked_transcript(self._label, text)


def call_engine(label: str, request: Callable[[], T]) -> T:
    """Return the result of the request. Raise any failure as a `LinesimError` that names the engine."""
    try:
        return request()
    except LinesimError:
        raise
    except Exception as error:
        raise LinesimError(f"{label} failed ({type(error).__name__}: {error}).") from error


def checked_transcript(label: str, text: object) -> str:
    if not isinstance(text, str):
        raise LinesimError(f"{label} returned {text!r:.60}. It should return the transcript, as a str.")
    if len(text) > _MAX_TRANSCRIPT:
        raise LinesimError(f"{label} returned over {_MAX_TRANSCRIPT:,} characters.")
    return text.encode(errors="replace").decode()


def audio_from_file(data: bytes) -> Audio | None:
    """Return the audio at the speech rate, or None if the bytes are not a complete audio file."""
    with tempfile.TemporaryDirectory(prefix="linesim-") as scratch:
        (path := Path(scratch, "speech")).write_bytes(data)
        try:
            return read_audio(path)
        except LinesimError:
            return None


def audio_from_samples(values: Any, rate: Any) -> Audio | None:
    """Return the samples at the speech rate, or None if they are not mono audio of a usable rate and length."""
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
