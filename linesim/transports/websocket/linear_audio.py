"""Reads 16-bit PCM whose rate and channels the agent states in each message."""

import io
import wave
from typing import Any

import numpy as np

from linesim.config.agent import parse_pcm_rate
from linesim.line.codecs import Codec, linear_pcm
from linesim.transports.websocket.signals import AudioChunk, InvalidMessage


def codec_at(rate: Any) -> Codec:
    try:
        return linear_pcm(parse_pcm_rate(rate if isinstance(rate, int | str) else None))
    except ValueError:
        raise InvalidMessage("audio whose sample rate is not a multiple of 50 from 8000 to 48000") from None


def to_mono(samples: bytes, channels: int) -> AudioChunk:
    if channels == 1:
        return AudioChunk(samples)
    if channels != 2 or len(samples) % 4:
        raise InvalidMessage("audio that is not whole samples in one or two channels")
    pairs = np.frombuffer(samples, "<i2").astype(np.int32)
    return AudioChunk(((pairs[::2] + pairs[1::2]) // 2).astype("<i2").tobytes())


def read_wav(data: bytes) -> tuple[Codec, AudioChunk]:
    try:
        with wave.open(io.BytesIO(data)) as file:
            if file.getsampwidth() == 2:
                return codec_at(file.getframerate()), to_mono(file.readframes(len(data)), file.getnchannels())
    except (wave.Error, EOFError, RuntimeError):
        pass
    raise InvalidMessage("audio that is not a WAV file of 16-bit PCM")
