"""A carrier's playout queue. Audio plays in the order that it arrived, and only what plays is recorded."""

import asyncio
from collections import deque
from collections.abc import Callable

import av  # noqa: F401  (The resampler would otherwise load it in the middle of a call.)
import numpy as np

from linesim.audio.samples import LowLatencyResampler, Samples
from linesim.audio.track import Track
from linesim.clock import now
from linesim.line.codecs import Codec
from linesim.transports.read_delay import ReadDelayTracker
from linesim.transports.websocket.signals import InvalidMessage

MAX_MARKS = 10_000
MAX_MARK_LENGTH = 1000

_QUIET_POWER = 10 ** (-50 / 10)
_QUIET_PEAK = 0.02
_PAUSE_S = 0.2
_JITTER_S = 0.04  # Audio this late is still joined to what came before, unless it begins a sound.
_SENDER_JITTER_S = 0.008  # No sender keeps better time, so a backlog this short is dropped in a pause.


class PlayoutQueue:
    """Writes received audio to a track at the time when it would play, and reports each mark that is reached."""

    def __init__(
        self, track: Track, codec: Codec, on_played: Callable[[str], None] = lambda name: None
    ) -> None:
        self._track, self._on_played = track, on_played
        self.use_codec(codec)
        self._sound_end = -track.rate
        self._to_recover = 0
        self._marks: deque[tuple[int, str]] = deque()
        self._timer: asyncio.TimerHandle | None = None
        self._read_delay = ReadDelayTracker()
        self._read_delay.expect(now())

    def use_codec(self, codec: Codec) -> None:
        """Decode the audio that is queued from now on with this codec."""
        self.codec, self._decoder = codec, codec.decoder()
        self._sample_bytes = 2 if codec.name == "pcm" else 1
        self._half_sample = b""
        self._resample = LowLatencyResampler(codec.rate, self._track.rate)

    def play(self, payload: bytes, held_up_s: float = 0.0) -> None:
        """Queue audio. `held_up_s` is how long it may have waited through no fault of its sender.

        A queue that has run empty stays late for as long as it is fed, so that much time is recovered in a pause.
        """
        samples = self._decode(payload)
        if not len(samples):
            return
        track, arrival = self._track, self._track.position(now() - self._read_delay.waited_s())
        loud = float(samples @ samples) > _QUIET_POWER * len(samples) or np.abs(samples).max() > _QUIET_PEAK
        in_pause = track.end - self._sound_end >= _PAUSE_S * track.rate
        position, late = track.end, arrival - track.end
        tolerance = 0 if loud and in_pause else _JITTER_S * track.rate
        if late > tolerance or position < track.taken or not position:
            position = max(position, arrival)
            self._to_recover = min(self._to_recover + max(late, 0), round(held_up_s * track.rate))
        elif self._to_recover and in_pause and not loud:
            skipped = max(0, min(self._to_recover, len(samples), -late))
            samples, self._to_recover = samples[skipped:], self._to_recover - skipped
        elif in_pause and not loud and 0 < -late <= _SENDER_JITTER_S * track.rate:
            samples = samples[-late:]
        track.write(position, samples)
        self._read_delay.expect(track.moment(track.end))
        if loud:
            self._sound_end = track.end

    @property
    def sound_ends_at(self) -> float:
        """The moment at which the last sound in the queue ends, or ended."""
        return self._track.moment(self._sound_end)

    def mark(self, name: str) -> None:
        """Call `on_played` with the name once everything that is queued now has played."""
        if len(self._marks) >= MAX_MARKS or len(name) > MAX_MARK_LENGTH:
            raise InvalidMessage(
                f"a mark beyond the limits of {MAX_MARKS:,} waiting, of {MAX_MARK_LENGTH:,} characters"
            )
        self._marks.append((self._track.end, name))
        if self._timer is None:
            self._return_marks(self._track.position(now()))

    def clear(self, *, returns_marks: bool = True) -> int:
        """Drop the audio that has not played, and return its length in milliseconds.

        Its marks are returned at once, or else dropped too.
        """
        end, played = self._track.end, self._track.position(now())
        if not returns_marks:
            self._marks = deque(mark for mark in self._marks if mark[0] <= played)
        self._track.clear(played)
        self._resample = LowLatencyResampler(self.codec.rate, self._track.rate)
        self._half_sample, self._to_recover, self._sound_end = b"", 0, -self._track.rate
        self._return_marks(end)
        return max(end - played, 0) * 1000 // self._track.rate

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
            self._on_played(self._marks.popleft()[1])
        if self._marks:
            due = self._marks[0][0]
            self._timer = asyncio.get_running_loop().call_at(self._track.moment(due), self._return_marks, due)
