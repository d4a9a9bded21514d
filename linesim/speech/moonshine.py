"""The Moonshine recogniser on onnxruntime. It knows only English, and its errors differ from Whisper's."""

import threading
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from linesim.audio.edges import trim_silence
from linesim.audio.samples import SPEECH_RATE, Audio, Samples, silence
from linesim.errors import LinesimError
from linesim.language.tables import base_language
from linesim.speech import hub
from linesim.speech.decoding import (
    Decoded,
    EncoderCache,
    audible_pieces,
    levelled_and_padded,
    load_tokenizer,
    recognition_threads,
    scorable_piece,
)
from linesim.speech.engines import Effort, RecogniserEngine
from linesim.speech.transcripts import RecogniserId, TextScore, TokenScore

DEFAULT_MODEL = "onnx-community/moonshine-base-ONNX"

_REVISIONS = {DEFAULT_MODEL: "b1e9b6aae3c3c7298f10c3798393fdf38e8fbbad"}
_ENCODER, _DECODER = "onnx/encoder_model_quantized.onnx", "onnx/decoder_model_merged_quantized.onnx"
_FILES = ("tokenizer.json", _ENCODER, _DECODER)

_SHORTEST_S, _LONGEST_S = 0.1, 20
_TAIL_S = 0.5
_START, _END = 1, 2
_MAX_TOKENS = 448
_SPARE_TOKENS = 12
_TOKENS_PER_S = 9
_INVENTED_LOG_PROB = -1.8


def open_moonshine(model: str | None, *, may_cache: bool = True) -> "MoonshineRecogniser":
    folder, revision = hub.find_model(model or DEFAULT_MODEL, DEFAULT_MODEL, _REVISIONS, _is_whole, _download)
    if lacking := [name for name in _FILES if not (folder / name).is_file()]:
        raise LinesimError(
            f"{folder} is not a whole Moonshine model: it lacks {', '.join(lacking)}. "
            f"Name a folder that is laid out like {DEFAULT_MODEL}."
        )
    name = f"moonshine:{model}" if model else "moonshine"
    return MoonshineRecogniser(name, folder, revision, may_cache=may_cache)


def _is_whole(folder: Path) -> bool:
    return all((folder / name).is_file() for name in _FILES)


def _download(repo: str, revision: str) -> Path:
    paths = [hub.fetch(repo, name, revision) for name in _FILES]
    return paths[0].parent


