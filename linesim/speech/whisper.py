"""The Whisper recogniser on CTranslate2, with guards against invented words and repetition."""

import math
import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from linesim.audio.samples import SPEECH_RATE, Audio, Samples, silence
from linesim.errors import LinesimError
from linesim.language.tables import base_language
from linesim.speech import hub
from linesim.speech.batching import BatchQueue
from linesim.speech.decoding import (
    Decoded,
    EncoderCache,
    audible_pieces,
    levelled_and_padded,
    load_tokenizer,
    recognition_threads,
    repeats_a_phrase,
    scorable_piece,
)
from linesim.speech.engines import Effort, RecogniserEngine
from linesim.speech.languages import Detection, merge_same_speech
from linesim.speech.transcripts import RecognisedSpeech, RecogniserId, TextScore, TokenScore
from linesim.speech.whisper_model import DEFAULT_MODEL, converted_folder, find_model, larger_model

_HOP = SPEECH_RATE // 100
_FFT = 400
_ENCODED_FRAMES_PER_S = 50

_FULL_WINDOW_S = 30
_SHORT_WINDOW_S = 10  # This takes a quarter of the time, and is no less accurate on audio that fits.
_LEAD_S = 0.25  # A word that starts on the very first sample is misheard.
_TAIL_S = 1.25  # Without silence after the speech, the model does not stop.
_LONGEST_PIECE_S = _FULL_WINDOW_S - _LEAD_S - _TAIL_S
# Hindi takes so many tokens that a full window overflows the decoder, so it is heard in pieces that fit a short one.
_IN_SHORT_PIECES = {"hi"}
_SHORT_PIECE_S = _SHORT_WINDOW_S - _LEAD_S - _TAIL_S
_BEAM = 5
_MAX_TOKENS = 224  # This is half the decoder's context. The other half is for the vocabulary.
_MULTILINGUAL_END_TOKEN = 50257
_SPARE_TOKENS = 12
_TOKENS_PER_S = {"en": 9}
_OTHER_TOKENS_PER_S = 30  # Some scripts take several tokens for one letter.

_NO_SPEECH = 0.5
_UNSURE_LOG_PROB = -1.0
_INVENTED_LOG_PROB = -1.8  # A lone word in heavy noise was measured at -1.4, invented words at -1.9 or less.

_SHORTEST_WINDOW_S = 3  # Only the detector works on a window that is cut to the length of the audio.

_ALIGNED_FRAMES = 20  # Scoring uses no timings, so few frames are aligned. The decoder still sees them all.
_SMALLEST_PROB = 1e-30


def open_whisper(model: str | None, *, may_cache: bool = True) -> "WhisperRecogniser":
    folder, revision = find_model(model or DEFAULT_MODEL)
    name = f"whisper:{model}" if model else "whisper"
    return WhisperRecogniser(name, converted_folder(folder), revision, may_cache=may_cache)


