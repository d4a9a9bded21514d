"""Whisper on CTranslate2, kept from its habits: inventing words for silence, and repeating itself.

Audio as Whisper takes it: pieces that fit its window, each as a log-mel spectrogram.
"""

import re
import threading
from collections.abc import Iterator
from functools import cache, cached_property
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from linesim.audio.levels import envelope_dbov, gain
from linesim.audio.samples import SPEECH_RATE, Audio, Samples, silence
from linesim.errors import LinesimError
from linesim.speech import hub
from linesim.speech.spoken import base_language
from linesim.speech.whisper_model import DEFAULT_MODEL, converted_folder, find_model

_HOP = SPEECH_RATE // 100
_FFT = 400
_PAUSE_FRAMES = 30

Effort = Literal["hurried", "usual", "careful"]
"""A hurried transcript, for a caller who is waiting, is never made twice."""

_FULL_WINDOW_S = 30
_SHORT_WINDOW_S = 10  # a quarter of the time, and no less accurate on what fits
_LEAD_S = 0.25  # a word on the very first sample is misheard
_TAIL_S = 1.25  # with no silence after the speech, it does not know to stop
_BEAM = 5
_MAX_TOKENS = 224  # half the decoder's context; the other half is for the hint
_SPARE_TOKENS = 12
_TOKENS_PER_S = {"en": 9}
_OTHER_TOKENS_PER_S = 30  # some scripts take several tokens a letter

_FRAME = SPEECH_RATE // 50
_SILENT_DBOV = -60.0
_STEADY_DB = 6.0
_LOUDEST_DBOV = -16.0
_NO_SPEECH = 0.5
_UNSURE_LOG_PROB = -1.0
_INVENTED_LOG_PROB = (
    -1.8
)  # measured: a lone word in heavy noise scores -1.4, words for no speech -1.9 or less

_TAG = re.compile(r"\[[^\]]*\]?|\([^)]*\)?|\*[^*]*\*|[♩♪♫♬]")
_LOOP = re.compile(r"(.+?)\1{2,}", re.DOTALL)
_ECHO = re.compile(r"\b(\w+(?: \w+){2,}) \1\b")


