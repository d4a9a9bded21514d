"""Finds the spans of speech in a stream of audio."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from linesim.audio import edges, vad
from linesim.audio.background import AmbienceTracker, other_sounds
from linesim.audio.edge_bounds import edge_bounds
from linesim.audio.edges import AUDIBLE_DBOV, FAINT_DBOV, MAX_EXTENSION_POINTS, MAX_GAP_POINTS, POINT_MS
from linesim.audio.levels import SILENT_DBOV
from linesim.audio.samples import Flags, Samples, silence
from linesim.audio.vad import FRAME_MS, FrameAnalyser, VadFrame

STOP_MS = 700  # A shorter silence may be only a breath between sentences.

_POINTS = FRAME_MS // POINT_MS
_EVIDENCE_FRAMES = 16
_FRAGMENT_DB, _FRAGMENT_FRAMES, _QUIET_AFTER_FRAMES = 10, 4, 3
_VOICED_FRAMES, _UNVOICED_FRAMES = 32, 5  # Speech is traced back this far, across gaps of this length.
_FRAMES_TO_END = 10
_INSIDE_FRAMES = 10  # An edge may lie this far inside the frames that were taken for speech.
_OUTSIDE_FRAMES = (MAX_EXTENSION_POINTS + MAX_GAP_POINTS) // _POINTS + 1
_KEPT_FRAMES = _VOICED_FRAMES + _OUTSIDE_FRAMES
_REVISED_FRAMES = 640  # When an ambience is found, this much of the past is searched again.
_ENDING_POINTS = 22
_MISSED_MS = 2000  # A word that was missed is looked for this long before a start.
_BOUNDED_INSIDE_MS = 400
_ABRUPT_DBOV, _ABRUPT_DB, _ABRUPT_POINTS = -40, 5, 6

_ENERGY_FRAME_MS = 10
_ENERGY_GAP_MS = 300
_MIN_LOUD_FRAMES = 5  # A sound with fewer loud frames is a click.
_OVER_FLOOR = 10.0  # This is a ratio of powers.
_FLOOR_MS = 5000  # Speech has a gap in any stretch of this length.


@dataclass
class Span:
    """One stretch of speech, in milliseconds from the start of the stream."""

    start_ms: int
    end_ms: int
    abrupt: bool = False  # It broke off at full volume, and did not fade as a finished word does.
    # Each is the earliest and the latest time at which that edge may lie, if the audio leaves it in doubt.
    start_bounds_ms: tuple[int, int] | None = field(default=None, compare=False)
    end_bounds_ms: tuple[int, int] | None = field(default=None, compare=False)


class SoundDetector(Protocol):
    """Collects the spans of sound in a stream that is fed to it in blocks."""

    spans: list[Span]
    speaking: bool  # This is true while the last span may still grow.

    @property
    def settled_ms(self) -> int:
        """Return the time up to which it is known whether there is speech."""

    def feed(self, samples: Samples) -> None: ...

    def sounds(self, caller_turns: Sequence[Span]) -> list[Span]:
        """Return the sounds so far that are not speech, and that stand over what plays in the caller's turns."""

    def finish(self) -> None:
        """End the stream, and close any span that is still open."""


def last_span_before_stop(spans: Sequence[Span], at_ms: int) -> Span | None:
    """Follow the speech that is going on at `at_ms` across its pauses, and return its last span, if any."""
    last = None
    for span in spans:
        if span.start_ms <= at_ms or (last is not None and span.start_ms - last.end_ms < STOP_MS):
            last = span
    return last if last is not None and last.end_ms > at_ms else None