class WhisperRecogniser:
    """One Whisper model. It is loaded by the thread that first uses it, and several may use it at once."""

    def __init__(
        self, name: str, folder: Path, revision: str | None = None, *, may_cache: bool = True
    ) -> None:
        self.name, self.revision = name, revision
        self._folder = folder
        self._loading, self._loaded = threading.Lock(), None
        self._queue = BatchQueue(recognition_threads())
        self._encoded = EncoderCache(self._encode) if may_cache else self._encode

    def load(self) -> None:
        """Load the model now, for a process that cannot afford the pause during a call."""
        self._decode(self._encode(silence(SPEECH_RATE), 1), self._prompt("en", None), 1, beam=1)

    def knows(self, language: str) -> bool:
        code = base_language(language)
        if code == "en":
            return True
        has_token = len(code) <= 3 and self._tokenizer.token_to_id(f"<|{code}|>") is not None
        return has_token and self.is_multilingual

    @property
    def is_multilingual(self) -> bool:
        """Whether the tokenizer is a multilingual model's. Asking the model itself would load its weights."""
        return bool(self._tokenizer.token_to_id("<|endoftext|>") == _MULTILINGUAL_END_TOKEN)

    def transcribe(
        self, audio: Audio, *, language: str = "en", vocabulary: str | None = None, effort: Effort = "usual"
    ) -> str:
        detect = effort != "hurried"
        return self.transcript(
            audio, language, vocabulary=vocabulary, effort=effort, detect_language=detect
        ).text

    def transcript(
        self,
        audio: Audio,
        language: str,
        *,
        vocabulary: str | None = None,
        effort: Effort = "usual",
        detect_language: bool = True,
        others: Sequence[str] = (),
        hear_as_english: Callable[[Audio], str] = lambda _: "",
    ) -> RecognisedSpeech:
        """Transcribe in that language or one of `others`, unless the speech is clearly in yet another.

        Whisper translates speech that is not in the language that it is told. `hear_as_english` is a recogniser that
        knows only English, and is asked only about speech that seems not to be English.
        """
        own = base_language(language)
        heard = []
        is_cut_short = not _IN_SHORT_PIECES.isdisjoint(map(base_language, (own, *others)))
        for piece in audible_pieces(audio, _SHORT_PIECE_S if is_cut_short else _LONGEST_PIECE_S):
            self._check_language(own)
            expected = [own, *filter(self.knows, map(base_language, others))] if detect_language else []
            second = cache(partial(hear_as_english, Audio(piece, SPEECH_RATE)))
            heard.append(self._transcribe_piece(piece, own, expected, second, vocabulary, effort))
        longest = max(heard, key=lambda each: len(each.text), default=RecognisedSpeech("", self._id, own))
        doubts = (
            each.possible_language if each.language == longest.language else each.language for each in heard
        )
        return replace(
            longest,
            text=" ".join(each.text for each in heard if each.text),
            possible_language=next(filter(None, doubts), None),
        )

    def probability_of(self, audio: Audio, language: str) -> float:
        """Return how probable the language is for the least probable piece. It takes less work than a transcript."""
        code, probabilities = base_language(language), []
        for samples in map(_prepared, audible_pieces(audio, _SHORT_WINDOW_S)):
            window_s = max(math.ceil(len(samples) / SPEECH_RATE), _SHORTEST_WINDOW_S)
            detected = self._detect(self._encode(samples, window_s))
            probabilities.append(merge_same_speech(detected, [code]).get(code, 0))
        return min(probabilities, default=0)

    def score(self, audio: Audio, texts: Sequence[str], language: str = "en") -> list[TextScore]:
        """Return how likely each text is for the audio, or an empty list if they cannot be scored."""
        if (piece := scorable_piece(audio)) is None or not self.knows(language):
            return []
        samples = _prepared(piece)
        encodings = [self._tokenizer.encode(f" {text}", add_special_tokens=False) for text in texts]
        if any(len(each.ids) > _MAX_TOKENS for each in encodings):
            return []
        encoded = self._encoded(samples, _window_s(samples))
        start = self._prompt(base_language(language), None)[:-1]  # `align` adds <|notimestamps|> itself.
        return [self._score(encoded, start, *each) for each in zip(texts, encodings, strict=True)]

    def _score(self, encoded: Any, start: list[int], text: str, encoding: Any) -> TextScore:
        [result] = self._queue.run(self._model.align, encoded, start, [encoding.ids], _ALIGNED_FRAMES)
        log_probs = np.log(np.maximum(result.text_token_probs, _SMALLEST_PROB))
        # The offsets count the space that was put before the text.
        tokens = tuple(
            TokenScore(max(begin - 1, 0), end - 1, float(log_prob))
            for (begin, end), log_prob in zip(encoding.offsets, log_probs, strict=True)
        )
        return TextScore(text, self._id, tokens)

    def _transcribe_piece(
        self,
        piece: Samples,
        language: str,
        expected: Sequence[str],
        hear_as_english: Callable[[], str],
        vocabulary: str | None,
        effort: Effort,
    ) -> RecognisedSpeech:
        """The language is detected only if some are `expected`."""
        samples = _prepared(piece)
        is_whole = effort == "careful" and language not in _IN_SHORT_PIECES
        window_s = _FULL_WINDOW_S if is_whole else _window_s(samples)
        encoded, beam = self._encoded(samples, window_s), _BEAM if effort == "careful" else 1

        @cache
        def decode_in(code: str) -> Decoded:
            return self._decode(
                encoded, self._prompt(code, vocabulary), _token_limit(samples, code), beam=beam
            )

        probability, possible = None, None
        if expected and self.is_multilingual:
            detection = Detection(self._detect(encoded), len(piece) / SPEECH_RATE, decode_in, hear_as_english)
            language, probability, possible = detection.choose(expected)
        decoded = decode_in(language)
        # A short window sometimes repeats a phrase. People do too, so the full window decides.
        may_have_looped = decoded.hit_limit or repeats_a_phrase(decoded.text)
        if window_s == _SHORT_WINDOW_S and effort != "hurried" and may_have_looped:
            prompt, limit = self._prompt(language, vocabulary), _token_limit(samples, language)
            decoded = self._decode(self._encoded(samples, _FULL_WINDOW_S), prompt, limit, beam=1)
        return RecognisedSpeech(decoded.transcript, self._id, language, probability, possible)

    def _detect(self, encoded: Any) -> dict[str, float]:
        [detected] = self._queue.run(self._model.detect_language, encoded)
        return {token.strip("<|>"): each for token, each in detected}

    def _encode(self, samples: Samples, window_s: int) -> Any:
        from ctranslate2 import StorageView

        features = log_mel(samples, window_s, self._model.n_mels)[np.newaxis]
        return self._queue.run(self._model.encode, StorageView.from_array(features))

    def _decode(self, encoded: Any, prompt: list[int], limit: int, *, beam: int) -> Decoded:
        step = partial(_generate, self._model, prompt, beam)
        # A batch of full windows would take several hundred megabytes.
        if beam == 1 and encoded.shape[1] == _SHORT_WINDOW_S * _ENCODED_FRAMES_PER_S:
            result = self._queue.run_in_batch(step, tuple(prompt), (encoded, limit))
        else:
            [result] = self._queue.run(step, [(encoded, limit)])
        min_score = _UNSURE_LOG_PROB if result.no_speech_prob > _NO_SPEECH else _INVENTED_LOG_PROB
        if result.scores[0] < min_score:
            return Decoded()
        tokens = result.sequences_ids[0]
        return Decoded(self._tokenizer.decode(tokens), len(tokens) >= limit, len(tokens), result.scores[0])

    def _check_language(self, language: str) -> None:
        if not self.knows(language):
            raise LinesimError(
                f'{self.name} does not know the language "{language}". '
                "Give a code such as en, es or hi, and a model that was trained on it."
            )

    def _prompt(self, language: str, vocabulary: str | None) -> list[int]:
        token = self._tokenizer.token_to_id
        task = [language, "transcribe"] if self.is_multilingual else []
        start = [token(f"<|{name}|>") for name in ("startoftranscript", *task, "notimestamps")]
        if not vocabulary:
            return start
        hint = self._tokenizer.encode(f" {vocabulary.strip()}", add_special_tokens=False).ids
        return [token("<|startofprev|>"), *hint[len(start) + 1 - _MAX_TOKENS :], *start]

    @property
    def _id(self) -> RecogniserId:
        return RecogniserId(self.name, self.revision)

    @property
    def _model(self) -> Any:
        with self._loading:
            if self._loaded is None:
                self._loaded = self._load_model()
            return self._loaded

    def _load_model(self) -> Any:
        from ctranslate2.models import Whisper

        threads = recognition_threads()
        try:
            return Whisper(str(self._folder), compute_type="int8", inter_threads=threads, intra_threads=1)
        except (RuntimeError, ValueError, IndexError, MemoryError) as error:
            raise hub.damaged_file_error(self._folder / "model.bin", error) from None

    @cached_property
    def _tokenizer(self) -> Any:
        return load_tokenizer(self._folder)


