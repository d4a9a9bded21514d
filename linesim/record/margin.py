"""How bad a line a golden survives. Each figure is for one impairment, with the rest of the line as it was."""

from typing import Literal

from pydantic import Field

from linesim.record.call import StoredModel, Verdict

Varied = Literal["background-noise", "packet-loss"]


class MarginTrial(StoredModel):
    level: float | None
    """In dB or as a share. None is no noise at all."""
    verdict: Verdict
    call: str


class SearchResult(StoredModel):
    vary: Varied
    verdict: Verdict = "not_judged"
    reason: str = ""
    found: bool = False
    """Whether it held at all, and so has the levels below."""
    level: float | None = None
    """The worst at which it holds often enough."""
    at_least: float | None = None
    at_most: float | None = None
    """It holds at the first, and most calls break by the second: each 95% sure, or None if off the scale."""
    required: float | None = None
    trials: list[MarginTrial] = Field(default=[])


class Margin(StoredModel):
    name: str
    agent: str
    line: str
    """The rest of the line."""
    verdict: Verdict
    snr_db: float | None = None
    packet_loss: float | None = None
    pass_rate: float
    """What "holds" means: this share of calls."""
    searches: list[SearchResult] = Field(default=[])
