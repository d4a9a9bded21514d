"""How bad a line a golden survives. Each figure is for one impairment, with the rest of the line as it was."""

from typing import Literal

from pydantic import Field

from linesim.record.call import StoredModel, Verdict

Varied = Literal["background-noise", "packet-loss"]


class MarginTrial(StoredModel):
    """One call of a search."""

    level: float | None
    """It is in dB or a share. None means no noise at all."""
    verdict: Verdict
    call: str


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
    required: float | None = None
    trials: list[MarginTrial] = Field(default=[])


class Margin(StoredModel):
    """The margins of one golden with one agent."""

    name: str
    agent: str
    line: str
    """The label of the line, apart from what was varied."""
    verdict: Verdict
    snr_db: float | None = None
    packet_loss: float | None = None
    pass_rate: float
    """The share of calls that must hold at a level."""
    searches: list[SearchResult] = Field(default=[])
