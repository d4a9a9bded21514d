"""What run.json says of a soak. Its size does not grow with the calls. Rates are shares, with 95% intervals."""

from typing import Literal

from pydantic import Field

from linesim.config.soak import SoakSettings
from linesim.record.call import Timing
from linesim.record.load_test import LoadTest
from linesim.record.stored import StoredModel

FAILURES_FILE = "failures.txt"

SoakEnding = Literal[
    "max_calls", "max_minutes", "duration", "usual_cap", "refused", "nothing_to_call", "interrupted"
]
"""Why dialling stopped. The `usual_cap` is one that nobody asked for, reached before the duration was over."""


class FailureRate(StoredModel):
    """How many calls broke, as a count and as a rate with its interval."""

    name: str = ""
    broken: int = 0
    rate: float | None = None
    """It is among the calls that were judged, and is an estimate where recognition was sampled."""
    low: float | None = None
    high: float | None = None


class CallGroup(FailureRate):
    """The verdicts and latencies of a group of calls."""

    calls: int = 0
    """Skipped calls are not counted."""
    held: int = 0
    not_judged: int = 0
    """The `unlistened` are not counted."""
    unlistened: int = 0
    """These were not in the sample that was transcribed, and nothing else was wrong with them."""
    timing: Timing = Timing()


class Period(CallGroup):
    """The calls that were dialled in one period of the soak."""

    start_s: float
    end_s: float


class UnjudgedGroup(StoredModel):
    """The calls that were not judged for one cause."""

    name: str
    calls: int
    example: str


class SoakFailure(StoredModel):
    """A broken call, with the command that places it again."""

    call: str
    kinds: list[str]
    reason: str
    recording: str | None
    replay: str | None


class SoakLoad(StoredModel):
    """What was reached while linesim dialled, and what held it back."""

    dialling_s: float = 0
    most_at_once: int = 0
    mean_at_once: float | None = None
    calls_a_second: float | None = None
    missed: int = 0
    """Calls that the rate asked for and that could not be dialled in time."""
    waited_for_lines_s: float = 0
    waited_for_judging_s: float = 0
    waited_for_agent_s: float = 0
    """This is the time in which every agent was refusing calls."""
    stalled_calls: int = 0
    """These are the calls in which linesim's own clock was late."""


class KeptAudio(StoredModel):
    """How many recordings were kept, and their size."""

    failures: int = 0
    others: int = 0
    size_bytes: int = 0
    failures_dropped: int = 0
    """These recordings of failures did not fit the disk budget."""


class SoakSummary(StoredModel):
    """The totals of a soak, and their breakdowns."""

    settings: SoakSettings
    cap: int
    ended: SoakEnding | None = None
    """It is None while the soak goes on, and if linesim died."""
    given_up: list[str] = Field(default=[])
    """The agents that kept refusing."""
    reason: str = ""
    """The reason for the run's verdict."""
    total: CallGroup = CallGroup()
    skipped: int = 0
    skipped_checks: int = 0
    uncalled: int = 0
    """How many of the calls that make one round were never placed."""
    by_kind: list[FailureRate] = Field(default=[])
    """A call may break in several ways."""
    by_golden: list[CallGroup] = Field(default=[])
    by_line: list[CallGroup] = Field(default=[])
    by_agent: list[CallGroup] = Field(default=[])
    by_concurrency: list[CallGroup] = Field(default=[])
    over_time: list[Period] = Field(default=[])
    doubts: list[UnjudgedGroup] = Field(default=[])
    failures: list[SoakFailure] = Field(default=[])
    """The first few of each kind. FAILURES_FILE has them all."""
    load: SoakLoad = SoakLoad()
    audio: KeptAudio = KeptAudio()
    load_test: LoadTest | None = None
    """A load test has it once it has ended."""
