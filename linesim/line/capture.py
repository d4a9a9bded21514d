"""Works out which packets of a captured RTP stream were lost and how late the others were, for a line to replay."""

import functools
import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from linesim.audio.samples import Flags
from linesim.clock import TICK_MS
from linesim.formatting import pluralise
from linesim.userfiles.text import FileError

if TYPE_CHECKING:
    from linesim.line.pcap import Arrival, Flow

_MIN_PACKETS = 25
_MAX_SEQUENCE_NUMBERS = 5_000_000
_MAX_REPLAYED_MS = 30 * 60_000
_MAX_DELAY_MS = 2000
_AUDIO_RATES = (8000, 16_000, 24_000, 32_000, 44_100, 48_000)
_STATIC_CODECS = {0: "PCMU", 3: "GSM", 4: "G723", 8: "PCMA", 9: "G722", 18: "G729"}  # All count at 8 kHz.
_PACKET_TIMES_MS = (5, 120)
_MAX_MISORDER, _MAX_TRUSTED_GAP = 100, 50
_MAX_TIMESTAMP_SLIP_MS = 200
_SKEW_WINDOW_S, _MAX_SKEW_MS_PER_S = 5, 0.5

_Numbers = NDArray[np.int64]
_Times = NDArray[np.float64]


@dataclass(frozen=True, eq=False)
class PacketTrace:
    """Whether each packet of a stream was lost, and how much later than the quickest it came."""

    lost: Flags
    delay_ms: NDArray[np.float32]

    @functools.cached_property
    def mean_delay_ms(self) -> float:
        return float(self.delay_ms.mean())

    @functools.cached_property
    def jitter_ms(self) -> float:
        """The standard deviation of the delay, as `--jitter` gives it."""
        return float(self.delay_ms.std())

    def bursts(self) -> _Numbers:
        """Return the length of each run of lost packets."""
        edges = np.flatnonzero(np.diff(self.lost, prepend=False, append=False))
        return edges[1::2] - edges[::2]


