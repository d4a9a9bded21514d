"""The receiving half of a phone: takes both sides off their tracks in blocks, to record and to find speech."""

from collections.abc import Callable

from linesim.audio.edges import AUDIBLE_DBOV, POINT_MS, envelope
from linesim.audio.energy import EnergyFinder
from linesim.audio.files import StereoWriter
from linesim.audio.finder import Finder, Span, SpeechFinder
from linesim.audio.track import Track
from linesim.caller.gauge import Gauge
from linesim.caller.handset import CallPlan


class Ear:
    def __init__(
        self, plan: CallPlan, caller: Track, agent: Track, on_speech: Callable[[Span], None], gauge: Gauge
    ) -> None:
        self.finder: Finder = EnergyFinder(agent.rate) if plan.crowded else SpeechFinder(agent.rate)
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
