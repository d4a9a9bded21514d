"""What the daemon answers with."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel

from linesim.record.call import Verdict

DEFAULT_PORT = 8750
TOKEN_VARIABLE = "LINESIM_TOKEN"

RunState = Literal["queued", "running", "finished", "interrupted", "cancelled", "failed"]
"""A run that `failed` could not be started, or kept. One that `finished` has a verdict, which may be broken."""


class RunInfo(BaseModel):
    """A run that is stored, or waits its turn. What it does not have yet is null."""

    id: str
    state: RunState
    kind: str | None = None
    label: str | None = None
    schedule: str | None = None
    verdict: Verdict | None = None
    started: datetime | None = None
    finished: datetime | None = None
    placed: int = 0
    """How many calls it holds."""
    error: str | None = None
    folder: str | None = None
    """On the daemon's machine."""


class ScheduleInfo(BaseModel):
    name: str
    cron: str
    timezone: str
    next: datetime | None
    last_run: str | None = None
    baseline: str | None = None


class Health(BaseModel):
    status: Literal["ok", "degraded"]
    version: str
    running: int
    queued: int
    problem: str | None = None


class Refusal(BaseModel):
    detail: str
