"""How a group of calls fared, and its failure rate.

Where recognition is sampled, a mute agent is caught in every call but wrong words only in the sample. Dividing all
failures by the calls with a verdict would overstate the rate, and dividing by all calls would understate it. So the
two are counted apart, and the sample speaks only for the calls that nothing else was wrong with.
"""

from dataclasses import dataclass, field, fields
from typing import Any

from linesim.judges.panel import PLAIN_WITHOUT_WORDS
from linesim.record.call import CallSummary, Check
from linesim.runs.statistics import Latencies, interval

_STOPS = {
    "not_placed": "could not be placed",
    "unreachable": "refused or unanswered",
    "no_media": "no media",
    "silent": "no reply",
    "endless": "endless reply",
    "hung_up": "hung up",
    "fault": "linesim's own fault",
}


def needs_words(check: Check) -> bool:
    """Whether it can break only in a call that was listened to."""
    return check.judge not in ("completed", *PLAIN_WITHOUT_WORDS)


def causes(call: CallSummary) -> dict[str, Check]:
    """The first check of each kind that gave the call its verdict. If it stopped short, that is the whole story."""
    found: dict[str, Check] = {}
    for check in call.checks:
        if check.decides and check.verdict == call.verdict:
            if check.judge == "completed" and call.stopped is not None:
                return {_STOPS.get(call.stopped.cause, call.stopped.cause): check}
            found.setdefault(check.judge, check)
    return found


def is_unlistened(call: CallSummary) -> bool:
    """Whether the sampling is why it has no verdict."""
    return call.verdict == "not_judged" and not call.listened and call.stopped is None


@dataclass
class Counts:
    held: int = 0
    broken_plainly: int = 0
    """In a way that shows without recognition."""
    broken_in_words: int = 0
    not_judged: int = 0
    unlistened: int = 0
    latencies: Latencies = field(default_factory=Latencies)

    def add(self, call: CallSummary) -> None:
        if call.verdict == "held":
            self.held += 1
        elif is_unlistened(call):
            self.unlistened += 1
        elif call.verdict == "not_judged":
            self.not_judged += 1
        elif call.listened and all(map(needs_words, causes(call).values())):
            self.broken_in_words += 1
        else:
            self.broken_plainly += 1

    def absorb(self, other: "Counts") -> None:
        for each in fields(self):
            if each.name != "latencies":
                setattr(self, each.name, getattr(self, each.name) + getattr(other, each.name))
        self.latencies.absorb(other.latencies)

    @property
    def broken(self) -> int:
        return self.broken_plainly + self.broken_in_words

    @property
    def judged(self) -> int:
        """With the unlistened, for which the sample speaks."""
        return self.held + self.broken + self.unlistened

    @property
    def calls(self) -> int:
        return self.judged + self.not_judged

    @property
    def sample(self) -> int:
        return self.held + self.broken_in_words

    @property
    def failures(self) -> float:
        """Those that were seen, and as many of the unlistened as the sample suggests."""
        return self.broken + self.unlistened * self.broken_in_words / max(self.sample, 1)

    @property
    def failures_at_worst(self) -> float:
        """If every call that could not be judged had failed."""
        doubted = self.sample + self.not_judged
        hidden = (self.broken_in_words + self.not_judged) / doubted if self.sample else 1
        return self.broken + self.not_judged + self.unlistened * hidden

    def rate(self) -> dict[str, Any]:
        if not self.judged or (self.unlistened and not self.sample):
            return {"rate": None, "low": None, "high": None}
        if not self.unlistened:
            return rate_of(self.broken, self.judged)
        plain, worded = (
            interval(self.broken_plainly, self.judged),
            interval(self.broken_in_words, self.sample),
        )
        low, high = (1 - (1 - one) * (1 - other) for one, other in zip(plain, worded, strict=True))
        return {"rate": self.failures / self.judged, "low": low, "high": high}

    def facts(self) -> dict[str, Any]:
        counted = {
            name: getattr(self, name) for name in ("calls", "held", "broken", "not_judged", "unlistened")
        }
        return counted | self.rate() | {"timing": self.latencies.timing()}


def rate_of(hits: int, total: int) -> dict[str, Any]:
    low, high = interval(hits, total)
    return {"rate": hits / total, "low": low, "high": high}