class SpeechDetector:
    """Detects speech. Voice activity detection decides whether there is any, and the energy envelope exactly when.

    An ambience is known only once it has been heard alone, so the spans since it began may then be replaced.
    """

    def __init__(self, rate: int) -> None:
        self.spans: list[Span] = []
        self.speaking = False
        self._rate = rate
        self._analyser = FrameAnalyser(rate)
        self._pending = silence(0)
        self._levels = np.full((_KEPT_FRAMES + _REVISED_FRAMES) * _POINTS, SILENT_DBOV, np.float32)
        self._first_point = -len(self._levels)
        self._frames = deque([VadFrame()] * _KEPT_FRAMES, maxlen=_KEPT_FRAMES)
        self._ambience = AmbienceTracker()
        self._unmasked = deque(self._frames, maxlen=_KEPT_FRAMES + _REVISED_FRAMES)
        self._frame_levels: list[float] = []
        self._now = 0  # Frames and points are counted from the start of the stream.
        self._voiced_until = -_KEPT_FRAMES
        self._floor_dbov = self._closed_dbov = SILENT_DBOV
        self._unbounded: Span | None = None  # The bounds of its end depend on audio that is still to come.

    @property
    def settled_ms(self) -> int:
        return (self._now if self.speaking else self._voiced_from()) * FRAME_MS

    def feed(self, samples: Samples) -> None:
        pending = np.concatenate([self._pending, samples])
        levels = edges.envelope(pending, self._rate)
        self._pending = pending[len(levels) * self._rate * POINT_MS // 1000 :]
        stale = (self._now - _KEPT_FRAMES - _REVISED_FRAMES) * _POINTS - self._first_point
        self._levels = np.concatenate([self._levels[stale:], levels])
        self._first_point += stale
        for frame in self._analyser.feed(samples):
            self._unmasked.append(frame)
            self._frame_levels.append(frame.level_dbov)
            since = self._ambience.add(frame)
            self._advance(self._ambience.mask(frame))
            if since is not None:
                self._search_again(since)

    def sounds(self, caller_turns: Sequence[Span]) -> list[Span]:
        speech, turns = (
            [(span.start_ms, span.end_ms) for span in each] for each in (self.spans, caller_turns)
        )
        return [
            Span(*each)
            for each in other_sounds(self._frame_levels, speech, turns, self._ambience.ceiling_dbov)
        ]

    def finish(self) -> None:
        self.feed(silence(self._rate))
        self._bound_end(self._now * FRAME_MS)

    def _advance(self, frame: VadFrame) -> None:
        self._frames.append(frame)
        self._now += 1
        if self.speaking:
            self._continue_span(frame)
        elif frame.probability and vad.is_speech(self._recent_frames()):
            self._open_span(self._voiced_from())
        elif self._ends_fragment():
            self._open_span(self._now - _QUIET_AFTER_FRAMES - 1)
        elif self._unbounded and self._now * FRAME_MS >= self._unbounded.end_ms + _MISSED_MS:
            self._bound_end(self._now * FRAME_MS)

    def _search_again(self, first: int) -> None:
        """Replace the spans from that frame on, and any that is open, with those that stand over the ambience."""
        oldest = max(self._now - _REVISED_FRAMES, 0)
        first = max(first, oldest)
        self._bound_end(self._now * FRAME_MS)
        while self.spans and (self.speaking or self.spans[-1].end_ms > first * FRAME_MS):
            span, self.speaking = self.spans.pop(), False
            first = max(min(first, span.start_ms // FRAME_MS), oldest)
            if span.start_ms < first * FRAME_MS:
                self.spans.append(Span(span.start_ms, first * FRAME_MS))
        frames = [
            self._ambience.mask(each) for each in list(self._unmasked)[first - self._now - _KEPT_FRAMES :]
        ]
        self._frames.extend(frames[:_KEPT_FRAMES])
        self._now, self._voiced_until = first, min(self._voiced_until, first - _FRAMES_TO_END)
        for frame in frames[_KEPT_FRAMES:]:
            self._advance(frame)

    def _floor_of(self, levels: Samples) -> float:
        floor, ceiling = edges.floor_dbov(levels, _POINTS), self._ambience.ceiling_dbov
        return floor if ceiling is None else max(floor, edges.floor_under(ceiling))

    def _points(self, start: int, stop: int) -> Samples:
        return self._levels[start - self._first_point : stop - self._first_point]

    def _frames_since(self, first: int) -> list[VadFrame]:
        return list(self._frames)[_KEPT_FRAMES - (self._now - first) :]

    def _recent_frames(self) -> list[VadFrame]:
        """Return the recent frames, without those that were already counted towards the last span."""
        return self._frames_since(max(self._now - _EVIDENCE_FRAMES, self._voiced_until))

    def _voiced_from(self) -> int:
        """Return the first frame of what may turn out to be speech."""
        first = self._now
        for back, frame in enumerate(reversed(self._frames_since(self._now - _VOICED_FRAMES)), 1):
            if vad.is_voiced(frame, continuing=False):
                first = self._now - back
            elif first - (self._now - back) > _UNVOICED_FRAMES:
                break
        return first

    def _levels_and_tones(self, first: int) -> tuple[Samples, Flags]:
        """Return the levels from that frame on, and flags for the points of a tone or music."""
        tonal = vad.tonal_frames(self._frames_since(first), in_quiet=self._floor_dbov <= FAINT_DBOV)
        return self._points(first * _POINTS, self._now * _POINTS), np.repeat(tonal, _POINTS)

    def _ends_fragment(self) -> bool:
        """Return whether speech resumed after a pause, and was cut off too soon to be detected."""
        last = self._now - _QUIET_AFTER_FRAMES - 1
        if not self.spans or last * FRAME_MS - self.spans[-1].end_ms > STOP_MS:
            return False
        levels = np.median(self._points(last * _POINTS, self._now * _POINTS).reshape(-1, _POINTS), axis=1)
        cut = levels[1:].max() < self._closed_dbov < levels[0] - _FRAGMENT_DB
        return bool(cut) and vad.may_be_speech(self._frames_since(last - _FRAGMENT_FRAMES))

    def _open_span(self, voiced_from: int) -> None:
        first, voiced = voiced_from - _OUTSIDE_FRAMES, (self._now - voiced_from) * _POINTS
        self._floor_dbov = self._floor_of(self._points(first * _POINTS, voiced_from * _POINTS))
        levels, tonal = self._levels_and_tones(first)
        free = self._now * _POINTS - (self.spans[-1].end_ms // POINT_MS if self.spans else 0)
        edge = edges.outer_edge(levels[::-1][:free], tonal[::-1][:free], min(voiced, free), self._floor_dbov)
        if levels[len(levels) - voiced :].max(initial=SILENT_DBOV) > AUDIBLE_DBOV:
            start_ms = (self._now * _POINTS - (edge.point or min(voiced, free))) * POINT_MS
            self._bound_end(start_ms - MAX_GAP_POINTS * POINT_MS)
            bounds_ms = self._start_bounds_ms(start_ms, edge.threshold_dbov)
            self.spans.append(Span(start_ms, start_ms + POINT_MS, start_bounds_ms=bounds_ms))
            self.speaking = True
            self._grow_span(voiced_from)

    def _continue_span(self, frame: VadFrame) -> None:
        if vad.is_voiced(frame, continuing=True):
            self._grow_span(self._now - 1)
        elif self._now - self._voiced_until >= _FRAMES_TO_END:
            self._close_span()

    def _grow_span(self, first: int) -> None:
        """Move the end of the open span roughly. The exact end is found when the span closes."""
        self._voiced_until = self._now
        levels = self._points(first * _POINTS, self._now * _POINTS)
        loud = np.flatnonzero(levels > edges.threshold_dbov(self._floor_dbov))
        if len(loud):
            self.spans[-1].end_ms = (first * _POINTS + int(loud[-1]) + 1) * POINT_MS

    def _close_span(self) -> None:
        span, first = self.spans[-1], self._voiced_until - _INSIDE_FRAMES
        levels, tonal = self._levels_and_tones(first)
        voiced = _INSIDE_FRAMES * _POINTS
        # What played before the speech may have stopped since.
        floor = min(self._floor_dbov, self._floor_of(levels[voiced:]))
        edge = edges.outer_edge(levels, tonal, voiced, floor)
        if len(levels) - edge.point <= MAX_GAP_POINTS and self._now - self._voiced_until < _OUTSIDE_FRAMES:
            return
        self.speaking, self._closed_dbov, self._unbounded = False, edge.threshold_dbov, span
        if (end := first * _POINTS + edge.point) * POINT_MS > span.start_ms and edge.point:
            end -= edges.ringing_points(self._points(end - _ENDING_POINTS, end), edge.threshold_dbov)
            span.end_ms = max(end * POINT_MS, span.start_ms + POINT_MS)
            ending_dbov = float(np.median(self._points(end - _ABRUPT_POINTS, end)))
            span.abrupt = ending_dbov > max(_ABRUPT_DBOV, edge.threshold_dbov + _ABRUPT_DB)

    def _start_bounds_ms(self, start_ms: int, threshold: float) -> tuple[int, int] | None:
        # A sound soon after the last span is a doubt about that span's end.
        since_ms = self.spans[-1].end_ms + MAX_GAP_POINTS * POINT_MS if self.spans else 0
        first_ms = min(max(start_ms - _MISSED_MS, since_ms), start_ms)
        points = self._kept_points(first_ms, start_ms + _BOUNDED_INSIDE_MS)[::-1]
        return self._bounds_ms(points, start_ms, threshold)

    def _bound_end(self, until_ms: int) -> None:
        """Set the bounds of the end of the span that closed last, from the audio up to `until_ms`."""
        if (span := self._unbounded) is not None:
            first_ms = max(span.end_ms - _BOUNDED_INSIDE_MS, span.start_ms)
            points = self._kept_points(first_ms, max(min(until_ms, span.end_ms + STOP_MS), span.end_ms))
            span.end_bounds_ms, self._unbounded = (
                self._bounds_ms(points, span.end_ms, self._closed_dbov),
                None,
            )

    def _kept_points(self, start_ms: int, end_ms: int) -> range:
        oldest = (len(self._frame_levels) - len(self._unmasked)) * _POINTS
        return range(max(start_ms // POINT_MS, oldest), min(end_ms // POINT_MS, self._now * _POINTS))

    def _bounds_ms(self, points: range, edge_ms: int, threshold: float) -> tuple[int, int] | None:
        """Return the bounds of an edge, from points that run outwards from inside the speech."""
        is_end = points.step > 0
        inside = points.start + (not is_end)
        if not 0 < (point := (edge_ms // POINT_MS - inside) * points.step) <= len(points):
            return None
        kept, numbers = list(self._unmasked), np.array(points)
        frames = [kept[index] for index in (numbers // _POINTS - len(self._frame_levels)).tolist()]
        levels, edge = self._levels[numbers - self._first_point], edges.SpeechEdge(point, threshold)
        found = edge_bounds(levels, frames, edge, self._floor_dbov, any_sound=is_end)
        earliest, latest = sorted((inside + each * points.step) * POINT_MS for each in found)
        return None if earliest == latest else (earliest, latest)


class EnergyDetector:
    """Detects sound by its energy alone, at a hundredth of `SpeechDetector`'s cost. It takes a tone for speech."""

    def __init__(self, rate: int) -> None:
        self.spans: list[Span] = []
        self.speaking = False
        self._rate, self._frame = rate, rate * _ENERGY_FRAME_MS // 1000
        self._audible = 10 ** (AUDIBLE_DBOV / 10) * self._frame
        self._pending = silence(0)
        self._floors: deque[tuple[int, float]] = deque()
        self._now_ms = self._loud_frames = 0
        self._sound: Span | None = None

    @property
    def settled_ms(self) -> int:
        return self._now_ms if self._sound is None or self.speaking else self._sound.start_ms

    def feed(self, samples: Samples) -> None:
        samples = np.concatenate([self._pending, samples])
        count = len(samples) // self._frame
        frames = samples[: count * self._frame].reshape(-1, self._frame)
        self._pending = samples[frames.size :]
        if count:
            energies = np.vecdot(frames, frames).tolist()
            threshold = max(self._audible, self._update_floor(min(energies)) * _OVER_FLOOR)
            for number in [number for number, energy in enumerate(energies) if energy > threshold]:
                self._add_loud_frame(self._now_ms + number * _ENERGY_FRAME_MS)
            self._now_ms += count * _ENERGY_FRAME_MS
            self._end_before(self._now_ms)

    def sounds(self, caller_turns: Sequence[Span]) -> list[Span]:
        return []

    def finish(self) -> None:
        self.feed(silence(self._rate))

    def _update_floor(self, least: float) -> float:
        self._floors.append((self._now_ms, least))
        while self._floors[0][0] < self._now_ms - _FLOOR_MS:
            self._floors.popleft()
        return min(energy for _, energy in self._floors)

    def _add_loud_frame(self, at_ms: int) -> None:
        self._end_before(at_ms)
        self._sound = self._sound or Span(at_ms, at_ms)
        self._sound.end_ms, self._loud_frames = at_ms + _ENERGY_FRAME_MS, self._loud_frames + 1
        if self._loud_frames == _MIN_LOUD_FRAMES:
            self.spans.append(self._sound)
            self.speaking = True

    def _end_before(self, at_ms: int) -> None:
        if self._sound is not None and at_ms - self._sound.end_ms >= _ENERGY_GAP_MS:
            self._sound, self.speaking, self._loud_frames = None, False, 0
