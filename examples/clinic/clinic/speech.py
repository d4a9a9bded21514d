"""The agent's voice detector, recogniser and voice. All calls share one copy of each model."""

import asyncio
import copy
import os
import re
from collections.abc import AsyncGenerator
from concurrent.futures import ThreadPoolExecutor
from functools import cache, lru_cache
from typing import Any

import numpy as np
import onnxruntime
import soxr
from faster_whisper import WhisperModel
from huggingface_hub import hf_hub_download, try_to_load_from_cache
from pipecat.audio.vad.silero import SileroOnnxModel, SileroVADAnalyzer
from pipecat.audio.vad.vad_analyzer import VADAnalyzer, VADParams, VADState
from pipecat.frames.frames import Frame, TranscriptionFrame, TTSAudioRawFrame
from pipecat.services.settings import STTSettings, TTSSettings
from pipecat.services.stt_service import SegmentedSTTService
from pipecat.services.tts_service import TTSService
from pipecat.utils.time import time_now_iso8601
from piper import PiperVoice, SynthesisConfig

from clinic.backend import MEDICINES
from clinic.whisper_model import converted_model

RATE = 16_000

_RECOGNISER = "openai/whisper-base.en"
# Whisper prefers the spellings in its prompt, as a hosted recogniser does with a list of key terms.
_FIRST_NAMES = (
    *("James", "Robert", "John", "Michael", "David", "William", "Richard", "Joseph", "Thomas", "Daniel"),
    *("Matthew", "Paul", "Mary", "Patricia", "Jennifer", "Linda", "Elizabeth", "Susan", "Sarah", "Emma"),
    *("Anna", "Maria", "Olivia", "Sophia"),
)
_TERMS = ("Clinic", "opening hours", "appointment", "patient ID", "date of birth", "chest pain", "refill")
_VOCABULARY = (
    f"{', '.join(_FIRST_NAMES)}. {', '.join((*_TERMS, *MEDICINES))}. "
    "What is your email address? It's emma.jones@mail.com, or maria.clark@mail.org."
)
# Whisper may take the dot after the first name in an email address for a full stop.
_SPLIT_ADDRESS = re.compile(rf"\b({'|'.join(_FIRST_NAMES)})\. (?=\w+(@|,? at )\w+\.\w)")
_SHORT_WINDOW_S, _FULL_WINDOW_S = 10, 30
_SHORT_WINDOW_FRAMES = 100 * _SHORT_WINDOW_S
_DOUBTFUL_LOG_PROBABILITY = -0.5
_REPETITION = re.compile(r"\b([a-z][a-z' ]{0,60}?)\W+\1\b", re.IGNORECASE)
_SAME_START = 20
_TOKENS_PER_S = 9

_VOICES = "rhasspy/piper-voices"
_VOICE = "en/en_US/kristin/medium/en_US-kristin-medium.onnx"
_DELIVERY = SynthesisConfig(volume=0.5, noise_scale=0.4, noise_w_scale=0.4)  # Less variation is clearer.
_SENTENCE_PAUSE_S = 0.2

# The models rank a little below the event loop, which has to send each packet on time.
_model_threads = ThreadPoolExecutor(3, initializer=os.nice, initargs=(3,))


class _ShortWindowWhisper(WhisperModel):
    """Encodes 10 s of audio in place of 30 when the rest is padding, which takes a quarter of the time."""

    def encode(self, features: Any) -> Any:
        is_short = not features[..., _SHORT_WINDOW_FRAMES:].any()
        return super().encode(features[..., :_SHORT_WINDOW_FRAMES] if is_short else features)


@cache
def _voice_detector() -> SileroOnnxModel:
    return SileroVADAnalyzer()._model


@cache
def _recogniser() -> WhisperModel:
    folder = str(converted_model(_RECOGNISER))
    return _ShortWindowWhisper(folder, device="cpu", compute_type="int8", cpu_threads=1, num_workers=2)


