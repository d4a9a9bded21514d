"""Why a call failed, and what was tried to find that out."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from linesim.record.call import Verdict
from linesim.record.migration import migrate_retry
from linesim.record.stored import StoredModel

BlameCause = Literal["logic", "ears", "line", "chance", "voice", "recogniser", "clock", "persona", "unknown"]
"""`logic` and `ears` (speech recognition) are the agent's. `voice`, `recogniser`, `clock` and `persona` are
linesim's own."""


class Retry(StoredModel):
    """One call that was placed to find the cause."""

    what: str
    verdict: Verdict
    call: str
    impairment: str | None = None
    """The one impairment that it tried by itself, if it did."""


class DamagedWord(StoredModel):
    """A word of the caller's that lost packets fell on."""

    step: int
    word: str
    start_ms: int
    end_ms: int
    lost_ms: list[int]
    """When each lost packet that fell on it would have left."""


class Blame(StoredModel):
    """The cause that was found for one failed call."""

    call: str
    name: str
    cause: BlameCause
    reason: str
    impairments: list[str] = Field(default=[])
    """The impairments that break the call by themselves."""
    words: list[DamagedWord] = Field(default=[])
    retrials: list[Annotated[Retry, BeforeValidator(migrate_retry)]] = Field(default=[])
    folder: str | None = None
    """The folder of the retries' run, relative to this one's folder."""
