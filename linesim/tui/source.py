"""Where the TUI gets runs from: this project's folders, or a daemon."""

from collections.abc import AsyncGenerator
from dataclasses import dataclass
from datetime import datetime
from typing import Protocol

from linesim.record.call import Verdict
from linesim.record.events import Event
from linesim.reports.listen import Sound

MOST_LISTED = 200


@dataclass(frozen=True)
class Listed:
    name: str
    id: str
    kind: str
    label: str
    started: datetime | None
    calls: int | None
    verdict: Verdict | None
    """None until it has ended."""
    running: bool = False
    interrupted: bool = False


@dataclass(frozen=True)
class Coming:
    name: str
    at: datetime


class Source(Protocol):
    """Each method raises `LinesimError` for what the user should be told."""

    @property
    def place(self) -> str: ...

    async def fresh(self) -> list[str]:
        """At first the runs in progress, and from then on those that have begun since it was last asked."""

    async def runs(self) -> list[Listed]:
        """The newest first."""

    def events(self, run: str) -> AsyncGenerator[Event, None]:
        """From the run's start to its end. Of calls that are already over, the verdict is enough."""

    async def call_events(self, run: str, call: str) -> list[Event]: ...

    async def schedules(self) -> list[Coming]:
        """The soonest first."""

    def sound(self, run: str, call: str) -> Sound: ...

    async def hang_up(self, run: str, call: str) -> None: ...

    async def cancel(self, run: str) -> None: ...

    async def rerun_command(self, run: str, call: str) -> str | None:
        """What `rerun` would start on this machine, for the user to see first."""

    async def rerun(self, run: str, call: str) -> None:
        """Places the call again, as a new run."""
