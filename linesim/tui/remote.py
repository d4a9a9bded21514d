"""The runs of a daemon."""

import contextlib
from collections.abc import AsyncGenerator

from linesim.daemon.client import Client
from linesim.daemon.shapes import RunInfo
from linesim.errors import LinesimError
from linesim.record.events import Event
from linesim.reports.listen import Sound
from linesim.reports.text import one_line
from linesim.tui.retelling import past_call, past_run
from linesim.tui.source import MOST_LISTED, Coming, Listed

_AWAITED = ("queued", "running")


class DaemonSource:
    """A run's name is its id."""

    def __init__(self, client: Client) -> None:
        self._client, self.place = client, client.url
        self._seen: set[str] | None = None

    async def find(self, name: str) -> str:
        """`last`, or an id or the start of one."""
        ids = [run.id for run in await self._client.runs(MOST_LISTED)]
        fitting = ids[:1] if name == "last" else [each for each in ids if each.startswith(name)]
        if len(fitting) > 1:
            raise LinesimError(f'"{name}" fits several: {", ".join(fitting[:5])}. Give more of it.')
        return fitting[0] if fitting else (await self._client.run(name)).id

    async def fresh(self) -> list[str]:
        begun, seen = [run for run in await self._client.runs() if run.state != "queued"], self._seen
        self._seen = {run.id for run in begun}
        return [
            run.id for run in begun[::-1] if (run.state == "running" if seen is None else run.id not in seen)
        ]

    async def runs(self) -> list[Listed]:
        return list(map(_listed, await self._client.runs(MOST_LISTED)))

    async def events(self, run: str) -> AsyncGenerator[Event, None]:
        info = await self._client.run(run)
        async with contextlib.aclosing(self._client.events(run)) as events:
            if info.state in _AWAITED:
                async for event in events:
                    yield event
            elif info.started is not None:
                for event in past_run(
                    _listed(info), [each async for each in events], await self._client.calls(run)
                ):
                    yield event
        if error := (await self._client.run(run)).error:
            yield Event("", "warning", None, {"text": error})

    async def call_events(self, run: str, call: str) -> list[Event]:
        told = await self._client.call_events(run, call)
        try:
            return past_call(await self._client.call(run, call), told)
        except LinesimError:  # a call that was cut off has events, but no record
            return told

    async def schedules(self) -> list[Coming]:
        coming = [
            Coming(one_line(each.name), each.next) for each in await self._client.schedules() if each.next
        ]
        return sorted(coming, key=lambda each: each.at)

    def sound(self, run: str, call: str) -> Sound:
        return self._client.audio(run, call)

    async def hang_up(self, run: str, call: str) -> None:
        await self._client.hang_up(run, call)

    async def cancel(self, run: str) -> None:
        await self._client.cancel(run)

    async def rerun_command(self, run: str, call: str) -> None:
        return None

    async def rerun(self, run: str, call: str) -> None:
        await self._client.rerun(run, call)


def _listed(run: RunInfo) -> Listed:
    return Listed(
        name=run.id,
        id=run.id,
        kind=run.kind or "",
        label=run.label or run.schedule or "",
        started=run.started,
        calls=run.placed,
        verdict=None if run.state in _AWAITED else run.verdict,
        running=run.state in _AWAITED,
        interrupted=run.state in ("interrupted", "cancelled"),
    )
