"""The receiving half of a phone: takes both sides off their tracks in blocks, to record and to find speech.

Both sides' levels, coarsely, for those who watch a call.

When a reply has begun, and when it has ended.
"""

from collections.abc import Callable
from dataclasses import replace
from math import log10
from typing import Any

import numpy as np

from linesim.audio.detector import EnergyDetector, SoundDetector, Span, SpeechDetector, last_span_before_stop
from linesim.audio.edges import AUDIBLE_DBOV, POINT_MS, envelope
from linesim.audio.files import StereoWriter
from linesim.audio.samples import Samples
from linesim.audio.track import Track
from linesim.media.protocol import MAX_REPLY_MS, CallPlan, ListenOutcome, ListenWindow

_STEP_MS = 100
_FLOOR = 1e-9  # -90 dBov


class LevelReporter:
    def __init__(self, rate: int, every_s: int, tell: Callable[[dict[str, Any]], None]) -> None:
        self._enough, self._step, self._tell = rate * every_s, rate * _STEP_MS // 1000, tell
        self._sides: tuple[list[Samples], list[Samples]] = [], []
        self._waiting = self._told_steps = 0

    def add(self, caller: Samples, agent: Samples) -> None:
        self._sides[0].append(caller)
        self._sides[1].append(agent)
        self._waiting += len(caller)
        if self._waiting >= self._enough:
            self.flush()

    def flush(self) -> None:
        steps, self._waiting = divmod(self._waiting, self._step)
        if steps:
            caller, agent = (self._levels(side, steps) for side in self._sides)
            self._tell(
                {
                    "start_ms": self._told_steps * _STEP_MS,
                    "step_ms": _STEP_MS,
                    "caller": caller,
                    "agent": agent,
                }
            )
            self._told_steps += steps

    def _levels(self, side: list[Samples], steps: int) -> list[int]:
        samples = np.concatenate(side)
        side[:] = [samples[steps * self._step :]]
        frames = samples[: steps * self._step].reshape(steps, -1)
        return [
            round(10 * log10(energy / self._step + _FLOOR)) for energy in np.vecdot(frames, frames).tolist()
        ]


class AudioReceiver:
    def __init__(
        self,
        plan: CallPlan,
        caller: Track,
        agent: Track,
        on_speech: Callable[[Span], None],
        gauge: LevelReporter,
    ) -> None:
        self.finder: SoundDetector = (
            EnergyDetector(agent.rate) if plan.crowded else SpeechDetector(agent.rate)
        )
        self.clipped_ms = 0
        self.early_until = 0
        """What plays before this position is early media: recorded, and never taken for speech."""
        self._caller, self._agent = caller, agent
        self._writer = StereoWriter(plan.recording, agent.rate)
        self._on_speech, self._gauge = on_speech, gauge
        self._told = 0

    def hear(self, until: int) -> None:
        early = max(0, self.early_until - self._agent.taken)
        (said, _), (heard, _) = self._caller.take(until), self._agent.take(until)
        self._writer.write(said, heard)
        self._gauge.add(said, heard)
        if early:
            heard = heard.copy()
            heard[:early] = 0
        self.finder.feed(heard)
        self._tell()

    def close(self, until: int) -> None:
        """What was still to play at `until` never did."""
        try:
            queued = self._agent.peek(until, max(self._agent.end - until, 0))
            self.clipped_ms = int((envelope(queued, self._agent.rate) > AUDIBLE_DBOV).sum()) * POINT_MS
            self._agent.clear(until)
            self.hear(until)
            self._gauge.flush()
            self.finder.finish()
            self._tell()
        finally:
            self._writer.close()

    def _tell(self) -> None:
        settled = len(self.finder.spans) - self.finder.speaking
        for span in self.finder.spans[self._told : settled]:
            self._on_speech(span)
        self._told = settled


def reply_spans(finder: SoundDetector, patience: ListenWindow) -> list[Span]:
    """Copies, since the last span may still grow."""
    since_ms = patience.since_ms
    if patience.interrupting and (last := last_span_before_stop(finder.spans, since_ms)):
        since_ms = last.end_ms
    return [replace(span) for span in finder.spans if span.end_ms > since_ms]


def listen_outcome(finder: SoundDetector, patience: ListenWindow) -> ListenOutcome | None:
    """None while there is still something to wait for."""
    last_ms = finder.spans[-1].end_ms if finder.spans else 0
    deadline_ms = patience.since_ms + patience.timeout_ms
    if last_ms >= deadline_ms + MAX_REPLY_MS:
        return "endless"
    replied = bool(reply_spans(finder, patience))
    if replied and patience.gap_ms is None:
        return "reply"
    quiet = not finder.speaking and finder.settled_ms >= last_ms + (patience.gap_ms or 0)
    if replied:
        return "reply" if quiet else None
    return "nothing" if quiet and finder.settled_ms >= deadline_ms else None
