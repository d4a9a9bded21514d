"""Copies a recording into a run as the stereo WAV that every call has, and finds the speech on each channel."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from linesim.audio.detector import Span, SpeechDetector
from linesim.audio.files import StereoWriter, channel_blocks, channel_count, decode_blocks, read_channel
from linesim.audio.samples import SPEECH_RATE, LowLatencyResampler, Samples
from linesim.errors import LinesimError
from linesim.record.store import writing

MAX_RECORDING_S = 2 * 3600

_NARROWBAND_RATE = 8000
_SAME_SOUND = 0.95  # Channels that correlate this well carry one mix.
_FRAME_MS, _MAX_ECHO_DELAY_MS, _MAX_COMPARED_MS = 10, 600, 20_000
_ECHO_LIKENESS, _ECHO_GAIN = 0.85, 0.5
_AROUND_MS = 200


@dataclass(frozen=True)
class CopiedRecording:
    """What was learnt of a recording while it was copied."""

    duration_ms: int
    is_stereo: bool


def copy_recording(source: Path, target: Path, check_stop: Callable[[], None]) -> CopiedRecording:
    """Write the recording at a call's own rate. A mono one goes on both channels.

    `check_stop` is called between blocks, and raises to end the work.
    """
    if (channels := channel_count(source)) > 2:
        raise LinesimError(
            f"{source} has {channels} channels. Save the caller's and the agent's as a stereo file."
        )
    sides = [decode_blocks(source, each) for each in ((0, 1) if channels == 2 else (None,))]
    products, length, rate = np.zeros((2, 2)), 0, 0
    with contextlib.ExitStack() as stack:
        for blocks in zip(*sides, strict=True):
            check_stop()
            if not rate:
                rate = _NARROWBAND_RATE if blocks[0].rate <= _NARROWBAND_RATE else SPEECH_RATE
                resamplers = [LowLatencyResampler(block.rate, rate) for block in blocks]
                with writing(target):
                    writer = stack.enter_context(contextlib.closing(StereoWriter(target, rate)))
            parts = [resample(block.samples) for resample, block in zip(resamplers, blocks, strict=True)]
            both = np.stack([parts[0], parts[-1]])
            if (length := length + both.shape[1]) > MAX_RECORDING_S * rate:
                raise LinesimError(
                    f"{source} is longer than {MAX_RECORDING_S // 3600} hours. Split it into calls."
                )
            products += np.einsum("in,jn->ij", both, both, dtype=np.float64)
            with writing(target):
                writer.write(*both)
    is_one_mix = abs(products[0, 1]) > _SAME_SOUND * np.sqrt(products[0, 0] * products[1, 1])
    return CopiedRecording(length * 1000 // rate, channels == 2 and not is_one_mix)


def swap_channels(recording: Path) -> None:
    swapped = recording.with_name(f".{recording.name}")
    with writing(recording), contextlib.ExitStack() as stack:
        writer = None
        for left, right in zip(channel_blocks(recording, 0), channel_blocks(recording, 1), strict=True):
            writer = writer or stack.enter_context(contextlib.closing(StereoWriter(swapped, left.rate)))
            writer.write(right.samples, left.samples)
        swapped.replace(recording)


def detect_channel(recording: Path, channel: int, check_stop: Callable[[], None]) -> SpeechDetector:
    """Return the detector that has heard the whole of one channel."""
    detector = None
    for block in channel_blocks(recording, channel):
        check_stop()
        detector = detector or SpeechDetector(block.rate)
        detector.feed(block.samples)
    detector = detector or SpeechDetector(SPEECH_RATE)
    detector.finish()
    return detector


def without_echoes(
    recording: Path, channel: int, own: Sequence[Span], other: Sequence[Span]
) -> Iterator[Span]:
    """Yield the channel's spans, but not those that are only a weaker, delayed copy of the other channel."""
    for span in own:
        overlaps = any(
            each.start_ms - _AROUND_MS <= span.start_ms <= each.end_ms + _MAX_ECHO_DELAY_MS for each in other
        )
        if not (overlaps and _is_echo(recording, channel, span)):
            yield span


def _is_echo(recording: Path, channel: int, span: Span) -> bool:
    start_ms = max(span.start_ms - _AROUND_MS, 0)
    end_ms = min(span.end_ms + _AROUND_MS, start_ms + _MAX_COMPARED_MS)
    heard = _envelope(recording, channel, start_ms, end_ms)
    sent = _envelope(recording, 1 - channel, max(start_ms - _MAX_ECHO_DELAY_MS, 0), end_ms)
    for first in range(len(sent) - len(heard) + 1):
        earlier = sent[first : first + len(heard)]
        is_weaker = heard.std() > 0 and heard.std() < _ECHO_GAIN * earlier.std()
        if is_weaker and np.corrcoef(heard, earlier)[0, 1] >= _ECHO_LIKENESS:
            return True
    return False


def _envelope(recording: Path, channel: int, start_ms: int, end_ms: int) -> Samples:
    audio = read_channel(recording, channel, start_ms, end_ms)
    size = audio.rate * _FRAME_MS // 1000
    frames = audio.samples[: len(audio.samples) // size * size].reshape(-1, size)
    levels: Samples = np.sqrt(np.square(frames).mean(axis=1))
    return levels