@dataclass(frozen=True, eq=False)
class CapturedStream:
    """One audio stream of a capture. Its trace has an entry for each sequence number."""

    number: int
    flow: "Flow"
    codec: str
    packet_ms: float
    trace: PacketTrace
    reordered: int

    @property
    def duration_ms(self) -> float:
        return len(self.trace.lost) * self.packet_ms

    def describe(self) -> str:
        lost = self.trace.lost
        losses = f"{lost.sum():,} of {pluralise(len(lost), 'packet')} lost ({lost.mean():.1%})"
        return f"{losses} and {self.trace.jitter_ms:.1f} ms of jitter in {self.duration_ms / 1000:,.0f} s"

    def in_ticks(self, start_ms: float) -> PacketTrace:
        """Return the trace for our own packets. Each fares as the captured one in which its middle falls."""
        ticks = np.arange(max(int(self.duration_ms // TICK_MS), 1))
        ticks = np.roll(ticks, -int(start_ms // TICK_MS))[: _MAX_REPLAYED_MS // TICK_MS]
        packets = ((ticks + 0.5) * TICK_MS // self.packet_ms).astype(int)
        return PacketTrace(self.trace.lost[packets], self.trace.delay_ms[packets])


def read_streams(path: Path) -> list[CapturedStream]:
    """Return the capture's audio streams, in the order of their first packets. Raise `FileError` if it has none."""
    try:
        return _read_streams(path, path.stat().st_mtime_ns)
    except OSError as error:
        raise FileError(path, None, f"cannot be read ({error.strerror}).") from None


def worst_stream(streams: Sequence[CapturedStream]) -> CapturedStream:
    return max(streams, key=lambda each: (each.trace.lost.mean(), each.trace.jitter_ms))


def choose_stream(path: Path, number: int | None, start_ms: float) -> CapturedStream:
    """Return the stream of that number, or else the worst. Raise `FileError` if it is missing or ends too soon."""
    streams = read_streams(path)
    if number is not None and number > len(streams):
        cause = f"has {pluralise(len(streams), 'audio stream')}, and so no stream {number}."
        raise FileError(path, None, f"{cause} `linesim line FILE` lists them.")
    stream = worst_stream(streams) if number is None else streams[number - 1]
    if start_ms >= stream.duration_ms:
        cause = f"stream {stream.number} lasts {stream.duration_ms / 1000:g} s. Start it earlier than that."
        raise FileError(path, None, cause)
    return stream


@functools.lru_cache(maxsize=8)
def _read_streams(path: Path, modified_ns: int) -> list[CapturedStream]:
    from linesim.line.pcap import read_flows  # dpkt is slow to import, and few lines have a capture.

    streams: list[CapturedStream] = []
    for flow, arrivals in read_flows(path).items():
        if len(arrivals) >= _MIN_PACKETS and (stream := _analyse(len(streams) + 1, flow, arrivals)):
            streams.append(stream)
            if sum(len(each.trace.lost) for each in streams) > _MAX_SEQUENCE_NUMBERS:
                raise FileError(path, None, "holds too many packets. Export only the call's packets.")
    if not streams:
        raise FileError(
            path,
            None,
            f"has no audio stream of at least {_MIN_PACKETS} RTP packets over UDP. Capture the call's media "
            "as well as its signalling, on one interface.",
        )
    return streams


def _analyse(number: int, flow: "Flow", arrivals: Sequence["Arrival"]) -> CapturedStream | None:
    """Return None for a flow that is not audio, such as video, or other traffic that only looks like RTP."""
    times_s, sequences, timestamps, payload_types = map(np.array, zip(*arrivals, strict=True))
    payload_type = int(np.bincount(payload_types).argmax())
    is_audio = payload_types == payload_type  # Key presses and comfort noise have times of their own.
    clock = np.cumsum(_steps(timestamps, 32))
    rate = 8000 if payload_type in _STATIC_CODECS else _clock_rate(times_s[is_audio], clock[is_audio])
    steps = _steps(sequences, 16)
    in_a_row = (steps == 1) & is_audio & np.roll(is_audio, 1)
    if rate is None or not in_a_row.any():
        return None
    sizes, counts = np.unique(_steps(timestamps, 32)[in_a_row], return_counts=True)
    packet_ms = float(sizes[counts.argmax()] * 1000 / rate)
    if not _PACKET_TIMES_MS[0] <= packet_ms <= _PACKET_TIMES_MS[1]:
        return None
    positions = _positions(steps, times_s, packet_ms)
    if positions.max() > _MAX_SEQUENCE_NUMBERS:
        return None
    arrived, firsts = np.unique(positions, return_index=True)  # A duplicate counts at its first arrival.
    lost = np.ones(arrived[-1] + 1, np.bool_)
    lost[arrived] = False
    timed = firsts[is_audio[firsts]]
    if len(timed) < _MIN_PACKETS:
        return None
    delays_ms = _delays_ms(positions[timed], times_s[timed], clock[timed] * 1000 / rate, packet_ms)
    delay_ms = np.interp(np.arange(len(lost)), positions[timed], delays_ms).astype(np.float32)
    in_order = positions[np.sort(firsts)]
    reordered = int((in_order < np.maximum.accumulate(in_order)).sum())
    codec = _STATIC_CODECS.get(payload_type, f"payload type {payload_type} at {rate / 1000:g} kHz")
    return CapturedStream(number, flow, codec, packet_ms, PacketTrace(lost, delay_ms), reordered)


def _steps(values: _Numbers, bits: int) -> _Numbers:
    """Return each value's signed difference from the one before, for a counter that wraps around."""
    half = 1 << bits - 1
    steps: _Numbers = (np.diff(values, prepend=values[0]) + half) % (2 * half) - half
    return steps


def _clock_rate(times_s: _Times, clock: _Numbers) -> int | None:
    """Return the audio rate at which the timestamps advance. A dynamic payload type does not tell it."""
    apart = min(len(times_s) // 2, 100)
    elapsed_s = times_s[apart:] - times_s[: len(times_s) - apart]
    if not (is_timed := elapsed_s > 0).any():
        return None
    measured = np.median((clock[apart:] - clock[: len(clock) - apart])[is_timed] / elapsed_s[is_timed])
    nearest = min(_AUDIO_RATES, key=lambda rate: abs(rate - measured))
    return nearest if abs(measured / nearest - 1) < 0.2 else None


def _positions(steps: _Numbers, times_s: _Times, packet_ms: float) -> _Numbers:
    """Number the packets from 0. A leap with no time for its packets is a sender that renumbered, and no loss."""
    had_time = np.diff(times_s, prepend=times_s[0]) * 1000 >= steps * packet_ms / 2
    is_renumbered = (steps < -_MAX_MISORDER) | ((steps > _MAX_TRUSTED_GAP) & ~had_time)
    positions: _Numbers = np.cumsum(np.where(is_renumbered, 1, steps))
    return positions - int(positions.min())


def _delays_ms(positions: _Numbers, times_s: _Times, sent_ms: _Times, packet_ms: float) -> _Times:
    """Return each packet's delay beyond the quickest's, without the leaps and the drift of the sender's clock."""
    changes_ms = np.diff(times_s * 1000 - sent_ms, prepend=times_s[0] * 1000 - sent_ms[0])
    leaps_ms = np.diff(sent_ms, prepend=sent_ms[0]) - np.diff(positions, prepend=positions[0]) * packet_ms
    changes_ms[(np.abs(leaps_ms) > 1) & (np.abs(changes_ms) > _MAX_TIMESTAMP_SLIP_MS)] = 0
    delays_ms, elapsed_s = np.cumsum(changes_ms), times_s - times_s[0]
    delays_ms -= _skew_ms_per_s(elapsed_s, delays_ms) * elapsed_s
    return np.minimum(delays_ms - float(delays_ms.min()), _MAX_DELAY_MS)


def _skew_ms_per_s(elapsed_s: _Times, delays_ms: _Times) -> float:
    """Return how fast the two clocks drift apart: the median slope between the quickest packets of each window."""
    windows = np.split(np.arange(len(elapsed_s)), np.flatnonzero(np.diff(elapsed_s // _SKEW_WINDOW_S)) + 1)
    quickest = [window[delays_ms[window].argmin()] for window in windows]
    slopes = [
        (delays_ms[later] - delays_ms[earlier]) / (elapsed_s[later] - elapsed_s[earlier])
        for earlier, later in itertools.pairwise(quickest)
    ]
    return (
        float(np.clip(np.median(slopes), -_MAX_SKEW_MS_PER_S, _MAX_SKEW_MS_PER_S)) if len(slopes) > 2 else 0.0
    )
