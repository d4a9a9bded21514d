"""What every source of a log is given, and gives."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Protocol

from linesim.record.log import AgentLog


@dataclass(frozen=True)
class FinishedCall:
    """What a log's source may find the call by."""

    call_id: str
    started: datetime | None = None
    """When it was dialled, with its time zone."""
    ended: datetime | None = None
    from_number: str | None = None
    to_number: str | None = None
    ids: dict[str, str] = field(default_factory=dict)
    """The transport's own, such as `sip_call_id` and `call_sid`."""


class FinalLog(AgentLog):
    """A log that has not ended, and that no waiting will mend."""


class LogSource(Protocol):
    @property
    def patience_s(self) -> float:
        """How long its log usually needs to end, at the most."""

    async def fetch(self, call: FinishedCall) -> AgentLog:
        """The log as it stands now. What went wrong goes into its `problem`."""
