"""The receiving half of a phone, which records the call, reports its levels and finds the agent's replies."""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import replace
from math import log10
from operator import attrgetter
from typing import Any

import numpy as np

from linesim.audio.detector import EnergyDetector, SoundDetector, Span, SpeechDetector, last_span_before_stop
from linesim.audio.edges import AUDIBLE_DBOV, POINT_MS, envelope
from linesim.audio.files import StereoWriter
from linesim.audio.samples import Samples
from linesim.audio.track import Track
from linesim.media.protocol import MAX_REPLY_MS, CallPlan, ListenOutcome, ListenWindow

_LEVEL_STEP_MS = 100
_MIN_POWER = 1e-9  # -90 dBov

_OnLevels = Callable[[dict[str, Any]], None]


class AudioReceiver:
    """Takes blocks of audio from both sides' tracks, records them, and detects the agent's speech."""

    def __init__(
        self,
        plan: CallPlan,
        caller: Track,
        agent: Track,
        on_speech: Callable[[Span], None],
        on_levels: _OnLevels,
    ) -> None:
        self.detector: SoundDetector = (EnergyDetector if plan.crowded else SpeechDetector)(agent.rate)
        self.clipped_ms = 0
        self.early_media_end = 0
        """Audio before this position is early media, which is recorded but never taken for speech."""
        self._caller, self._agent = caller, agent
        self._writer = StereoWriter(plan.recording, agent.rate, aligned=plan.crowded)
        self._levels = LevelReporter(agent.rate, 2 if plan.crowded else 1, on_levels)
        self._on_speech, self._reported_ms = on_speech, 0

    def read(self, until: int) -> None:
        early = max(0, self.early_media_end - self._agent.taken)
        said, heard = self._caller.take_view(until), self._agent.take_view(until)
        self._writer.write(said, heard)
        self._levels.add(said, heard)
        if early:
            heard = heard.copy()
            heard[:early] = 0
        self.detector.feed(heard)
        self._report_speech()

    def close(self, until: int) -> None:
        """Finish the recording at `until`. Audio that was queued beyond it never played, and counts as clipped."""
        try:
            queued = self._agent.peek(until, max(self._agent.end - until, 0))
            self.clipped_ms = int((envelope(queued, self._agent.rate) > AUDIBLE_DBOV).sum()) * POINT_MS
            self._agent.clear(until)
            self.read(until)
            self._levels.flush()
            self.detector.finish()
            self._report_speech()
        finally:
            self._writer.close()

    def reply_spans(self, window: ListenWindow) -> list[Span]:
        """Return the speech that counts as a reply. The spans are copies, because the last one may still grow."""
        spans, since_ms = self.detector.spans, window.since_ms
        if window.interrupting and (last := last_span_before_stop(spans, since_ms)):
            since_ms = last.end_ms
        first_ms = since_ms if window.splits_speech else 0
        return [
            replace(span, start_ms=max(span.start_ms, first_ms)) for span in spans if span.end_ms > since_ms
        ]

    def listen_outcome(self, window: ListenWindow) -> ListenOutcome | None:
        """Return what was heard in the window, or None while there is still something to wait for."""
        detector = self.detector
        last_ms = detector.spans[-1].end_ms if detector.spans else 0
        deadline_ms = window.since_ms + window.timeout_ms
        if last_ms >= deadline_ms + MAX_REPLY_MS:
            return "endless"
        quiet = not detector.speaking and detector.settled_ms >= last_ms + (window.gap_ms or 0)
        if self.reply_spans(window):
            return "reply" if quiet or window.gap_ms is None else None
        return "nothing" if quiet and detector.settled_ms >= deadline_ms else None

    def _report_speech(self) -> None:
        spans = self.detector.spans
        first = bisect_left(spans, self._reported_ms, key=attrgetter("start_ms"))
        for span in spans[first : -1 if self.detector.speaking else None]:
            self._on_speech(span)
            self._reported_ms = span.start_ms + 1


class LevelReporter:
    """Reports both sides' levels in dBov, in steps of 100 ms, for live displays."""

    def __init__(self, rate: int, every_s: int, on_levels: _OnLevels) -> None:
        self._report_steps, self._step_size = every_s * 1000 // _LEVEL_STEP_MS, rate * _LEVEL_STEP_MS // 1000
        self._on_levels = on_levels
        self._pending = np.zeros((2, 0), np.float32)
        self._caller: list[int] = []
        self._agent: list[int] = []
        self._start_ms = 0

    def add(self, caller: Samples, agent: Samples) -> None:
        held, size = self._pending.shape[1], self._step_size
        both = np.empty((2, held + len(caller)), np.float32)
        both[:, :held], both[0, held:], both[1, held:] = self._pending, caller, agent
        steps = both.shape[1] // size
        self._pending = both[:, steps * size :].copy()
        if steps:
            frames = both[:, : steps * size].reshape(2, steps, size)
            for levels, energies in zip(
                (self._caller, self._agent), np.vecdot(frames, frames).tolist(), strict=True
            ):
                levels += [round(10 * log10(energy / size + _MIN_POWER)) for energy in energies]
        if len(self._caller) >= self._report_steps:
            self.flush()

    def flush(self) -> None:
        if self._caller:
            levels = {"caller": self._caller, "agent": self._agent}
            self._on_levels({"start_ms": self._start_ms, "step_ms": _LEVEL_STEP_MS, **levels})
            self._start_ms += len(self._caller) * _LEVEL_STEP_MS
            self._caller, self._agent = [], []
