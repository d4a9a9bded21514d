"""How bad a line, or how fast a caller, a golden survives. Each figure is for one change, with all else as it was."""

from typing import Literal

from pydantic import Field

from linesim.record.call import Verdict
from linesim.record.stored import StoredModel

Varied = Literal["background-noise", "packet-loss", "pace", "jitter", "delay"]


class MarginTrial(StoredModel):
    """One call of a search."""

    level: float | None
    """It is in dB or ms, or is a share or a pace. None means no noise at all."""
    verdict: Verdict
    call: str
    is_unclear: bool = False
    """Whether linesim's own recogniser did not understand the caller at this pace, on a clean line."""


class SearchResult(StoredModel):
    """What the search along one scale found."""

    vary: Varied
    verdict: Verdict = "not_judged"
    reason: str = ""
    found: bool = False
    """Whether it held at all, and so has the levels below."""
    level: float | None = None
    """The worst level at which it holds often enough."""
    at_least: float | None = None
    at_most: float | None = None
    """It holds at the first, and most calls break by the second: each 95% sure, or None if off the scale."""
    listener_limit: float | None = None
    """The least pace that our own recogniser did not understand, if it stopped understanding before the agent did."""
    ends_at_listener: bool = False
    """Whether the agent's failures past the level are all unjudged for that reason, so that it may hold further."""
    required: float | None = None
    trials: list[MarginTrial] = Field(default=[])


class Margin(StoredModel):
    """The margins of one golden with one agent."""

    name: str
    agent: str
    line: str
    """The label of the line, apart from what was varied."""
    caller_voice: str | None = None
    caller_pace: float | None = None
    """The voice and the pace of its calls, where the run names them and the pace is not varied."""
    verdict: Verdict
    snr_db: float | None = None
    packet_loss: float | None = None
    pace: float | None = None
    jitter_ms: float | None = None
    delay_ms: float | None = None
    pass_rate: float
    """The share of calls that must hold at a level."""
    searches: list[SearchResult] = Field(default=[])
