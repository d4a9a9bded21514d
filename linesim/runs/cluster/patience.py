"""How long a silent scheduler, worker or run is waited for."""

import asyncio
import math
from collections.abc import Awaitable
from typing import TypeVar

import dask.config
from dask.utils import parse_timedelta

from linesim.errors import LinesimError

T = TypeVar("T")

_STEP_S = 0.25
_LEAST_S, _MOST_S = 1, 600


class Lost(LinesimError):
    """A part of the cluster has gone. That says nothing of the agent."""


def patience_s() -> float:
    written = dask.config.get("linesim.patience", "15s")
    try:
        seconds = float(parse_timedelta(written))
    except (ValueError, KeyError, TypeError, IndexError, AttributeError, StopIteration):
        seconds = math.nan
    if not _LEAST_S <= seconds <= _MOST_S:
        raise LinesimError(f'DASK_LINESIM__PATIENCE is "{written}". Give 1s to 10m, such as 30s.')
    return seconds


async def within(seconds: float, work: Awaitable[T]) -> T:
    """Counts short waits, so that time in which our own loop stood still is not held against the other side."""
    task = asyncio.ensure_future(work)
    try:
        for _ in range(math.ceil(seconds / _STEP_S)):
            if (await asyncio.wait([task], timeout=_STEP_S))[0]:
                return task.result()
        raise TimeoutError
    finally:
        task.cancel()