def cut_at_pauses(samples: Samples, longest_s: float) -> Iterator[Samples]:
    """Each cut falls in the quietest 300 ms of the second half of the longest piece allowed."""
    longest = round(longest_s * SPEECH_RATE)
    while len(samples) > longest:
        levels = envelope_dbov(samples[longest // 2 : longest], _HOP)
        quietest = int(sliding_window_view(levels, _PAUSE_FRAMES).mean(axis=1).argmin())
        cut = longest // 2 + (quietest + _PAUSE_FRAMES // 2) * _HOP
        yield samples[:cut]
        samples = samples[cut:]
    yield samples


def log_mel(samples: Samples, window_s: int, bands: int) -> Samples:
    """Shaped (bands, frames), with silence after the samples to fill the window."""
    padded = np.pad(np.pad(samples, (0, _FFT)), (_FFT // 2, 0), "reflect")
    frames = sliding_window_view(padded, _FFT)[::_HOP][: window_s * SPEECH_RATE // _HOP]
    power = np.abs(np.fft.rfft(frames * np.hanning(_FFT + 1)[:-1])) ** 2
    mel = np.zeros((bands, window_s * SPEECH_RATE // _HOP))
    # Not `@`: BLAS would share the work among threads of its own, which keep their full priority.
    mel[:, : len(frames)] = np.einsum("bf,tf->bt", _filters(bands), power)
    levels = np.log10(np.maximum(mel, 1e-10))
    scaled: Samples = ((np.maximum(levels, levels.max() - 8) + 4) / 4).astype(np.float32)
    return scaled


@cache
def _filters(bands: int) -> Any:
    """Triangles of equal area on Slaney's mel scale, which is linear up to 1 kHz (15 mels)."""
    step = np.log(6.4) / 27
    mels = np.linspace(0, 15 + np.log(SPEECH_RATE / 2000) / step, bands + 2)
    edges = np.where(mels < 15, mels * 200 / 3, 1000 * np.exp((mels - 15) * step))[:, None]
    low, middle, high = edges[:-2], edges[1:-1], edges[2:]
    hertz = np.fft.rfftfreq(_FFT, 1 / SPEECH_RATE)
    triangles = np.minimum((hertz - low) / (middle - low), (high - hertz) / (high - middle))
    return np.maximum(triangles, 0) * 2 / (high - low)


class _Attempt(NamedTuple):
    text: str
    ran_on: bool


def open_whisper(model: str | None) -> "Whisper":
    folder, revision = find_model(model or DEFAULT_MODEL)
    return Whisper(f"whisper:{model}" if model else "whisper", converted_folder(folder), revision)


class Whisper:
    def __init__(self, name: str, folder: Path, revision: str | None = None) -> None:
        self.name, self.revision = name, revision
        self._folder = folder
        self._lock = threading.Lock()

    def load(self) -> None:
        """For a process that could not afford the pause later."""
        with self._lock:
            self._decode(silence(SPEECH_RATE), 1, self._prompt("en", None), 1, beam=1)

    def transcribe(
        self, audio: Audio, *, language: str = "en", vocabulary: str | None = None, effort: Effort = "usual"
    ) -> str:
        code = base_language(language)
        pieces = cut_at_pauses(audio.at(SPEECH_RATE).samples, _FULL_WINDOW_S - _LEAD_S - _TAIL_S)
        with self._lock:
            texts = [
                self._piece(piece, code, vocabulary, effort) for piece in pieces if _may_be_speech(piece)
            ]
        return " ".join(filter(None, texts))

    def _piece(self, samples: Samples, language: str, vocabulary: str | None, effort: Effort) -> str:
        samples = samples * gain(_LOUDEST_DBOV - float(envelope_dbov(samples, _FRAME).max()))
        samples = np.pad(samples, (round(_LEAD_S * SPEECH_RATE), 0))
        seconds = len(samples) / SPEECH_RATE
        prompt = self._prompt(language, vocabulary)
        cap = min(
            _SPARE_TOKENS + round(seconds * _TOKENS_PER_S.get(language, _OTHER_TOKENS_PER_S)), _MAX_TOKENS
        )
        if effort != "careful" and seconds + _TAIL_S <= _SHORT_WINDOW_S:
            attempt = self._decode(samples, _SHORT_WINDOW_S, prompt, cap, beam=1)
            # A short window sometimes says a phrase twice. So do people: the full window tells which.
            if effort == "hurried" or not (attempt.ran_on or repeats_a_phrase(attempt.text)):
                return without_tags(without_loop(attempt.text) if attempt.ran_on else attempt.text)
        attempt = self._decode(samples, _FULL_WINDOW_S, prompt, cap, beam=_BEAM if effort == "careful" else 1)
        return without_tags(without_loop(attempt.text) if attempt.ran_on else attempt.text)

    def _decode(self, samples: Samples, window_s: int, prompt: list[int], cap: int, *, beam: int) -> _Attempt:
        from ctranslate2 import StorageView

        features = StorageView.from_array(log_mel(samples, window_s, self._model.n_mels)[np.newaxis])
        [result] = self._model.generate(
            features,
            [prompt],
            beam_size=beam,
            max_length=min(
                max(2 * cap, len(prompt) + cap), 2 * _MAX_TOKENS
            ),  # it writes half of this at most
            return_scores=True,
            return_no_speech_prob=True,
        )
        if result.scores[0] < (
            _UNSURE_LOG_PROB if result.no_speech_prob > _NO_SPEECH else _INVENTED_LOG_PROB
        ):
            return _Attempt("", ran_on=False)
        tokens = result.sequences_ids[0]
        return _Attempt(self._tokenizer.decode(tokens), ran_on=len(tokens) >= cap)

    def _prompt(self, language: str, vocabulary: str | None) -> list[int]:
        token = self._tokenizer.token_to_id
        known = token(f"<|{language}|>") is not None and len(language) <= 3
        if not (known if self._model.is_multilingual else language == "en"):
            raise LinesimError(
                f'{self.name} does not know the language "{language}". '
                "Give a code such as en, es or hi, and a model that was trained on it."
            )
        task = [language, "transcribe"] if self._model.is_multilingual else []
        start = [token(f"<|{name}|>") for name in ("startoftranscript", *task, "notimestamps")]
        if not vocabulary:
            return start
        hint = self._tokenizer.encode(f" {vocabulary.strip()}", add_special_tokens=False).ids
        words = [each for each in hint if each < token("<|endoftext|>")]
        return [token("<|startofprev|>"), *words[len(start) + 1 - _MAX_TOKENS :], *start]

    @cached_property
    def _model(self) -> Any:
        from ctranslate2.models import Whisper

        try:
            return Whisper(str(self._folder), compute_type="int8", inter_threads=1, intra_threads=1)
        except (RuntimeError, ValueError, IndexError, MemoryError) as error:
            raise hub.damaged_file_error(self._folder / "model.bin", error) from None

    @cached_property
    def _tokenizer(self) -> Any:
        from tokenizers import Tokenizer

        try:
            return Tokenizer.from_file(str(self._folder / "tokenizer.json"))
        except Exception as error:  # it raises nothing narrower
            raise hub.damaged_file_error(self._folder / "tokenizer.json", error) from None


def _may_be_speech(samples: Samples) -> bool:
    """Speech rises and falls. Silence, hiss and a steady tone do not."""
    levels = envelope_dbov(samples, _FRAME)
    return len(levels) > 2 and bool(levels.max() > _SILENT_DBOV and np.ptp(levels) > _STEADY_DB)


def repeats_a_phrase(text: str) -> bool:
    """Whether three words or more come twice running."""
    return bool(_ECHO.search(" ".join(re.findall(r"\w+", text.lower()))))


def without_loop(text: str) -> str:
    """Text that ran on to the token cap, up to the end of the first round of its loop."""
    loops = [loop for loop in _LOOP.finditer(text) if loop[1].startswith(text[loop.end() :].rstrip("\ufffd"))]
    return text[: loops[0].end(1)] if loops else text


def without_tags(text: str) -> str:
    """Without tags such as "[music]", and empty if no word is left."""
    text = " ".join(_TAG.sub(" ", text).split())
    return text if any(map(str.isalnum, text)) else ""
