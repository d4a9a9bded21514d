"""The Whisper recogniser on CTranslate2, with guards against invented words and repetition."""

import re
import threading
from collections.abc import Iterator
from functools import cache, cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from linesim.audio.levels import envelope_dbov, gain
from linesim.audio.samples import SPEECH_RATE, Audio, Samples, silence
from linesim.errors import LinesimError
from linesim.language.spoken import base_language
from linesim.speech import hub
from linesim.speech.engines import Effort, RecogniserEngine
from linesim.speech.whisper_model import DEFAULT_MODEL, converted_folder, find_model

_HOP = SPEECH_RATE // 100
_FFT = 400
_PAUSE_FRAMES = 30

_FULL_WINDOW_S = 30
_SHORT_WINDOW_S = 10  # This takes a quarter of the time, and is no less accurate on audio that fits.
_LEAD_S = 0.25  # A word that starts on the very first sample is misheard.
_TAIL_S = 1.25  # Without silence after the speech, the model does not stop.
_BEAM = 5
_MAX_TOKENS = 224  # This is half the decoder's context. The other half is for the vocabulary.
_SPARE_TOKENS = 12
_TOKENS_PER_S = {"en": 9}
_OTHER_TOKENS_PER_S = 30  # Some scripts take several tokens for one letter.

_FRAME = SPEECH_RATE // 50
_SILENT_DBOV = -60.0
_STEADY_DB = 6.0
_LOUDEST_DBOV = -16.0
_NO_SPEECH = 0.5
_UNSURE_LOG_PROB = -1.0
_INVENTED_LOG_PROB = -1.8  # A lone word in heavy noise was measured at -1.4, invented words at -1.9 or less.

_TAG = re.compile(r"\[[^\]]*\]?|\([^)]*\)?|\*[^*]*\*|[♩♪♫♬]")
_LOOP = re.compile(r"(.+?)\1{2,}", re.DOTALL)
_REPEATED_PHRASE = re.compile(r"\b(\w+(?: \w+){2,}) \1\b")


class _Decoded(NamedTuple):
    text: str
    hit_limit: bool

    @property
    def transcript(self) -> str:
        return without_tags(without_loop(self.text) if self.hit_limit else self.text)


def open_whisper(model: str | None) -> "WhisperRecogniser":
    folder, revision = find_model(model or DEFAULT_MODEL)
    return WhisperRecogniser(f"whisper:{model}" if model else "whisper", converted_folder(folder), revision)


class WhisperRecogniser:
    """One Whisper model. It is loaded by the thread that first uses it."""

    def __init__(self, name: str, folder: Path, revision: str | None = None) -> None:
        self.name, self.revision = name, revision
        self._folder = folder
        self._lock = threading.Lock()

    def load(self) -> None:
        """Load the model now, for a process that cannot afford the pause during a call."""
        with self._lock:
            self._decode(silence(SPEECH_RATE), 1, self._prompt("en", None), 1, beam=1)

    def transcribe(
        self, audio: Audio, *, language: str = "en", vocabulary: str | None = None, effort: Effort = "usual"
    ) -> str:
        code = base_language(language)
        pieces = cut_at_pauses(audio.at(SPEECH_RATE).samples, _FULL_WINDOW_S - _LEAD_S - _TAIL_S)
        audible = filter(_may_be_speech, pieces)
        with self._lock:
            texts = [self._transcribe_piece(piece, code, vocabulary, effort) for piece in audible]
        return " ".join(filter(None, texts))

    def _transcribe_piece(
        self, samples: Samples, language: str, vocabulary: str | None, effort: Effort
    ) -> str:
        samples = samples * gain(_LOUDEST_DBOV - float(envelope_dbov(samples, _FRAME).max()))
        samples = np.pad(samples, (round(_LEAD_S * SPEECH_RATE), 0))
        seconds = len(samples) / SPEECH_RATE
        prompt = self._prompt(language, vocabulary)
        tokens_per_s = _TOKENS_PER_S.get(language, _OTHER_TOKENS_PER_S)
        limit = min(_SPARE_TOKENS + round(seconds * tokens_per_s), _MAX_TOKENS)
        if effort != "careful" and seconds + _TAIL_S <= _SHORT_WINDOW_S:
            decoded = self._decode(samples, _SHORT_WINDOW_S, prompt, limit, beam=1)
            # A short window sometimes repeats a phrase. People do too, so the full window decides.
            if effort == "hurried" or not (decoded.hit_limit or repeats_a_phrase(decoded.text)):
                return decoded.transcript
        beam = _BEAM if effort == "careful" else 1
        return self._decode(samples, _FULL_WINDOW_S, prompt, limit, beam=beam).transcript

    def _decode(
        self, samples: Samples, window_s: int, prompt: list[int], limit: int, *, beam: int
    ) -> _Decoded:
        from ctranslate2 import StorageView

        features = StorageView.from_array(log_mel(samples, window_s, self._model.n_mels)[np.newaxis])
        # CTranslate2 generates at most half of `max_length`.
        length = min(max(2 * limit, len(prompt) + limit), 2 * _MAX_TOKENS)
        [result] = self._model.generate(
            features,
            [prompt],
            beam_size=beam,
            max_length=length,
            return_scores=True,
            return_no_speech_prob=True,
        )
        min_score = _UNSURE_LOG_PROB if result.no_speech_prob > _NO_SPEECH else _INVENTED_LOG_PROB
        if result.scores[0] < min_score:
            return _Decoded("", hit_limit=False)
        tokens = result.sequences_ids[0]
        return _Decoded(self._tokenizer.decode(tokens), hit_limit=len(tokens) >= limit)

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
        except Exception as error:  # The library raises nothing narrower.
            raise hub.damaged_file_error(self._folder / "tokenizer.json", error) from None


