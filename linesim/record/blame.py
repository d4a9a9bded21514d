"""Why a call failed, and what was tried to find that out."""

from typing import Literal

from pydantic import Field

from linesim.record.call import StoredModel, Verdict

BlameCause = Literal["logic", "ears", "line", "chance", "voice", "recogniser", "clock", "unknown"]
"""The agent's logic or its ears; the line; chance; linesim's own voice, recogniser or clock."""


class Retry(StoredModel):
    what: str
    verdict: Verdict
    call: str


class DamagedWord(StoredModel):
    step: int
    word: str
    start_ms: int
    end_ms: int
    lost_ms: list[int]
    """When each lost packet that fell on it would have left."""


class Blame(StoredModel):
    call: str
    name: str
    cause: BlameCause
    reason: str
    impairments: list[str] = Field(default=[])
    """Those that break the call by themselves."""
    words: list[DamagedWord] = Field(default=[])
    retrials: list[Retry] = Field(default=[])
    folder: str | None = None
    """The retrials' own run, relative to this one's folder."""