class MoonshineRecogniser:
    """One Moonshine model. It is loaded by the thread that first uses it, and several may use it at once."""

    takes_vocabulary = False

    def __init__(
        self, name: str, folder: Path, revision: str | None = None, *, may_cache: bool = True
    ) -> None:
        self.name, self.revision = name, revision
        self._folder = folder
        self._loading = threading.Lock()
        self._cores = threading.Semaphore(recognition_threads())
        self._sessions: dict[str, Any] = {}
        self._encoded = EncoderCache(self._encode) if may_cache else self._encode

    def load(self) -> None:
        """Load the model now, for a process that cannot afford the pause during a call."""
        self._decode(silence(SPEECH_RATE), 1)

    def knows(self, language: str) -> bool:
        return base_language(language) == "en"

    def transcribe(
        self, audio: Audio, *, language: str = "en", vocabulary: str | None = None, effort: Effort = "usual"
    ) -> str:
        if not self.knows(language):
            raise LinesimError(f'{self.name} knows only English. For "{language}", use --stt whisper.')
        pieces = audible_pieces(audio, _LONGEST_S)
        with self._cores:
            return " ".join(filter(None, [self._transcribe_piece(piece) for piece in pieces]))

    def score(self, audio: Audio, texts: Sequence[str], language: str = "en") -> list[TextScore]:
        """Return how likely each text is for the audio, or an empty list if they cannot be scored."""
        if (samples := scorable_piece(audio)) is None or not self.knows(language):
            return []
        encodings = [self._tokenizer.encode(text, add_special_tokens=False) for text in texts]
        if any(len(each.ids) > _MAX_TOKENS for each in encodings):
            return []
        with self._cores:
            encoded = self._encoded(_prepared(samples))
            return [self._score(encoded, *each) for each in zip(texts, encodings, strict=True)]

    def _score(self, encoded: Any, text: str, encoding: Any) -> TextScore:
        logits = self._decoder.run(["logits"], self._first_inputs(encoded, [_START, *encoding.ids[:-1]]))[0]
        log_probs = _log_softmax(logits[0])
        tokens = tuple(
            TokenScore(start, end, float(log_probs[index, token]))
            for index, (token, (start, end)) in enumerate(zip(encoding.ids, encoding.offsets, strict=True))
        )
        return TextScore(text, RecogniserId(self.name, self.revision), tokens)

    def _transcribe_piece(self, samples: Samples) -> str:
        limit = _SPARE_TOKENS + round(len(samples) / SPEECH_RATE * _TOKENS_PER_S)
        if text := self._decode(_prepared(samples), limit).transcript:
            return text
        # The model often returns nothing for a few words that have silence around them.
        trimmed = trim_silence(Audio(samples, SPEECH_RATE))
        if trimmed is None or len(trimmed.samples) < _SHORTEST_S * SPEECH_RATE:
            return ""
        return self._decode(levelled_and_padded(trimmed.samples), limit).transcript

    def _decode(self, samples: Samples, limit: int) -> Decoded:
        inputs = self._first_inputs(self._encoded(samples), [_START])
        names = [each.name.replace("present", "past_key_values") for each in self._decoder.get_outputs()[1:]]
        tokens: list[int] = []
        log_prob = 0.0
        while len(tokens) < limit:
            logits, *present = self._decoder.run(None, inputs)
            log_probs = _log_softmax(logits[0, -1])
            token = int(log_probs.argmax())
            log_prob += log_probs[token]
            if token == _END:
                break
            # Only the first step returns the keys and values of the encoder's output.
            inputs |= {
                name: each
                for name, each in zip(names, present, strict=True)
                if not tokens or "decoder" in name
            }
            inputs |= {"input_ids": np.array([[token]], np.int64), "use_cache_branch": np.array([True])}
            tokens.append(token)
        if (mean_log_prob := log_prob / (len(tokens) + 1)) < _INVENTED_LOG_PROB:
            return Decoded()
        return Decoded(self._tokenizer.decode(tokens), len(tokens) >= limit, len(tokens), mean_log_prob)

    def _first_inputs(self, encoded: Any, tokens: list[int]) -> dict[str, Any]:
        empty_past = {
            each.name: np.zeros((1, each.shape[1], 0, each.shape[3]), np.float32)
            for each in self._decoder.get_inputs()
            if each.name.startswith("past_key_values")
        }
        return empty_past | {
            "input_ids": np.array([tokens], np.int64),
            "encoder_hidden_states": encoded,
            "use_cache_branch": np.array([False]),
        }

    def _encode(self, samples: Samples) -> Any:
        return self._encoder.run(None, {"input_values": samples[np.newaxis].astype(np.float32)})[0]

    @property
    def _encoder(self) -> Any:
        return self._session(_ENCODER)

    @property
    def _decoder(self) -> Any:
        return self._session(_DECODER)

    def _session(self, name: str) -> Any:
        with self._loading:
            if name not in self._sessions:
                self._sessions[name] = _load_session(self._folder / name)
            return self._sessions[name]

    @cached_property
    def _tokenizer(self) -> Any:
        return load_tokenizer(self._folder)


def _prepared(samples: Samples) -> Samples:
    return levelled_and_padded(samples, tail_s=_TAIL_S)


def _log_softmax(logits: Any) -> Any:
    shifted = logits - logits.max(axis=-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True))


def _load_session(file: Path) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 3
    # Without this, the decoder converts all its output weights to floats again for each token.
    options.add_session_config_entry("session.disable_quant_qdq", "1")
    try:
        return onnxruntime.InferenceSession(str(file), options, providers=["CPUExecutionProvider"])
    except Exception as error:  # The library's errors share no narrower base.
        raise hub.damaged_file_error(file, error) from None


RECOGNISER_ENGINE = RecogniserEngine(
    open=lambda options: open_moonshine(options.argument, may_cache=options.may_cache),
    is_local=True,
    is_paid=False,
)
