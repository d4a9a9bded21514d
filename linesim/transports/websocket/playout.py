"""A carrier's playout queue. Audio plays in the order that it arrived, and only what plays is recorded."""

import asyncio
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate, compress, pairwise

import av  # noqa: F401  (The resampler would otherwise load it in the middle of a call.)
import numpy as np

from linesim.audio.samples import LowLatencyResampler, Samples
from linesim.audio.track import MAX_AHEAD_S, Track
from linesim.clock import now
from linesim.line.codecs import PCMA, PCMU, Codec
from linesim.transports.read_delay import ReadDelayTracker
from linesim.transports.websocket.signals import InvalidMessage

MAX_MARKS = 10_000
MAX_MARK_LENGTH = 1000

_QUIET_POWER = 10 ** (-50 / 10)
_QUIET_PEAK = 0.02
_PAUSE_S = 0.2
_JITTER_S = 0.04  # Audio this late is still joined to what came before, unless it begins a sound.
_SENDER_JITTER_S = 0.008  # No sender keeps better time, so a backlog this short is dropped in a pause.
_MAX_ADDED, _MAX_ADDED_BYTES = 100, 4000  # These bound the time that one flush takes.


class PlayoutQueue:
    """Writes received audio to a track at the time when it would play, and reports each mark that is reached."""

    def __init__(
        self,
        track: Track,
        codec: Codec,
        on_played: Callable[[str], None] = lambda name: None,
        *,
        kernel_timestamps: bool = False,
    ) -> None:
        """With `kernel_timestamps`, the owner knows when audio arrived, and calls `add` instead of `play`."""
        self._track, self.on_played = track, on_played
        self._added: list[tuple[bytes, float, float]] = []
        self.use_codec(codec)
        self._sound_end = -track.rate
        self._to_recover = 0
        self._marks: deque[tuple[int, str]] = deque()
        self._timer: asyncio.TimerHandle | None = None
        self._read_delay = ReadDelayTracker()
        if not kernel_timestamps:
            self._read_delay.expect(now())

    def use_codec(self, codec: Codec) -> None:
        """Decode the audio that is queued from now on with this codec."""
        self.flush()
        self.codec, self._decoder = codec, codec.decoder()
        self._sample_bytes = 2 if codec.name == "pcm" else 1
        self._half_sample = b""
        self._resample = LowLatencyResampler(codec.rate, self._track.rate)

    def play(self, payload: bytes, held_up_s: float = 0.0) -> None:
        """Queue audio. `held_up_s` is how long it may have waited through no fault of its sender.

        A queue that has run empty stays late for as long as it is fed, so that much time is recovered in a pause.
        """
        if payload:
            self.add(payload, now() - self._read_delay.waited_s(), held_up_s)
            self.flush()
            self._read_delay.expect(self._track.moment(self._track.end))

    def add(self, payload: bytes, arrived: float, held_up_s: float) -> None:
        """Queue audio as `play` would have at the moment `arrived`. It is on the track by the next `flush`."""
        self._added.append((payload, arrived, held_up_s))
        if len(self._added) >= _MAX_ADDED or len(payload) > _MAX_ADDED_BYTES:
            self.flush()

    def add_all(self, chunks: Iterable[tuple[bytes, float, float]]) -> None:
        """Add many payloads, each with its arrival and its hold-up, and flush."""
        self._added += chunks
        self.flush()

    def flush(self) -> None:
        """Decode and place the audio that was added. That is much faster for many payloads together."""
        if not self._added:
            return
        payloads, arrivals, held_up_s = zip(*self._added, strict=True)
        self._added.clear()
        samples, lengths = self._decode_all(payloads)
        if not all(lengths):
            arrivals, held_up_s = tuple(compress(arrivals, lengths)), tuple(compress(held_up_s, lengths))
            lengths = list(filter(None, lengths))
        if lengths:
            self._place(samples, zip(lengths, _are_loud(samples, lengths), arrivals, held_up_s, strict=True))

    @property
    def sound_ends_at(self) -> float:
        """The moment at which the last sound in the queue ends, or ended."""
        self.flush()
        return self._track.moment(self._sound_end)

    def mark(self, name: str) -> None:
        """Call `on_played` with the name once everything that is queued now has played."""
        if len(self._marks) >= MAX_MARKS or len(name) > MAX_MARK_LENGTH:
            raise InvalidMessage(
                f"a mark beyond the limits of {MAX_MARKS:,} waiting, of {MAX_MARK_LENGTH:,} characters"
            )
        self.flush()
        self._marks.append((self._track.end, name))
        if self._timer is None:
            self._return_marks(self._track.position(now()))

    def clear(self, *, returns_marks: bool = True) -> int:
        """Drop the audio that has not played, and return its length in milliseconds.

        Its marks are returned at once, or else dropped too.
        """
        self.flush()
        end, played = self._track.end, self._track.position(now())
        if not returns_marks:
            self._marks = deque(mark for mark in self._marks if mark[0] <= played)
        self._track.clear(played)
        self._resample = LowLatencyResampler(self.codec.rate, self._track.rate)
        self._half_sample, self._to_recover, self._sound_end = b"", 0, -self._track.rate
        self._return_marks(end)
        return max(end - played, 0) * 1000 // self._track.rate

    def _place(self, samples: Samples, chunks: Iterable[tuple[int, bool, float, float]]) -> None:
        """Place each chunk by its length, loudness, arrival and hold-up. Adjoining chunks are written together."""
        track = self._track
        rate, origin, taken, end = track.rate, track.origin, track.taken, track.end
        pause, jitter, sender_jitter = _PAUSE_S * rate, _JITTER_S * rate, _SENDER_JITTER_S * rate
        limit, run_position, run_start, start = taken + MAX_AHEAD_S * rate, end, 0, 0
        for length, loud, arrived, held_up_s in chunks:
            late = max(round((arrived - origin) * rate), taken) - end
            in_pause, position, skipped = end - self._sound_end >= pause, end, 0
            if late > (0 if loud and in_pause else jitter) or end < taken or not end:
                position += max(late, 0)
                self._to_recover = min(self._to_recover + max(late, 0), round(held_up_s * rate))
            elif self._to_recover and in_pause and not loud:
                skipped = max(0, min(self._to_recover, length, -late))
                self._to_recover -= skipped
            elif in_pause and not loud and 0 < -late <= sender_jitter:
                skipped = min(-late, length)
            if skipped or position != end:
                if run_start < start:
                    track.write(run_position, samples[run_start:start])
                run_position, run_start = position, start + skipped
            start, end = start + length, position + length - skipped
            if end > limit:
                end = limit
            if loud:
                self._sound_end = end
        track.write(run_position, samples[run_start:])

    def _decode_all(self, payloads: Sequence[bytes]) -> tuple[Samples, list[int]]:
        """Return the samples, and how many of them each payload gave."""
        is_stateless = self.codec is PCMU or self.codec is PCMA or self.codec.name == "pcm"
        if is_stateless and self.codec.rate == self._track.rate:
            sizes = accumulate(map(len, payloads), initial=len(self._half_sample))
            lengths = [b - a for a, b in pairwise(size // self._sample_bytes for size in sizes)]
            return self._decode(b"".join(payloads)), lengths
        parts = [self._decode(payload) for payload in payloads]
        return np.concatenate(parts), [len(part) for part in parts]

    def _decode(self, payload: bytes) -> Samples:
        data = self._half_sample + payload
        whole = len(data) - len(data) % self._sample_bytes
        self._half_sample = data[whole:]
        return self._resample(self._decoder.decode(data[:whole]))

    def _return_marks(self, played: int) -> None:
        if self._timer is not None:
            self._timer.cancel()
            self._timer = None
        while self._marks and self._marks[0][0] <= played:
            self.on_played(self._marks.popleft()[1])
        if self._marks:
            due = self._marks[0][0]
            self._timer = asyncio.get_running_loop().call_at(self._track.moment(due), self._return_marks, due)


def _are_loud(samples: Samples, lengths: list[int]) -> list[bool]:
    """Return whether each of the consecutive chunks with these lengths holds a sound."""
    squares, starts = samples * samples, np.array([0, *accumulate(lengths[:-1])])
    energies, peaks = np.add.reduceat(squares, starts).tolist(), np.maximum.reduceat(squares, starts).tolist()
    return [
        energy > _QUIET_POWER * length or peak > _QUIET_PEAK**2
        for energy, peak, length in zip(energies, peaks, lengths, strict=True)
    ]
