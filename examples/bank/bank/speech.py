"""The bank's voice, which is Piper, and its recogniser, which is Moonshine. Audio is 16-bit, at 8 kHz."""

import hashlib
import os
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import soxr
from huggingface_hub import hf_hub_download, try_to_load_from_cache
from numpy.typing import NDArray
from tokenizers import Tokenizer

RATE = 8000
Samples = NDArray[np.int16]

_CACHE = Path.home() / ".cache/bank-example"
_VOICES = ("rhasspy/piper-voices", "main")
_VOICE = "en/en_US/kristin/medium/en_US-kristin-medium.onnx"
_SENTENCE_PAUSE_S = 0.15

_MOONSHINE = ("onnx-community/moonshine-base-ONNX", "b1e9b6aae3c3c7298f10c3798393fdf38e8fbbad")
_MOONSHINE_RATE = 16_000
_START_TOKEN, _END_TOKEN = 1, 2
_TOKENS_PER_S = 10


def _download(repository: str, revision: str, name: str) -> str:
    cached = try_to_load_from_cache(repository, name, revision=revision)
    return cached if isinstance(cached, str) else hf_hub_download(repository, name, revision=revision)


@cache
def _voice() -> Any:
    from piper import PiperVoice

    return PiperVoice.load(_download(*_VOICES, _VOICE), _download(*_VOICES, f"{_VOICE}.json"))


@cache
def synthesise(text: str) -> Samples:
    path = _CACHE / f"{hashlib.sha256(f'{_VOICE} {text}'.encode()).hexdigest()[:16]}.raw"
    if not path.exists():
        from piper import SynthesisConfig

        delivery = SynthesisConfig(volume=0.5, noise_scale=0.4, noise_w_scale=0.4)
        sentences = [
            soxr.resample(chunk.audio_int16_array, chunk.sample_rate, RATE)
            for chunk in _voice().synthesize(text, delivery)
        ]
        _CACHE.mkdir(parents=True, exist_ok=True)
        unfinished = path.with_suffix(f".{os.getpid()}")
        np.concatenate([np.pad(each, (0, round(_SENTENCE_PAUSE_S * RATE))) for each in sentences]).tofile(
            unfinished
        )
        unfinished.replace(path)
    return np.fromfile(path, np.int16)


class Recogniser:
    """Transcribes English with Moonshine, on one thread."""

    def __init__(self) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 3
        self._encoder, self._decoder = (
            onnxruntime.InferenceSession(_download(*_MOONSHINE, f"onnx/{name}_quantized.onnx"), options)
            for name in ("encoder_model", "decoder_model_merged")
        )
        self._tokenizer = Tokenizer.from_file(_download(*_MOONSHINE, "tokenizer.json"))
        self._empty_past = {
            each.name: np.zeros((1, each.shape[1], 0, each.shape[3]), np.float32)
            for each in self._decoder.get_inputs()
            if each.name.startswith("past_key_values")
        }

    def transcribe(self, samples: Samples) -> str:
        audio = soxr.resample(samples.astype(np.float32), RATE, _MOONSHINE_RATE)
        [encoded] = self._encoder.run(None, {"input_values": audio[None] / (2 * np.abs(audio).max())})
        tokens, past = [_START_TOKEN], dict(self._empty_past)
        while tokens[-1] != _END_TOKEN and len(tokens) < _TOKENS_PER_S * (1 + len(samples) / RATE):
            is_first = len(tokens) == 1
            step = {"input_ids": [tokens[-1:]], "use_cache_branch": [not is_first]}
            logits, *present = self._decoder.run(None, step | past | {"encoder_hidden_states": encoded})
            for name, values in zip(self._empty_past, present, strict=True):
                if is_first or ".decoder." in name:  # The model gives the encoder's part only once.
                    past[name] = values
            tokens.append(int(logits[0, -1].argmax()))
        return str(self._tokenizer.decode(tokens)).strip()