def _generate(model: Any, prompt: list[int], beam: int, pieces: Sequence[tuple[Any, int]]) -> list[Any]:
    """Decode several encoder outputs, each with its limit on tokens. Each gets the result that it would get alone.

    A batch reads the decoder's weights once for each step, which halves the time for a piece.
    """
    from ctranslate2 import StorageView

    encoded = np.concatenate([np.asarray(each) for each, _ in pieces])
    longest = max(limit for _, limit in pieces)
    results = model.generate(
        StorageView.from_array(encoded),
        [prompt] * len(pieces),
        beam_size=beam,
        # CTranslate2 generates at most half of `max_length`.
        max_length=min(max(2 * longest, len(prompt) + longest), 2 * _MAX_TOKENS),
        return_scores=True,
        return_no_speech_prob=True,
    )
    for number, (each, limit) in enumerate(pieces):
        if limit < longest and len(results[number].sequences_ids[0]) >= limit:
            [results[number]] = _generate(model, prompt, beam, [(each, limit)])
    return list(results)


def _token_limit(samples: Samples, language: str) -> int:
    tokens_per_s = _TOKENS_PER_S.get(language, _OTHER_TOKENS_PER_S)
    return min(_SPARE_TOKENS + round(len(samples) / SPEECH_RATE * tokens_per_s), _MAX_TOKENS)


def _prepared(samples: Samples) -> Samples:
    return levelled_and_padded(samples, lead_s=_LEAD_S)


def _window_s(samples: Samples) -> int:
    return _SHORT_WINDOW_S if len(samples) / SPEECH_RATE + _TAIL_S <= _SHORT_WINDOW_S else _FULL_WINDOW_S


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


RECOGNISER_ENGINE = RecogniserEngine(
    open=lambda options: open_whisper(
        options.argument or larger_model([options.language]), may_cache=options.may_cache
    ),
    is_local=True,
    is_paid=False,
)