@cache
def _voice() -> PiperVoice:
    config, model = (
        try_to_load_from_cache(_VOICES, name) or hf_hub_download(_VOICES, name)
        for name in (f"{_VOICE}.json", _VOICE)
    )
    voice = PiperVoice.load(model, config)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # Piper's own session takes every core, which delays the audio of calls.
    voice.session = onnxruntime.InferenceSession(model, options)
    return voice


def load_models(greeting: str) -> None:
    """Load the models, so that the first caller does not wait for them."""
    _voice_detector()
    _model_threads.submit(lambda: transcribe(synthesise(greeting))).result()


def transcribe(audio: bytes) -> str:
    samples = np.frombuffer(audio, np.int16).astype(np.float32) / 32768
    text, log_probability = _decode(samples, _SHORT_WINDOW_S)
    # With the short window, Whisper sometimes begins the utterance again, repeats a word or stops early.
    if (again := text.find(text[:_SAME_START], _SAME_START)) > 0:
        text = text[:again].strip()
    if log_probability < _DOUBTFUL_LOG_PROBABILITY or _REPETITION.search(text):
        text, _ = _decode(samples, _FULL_WINDOW_S)
    return _SPLIT_ADDRESS.sub(r"\1.", text)


def _decode(samples: Any, window_s: int) -> tuple[str, float]:
    """Return the text, and the mean log probability of its tokens."""
    segments, _ = _recogniser().transcribe(
        np.pad(samples, (0, max(0, window_s * RATE - len(samples)))),
        language="en",
        beam_size=1 if window_s == _SHORT_WINDOW_S else 3,
        temperature=0,
        without_timestamps=True,
        initial_prompt=_VOCABULARY,
        max_new_tokens=min(len(samples), _FULL_WINDOW_S * RATE) * _TOKENS_PER_S // RATE + 1,
    )
    parts = list(segments)
    return "".join(part.text for part in parts).strip(), min((part.avg_logprob for part in parts), default=0)


@lru_cache(maxsize=500)
def synthesise(sentence: str) -> bytes:
    chunks = _voice().synthesize(sentence, _DELIVERY)
    samples = np.concatenate([chunk.audio_int16_array for chunk in chunks])
    resampled = soxr.resample(samples, _voice().config.sample_rate, RATE)
    return np.pad(resampled, (0, round(_SENTENCE_PAUSE_S * RATE))).tobytes()


class InlineVADAnalyzer(SileroVADAnalyzer):
    """Runs Silero on the event loop. On a busy machine, waiting for a thread takes longer than a frame lasts."""

    def __init__(self, params: VADParams) -> None:
        """Share one model's weights, since loading them stops the audio of every call for 50 ms."""
        VADAnalyzer.__init__(self, params=params)
        self._model = copy.copy(_voice_detector())
        self._windows_since_reset = self._low_confidence_windows = 0

    async def analyze_audio(self, buffer: bytes) -> VADState:
        return self._run_analyzer(buffer)


class LocalSTTService(SegmentedSTTService):
    """Transcribes each utterance with Whisper, once the caller has stopped speaking."""

    wants_wav_segments = False

    def __init__(self) -> None:
        super().__init__(
            settings=STTSettings(model=_RECOGNISER, language="en"),
            trailing_silence_secs=0,
            ttfs_p99_latency=3,
        )

    async def run_stt(self, audio: bytes) -> AsyncGenerator[Frame, None]:
        if text := await asyncio.get_running_loop().run_in_executor(_model_threads, transcribe, audio):
            yield TranscriptionFrame(text, "caller", time_now_iso8601())


class LocalTTSService(TTSService):
    """Speaks each sentence with Piper."""

    def __init__(self) -> None:
        settings = TTSSettings(model=None, voice=_VOICE, language="en")
        super().__init__(
            settings=settings, push_start_frame=True, push_stop_frames=True, stop_frame_timeout_s=10
        )

    async def run_tts(self, text: str, context_id: str) -> AsyncGenerator[Frame, None]:
        audio = await asyncio.get_running_loop().run_in_executor(_model_threads, synthesise, text.strip())
        yield TTSAudioRawFrame(audio, RATE, 1, context_id=context_id)