def cut_at_pauses(samples: Samples, longest_s: float) -> Iterator[Samples]:
    """Yield pieces of at most `longest_s`. Each cut falls in the quietest 300 ms of a piece's second half."""
    longest = round(longest_s * SPEECH_RATE)
    while len(samples) > longest:
        levels = envelope_dbov(samples[longest // 2 : longest], _HOP)
        quietest = int(sliding_window_view(levels, _PAUSE_FRAMES).mean(axis=1).argmin())
        cut = longest // 2 + (quietest + _PAUSE_FRAMES // 2) * _HOP
        yield samples[:cut]
        samples = samples[cut:]
    yield samples


def log_mel(samples: Samples, window_s: int, bands: int) -> Samples:
    """Return the log-mel spectrogram, shaped (bands, frames). Silence fills the rest of the window."""
    padded = np.pad(np.pad(samples, (0, _FFT)), (_FFT // 2, 0), "reflect")
    frames = sliding_window_view(padded, _FFT)[::_HOP][: window_s * SPEECH_RATE // _HOP]
    power = np.abs(np.fft.rfft(frames * np.hanning(_FFT + 1)[:-1])) ** 2
    mel = np.zeros((bands, window_s * SPEECH_RATE // _HOP))
    # With `@`, BLAS would share the work among threads of its own, which keep their full priority.
    mel[:, : len(frames)] = np.einsum("bf,tf->bt", _mel_filters(bands), power)
    levels = np.log10(np.maximum(mel, 1e-10))
    scaled: Samples = ((np.maximum(levels, levels.max() - 8) + 4) / 4).astype(np.float32)
    return scaled


@cache
def _mel_filters(bands: int) -> Any:
    """Return triangular filters of equal area on Slaney's mel scale, which is linear up to 1 kHz (15 mels)."""
    step = np.log(6.4) / 27
    mels = np.linspace(0, 15 + np.log(SPEECH_RATE / 2000) / step, bands + 2)
    edges = np.where(mels < 15, mels * 200 / 3, 1000 * np.exp((mels - 15) * step))[:, None]
    low, middle, high = edges[:-2], edges[1:-1], edges[2:]
    hertz = np.fft.rfftfreq(_FFT, 1 / SPEECH_RATE)
    triangles = np.minimum((hertz - low) / (middle - low), (high - hertz) / (high - middle))
    return np.maximum(triangles, 0) * 2 / (high - low)


def _may_be_speech(samples: Samples) -> bool:
    """Return whether the level rises and falls, as that of silence, hiss or a steady tone does not."""
    levels = envelope_dbov(samples, _FRAME)
    return len(levels) > 2 and bool(levels.max() > _SILENT_DBOV and np.ptp(levels) > _STEADY_DB)


def repeats_a_phrase(text: str) -> bool:
    """Return whether three or more words come twice in a row."""
    return bool(_REPEATED_PHRASE.search(" ".join(re.findall(r"\w+", text.lower()))))


def without_loop(text: str) -> str:
    """Cut text that looped until the token limit, after the first round of its loop."""
    loops = [loop for loop in _LOOP.finditer(text) if loop[1].startswith(text[loop.end() :].rstrip("\ufffd"))]
    return text[: loops[0].end(1)] if loops else text


def without_tags(text: str) -> str:
    """Remove tags such as "[music]". Return an empty string if no word is left."""
    text = " ".join(_TAG.sub(" ", text).split())
    return text if any(map(str.isalnum, text)) else ""


RECOGNISER_ENGINE = RecogniserEngine(
    open=lambda options: open_whisper(options.argument), is_local=True, is_paid=False
)
