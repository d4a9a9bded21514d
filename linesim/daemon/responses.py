"""The bodies of the daemon's responses. The client imports this module, so it must stay light."""

from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Self

from pydantic import BaseModel

from linesim.record.call import Verdict

if TYPE_CHECKING:
    from linesim.record.run import Run

TOKEN_VARIABLE = "LINESIM_TOKEN"

RunState = Literal["queued", "running", "finished", "interrupted", "cancelled", "failed"]
"""A run that `failed` could not be started or stored. One that `finished` has a verdict, which may be broken."""


class RunInfo(BaseModel):
    """A stored or queued run. Fields that are not known yet are null."""

    id: str
    state: RunState
    kind: str | None = None
    label: str | None = None
    schedule: str | None = None
    verdict: Verdict | None = None
    flaky: int = 0
    quarantined: int = 0
    """The numbers of its results that held only on a retry, and that are quarantined."""
    started: datetime | None = None
    finished: datetime | None = None
    placed: int = 0
    """The number of calls in the run."""
    error: str | None = None
    folder: str | None = None
    """The run's folder on the daemon's machine."""

    @classmethod
    def from_run(cls, run: "Run", folder: Path, *, running: bool) -> Self:
        state: RunState = "interrupted" if run.interrupted else "finished"
        if run.finished is None:
            state = "running" if running else "interrupted"
        fields = run.model_dump(include={"kind", "label", "started", "finished", "placed"}, exclude_none=True)
        fields |= {"flaky": run.flaky, "quarantined": run.quarantined}
        verdict = None if run.finished is None else run.verdict
        return cls(id=folder.name, state=state, verdict=verdict, folder=str(folder), **fields)


class ScheduleInfo(BaseModel):
    """A schedule, and the time of its next run."""

    name: str
    cron: str
    timezone: str
    next: datetime | None
    last_run: str | None = None
    baseline: str | None = None


class Health(BaseModel):
    """Whether the daemon can carry out runs, and how many it has."""

    status: Literal["ok", "degraded"]
    version: str
    running: int
    queued: int
    problem: str | None = None


class Refusal(BaseModel):
    """The body of every error response."""

    detail: str
