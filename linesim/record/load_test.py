"""What run.json says of a load test. A load is a number of calls at once, unless a name says otherwise."""

from typing import Literal

from pydantic import Field

from linesim.record.call import Timing
from linesim.record.stored import StoredModel

Measure = Literal["failures", "words", "latency", "greeting", "answer"]
"""The failures that show without a transcript, those that show only in one, and the three kinds of wait."""
Axis = Literal["calls_at_once", "calls_a_second", "time"]


class Onset(StoredModel):
    """The point past which one measure grew worse."""

    measure: Measure
    follows: Axis
    """What the change follows most closely. It is also the unit of `at`, `low` and `high`, with time in seconds."""
    at: float
    low: float
    high: float
    """`low` and `high` are the ends of the 95% interval of `at`."""
    may_follow_time: bool = False
    """Whether the time since the start explains the change about as well as the load does."""
    calls_at_once: int
    calls_a_second: float | None
    """These two are the load just past the onset. Only a test of a rate has the second."""
    before: float
    after: float
    """These are mean waits in milliseconds, or shares of calls that failed: up to the onset, and at its worst."""
    is_over_limit: bool = False


class LoadBand(StoredModel):
    """The calls and the replies at the loads from `low` to `high`.

    A reply counts at the load of its own moment. A call counts in each band in which it waited for the agent, and
    its failure in the one where it happened.
    """

    low: int
    high: int
    calls: int = 0
    failed: int = 0
    """These failures show without a transcript."""
    not_judged: int = 0
    rate: float | None = None
    rate_low: float | None = None
    rate_high: float | None = None
    replies: int = 0
    timing: Timing = Timing()
    answer_p95_ms: int | None = None
    packet_loss: float | None = None
    """The share of the agent's packets that never came."""
    is_overloaded: bool = False
    """Whether linesim did not keep up at this load, so that nothing here counts for or against the agent."""


class LoadTest(StoredModel):
    """The figures from which a load test has its verdict."""

    total: LoadBand
    """It has the loads at which linesim kept up, and counts each call once."""
    bands: list[LoadBand] = Field(default=[])
    onsets: list[Onset] = Field(default=[])
    """A measure that has none did not grow worse with the load or with time."""
    highest_load: int = 0
    """The highest load at which a reply was timed while linesim kept up."""
    overloaded_from: int | None = None
    """The load from which linesim did not keep up."""
    late_calls: int = 0
    """In these calls linesim's own clock was late."""
    full_machine_calls: int = 0
    """In these calls no core was free on the machine that linesim shared with the agent."""
    own_faults: int = 0
    """These calls stopped short by a fault of linesim's own, such as a media process that died."""
    dialled_behind: bool = False
    """Whether the dialling fell short of the profile, because of linesim and not of the agent."""
    low_load_ms: int | None = None
    high_load_ms: int | None = None
    """These are the mean latencies at the lowest and at the highest loads, if the load varied."""
    slowdown_is_unknown: bool = False
    """Whether the replies are too few or too uneven to show if the slowdown is within its limit."""
    is_spoken: bool = True
    uninspected: int = 0
    """In these answered calls the agent's voice could not be searched for gaps."""
    transcribed: int = 0
    """The calls whose words were looked at, without those that failed in another way."""
    words_failed: int = 0
    words_not_judged: int = 0
