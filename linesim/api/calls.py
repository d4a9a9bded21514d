"""`linesim.call`, and the call that it gives."""

import contextlib
import os
from collections.abc import AsyncIterator
from dataclasses import fields
from pathlib import Path
from typing import Any, Literal

from linesim.api.arguments import check_wait, line_of, step_of, writable_wav
from linesim.api.placed import Placed, Wanted
from linesim.api.results import Delivered, Reply, Turn
from linesim.api.sharing import sharing
from linesim.errors import LinesimError
from linesim.line.conditions import Line
from linesim.record.call import CallSummary
from linesim.runs.agents import choose_agent
from linesim.runs.runtime import anchored_project


class Call:
    """A call that has been answered. Only `linesim.call` makes one."""

    _placed: Placed

    async def listen(self, *, timeout_ms: float | None = None, gap_ms: float | None = None) -> Reply:
        """What the agent says next: it must begin within `timeout_ms`, and has ended after `gap_ms` of quiet."""
        if timeout_ms is not None:
            check_wait("timeout_ms", timeout_ms, 500)
        if gap_ms is not None:
            check_wait("gap_ms", gap_ms, 300)
        return Reply(**_shown(Reply, await self._placed.do(lambda it: it.listen(timeout_ms, gap_ms))))

    async def say(self, text: str) -> None:
        """Speaks now, and returns after the last word. `[pause 800ms]` in the text is a pause."""
        await self._placed.do(lambda it: it.take(step_of("say", text)))

    async def play(self, path: str | os.PathLike[str]) -> None:
        """As `say`, with a recording."""
        await self._placed.do(lambda it: it.take(step_of("play", os.fspath(path))))

    async def dtmf(self, keys: str) -> None:
        """Presses keys: 0-9, *, # and A-D."""
        await self._placed.do(lambda it: it.take(step_of("dtmf", keys)))

    async def interrupt(self, text: str, *, after_ms: float = 1000) -> int | None:
        """Speaks `after_ms` into the agent's reply. Returns for how many milliseconds the agent talked on.

        None if it was silent already.
        """
        return await self._placed.do(lambda it: it.interrupt(step_of("interrupt", text, after=after_ms)))

    async def backchannel(self, text: str = "mm-hm", *, after_ms: float = 1000) -> bool | None:
        """Murmurs `after_ms` into the agent's reply. Returns whether the agent was still talking a second later.

        None if it was silent already.
        """
        return await self._placed.do(lambda it: it.distract(step_of("backchannel", text, after=after_ms)))

    async def cough(self, *, after_ms: float = 1000) -> bool | None:
        """As `backchannel`."""
        return await self._placed.do(lambda it: it.distract(step_of("cough", True, after=after_ms)))

    async def aside(self, text: str, *, after_ms: float | None = None) -> bool | None:
        """A second voice across the room. With `after_ms` as `backchannel`; without, it speaks now and gives None."""
        return await self._placed.do(lambda it: it.distract(step_of("aside", text, after=after_ms)))

    async def silence(self, duration_ms: float) -> None:
        """Says nothing. What the agent says meanwhile is kept for `listen`."""
        check_wait("duration_ms", duration_ms, 100)
        await self._placed.do(lambda it: it.keep_silent(duration_ms))

    async def hang_up(self) -> None:
        """Leaving the block does this too. It is safe to repeat."""
        await self._placed.hang_up()

    @property
    def id(self) -> str:
        """What the agent got as `X-Linesim-Call-Id`."""
        return self._placed.record.id

    @property
    def recording(self) -> Path:
        """A stereo WAV file: the caller as delivered on the left, the agent on the right."""
        return self._placed.recording

    @property
    def turns(self) -> tuple[Turn, ...]:
        return tuple(Turn(**_shown(Turn, turn)) for turn in self._ended("turns").turns)

    @property
    def ended_by(self) -> Literal["agent", "caller"] | None:
        """None if the connection broke."""
        return self._ended("ended_by").ended_by

    @property
    def delivered(self) -> Delivered:
        return Delivered(**_shown(Delivered, self._ended("delivered").line.delivered))

    def _ended(self, name: str) -> CallSummary:
        if self._placed.record.duration_ms is None:
            raise LinesimError(f"call.{name} is known once the call is over: after the block, or hang_up().")
        return self._placed.record


def _shown(public: type[Reply | Turn | Delivered], source: object) -> dict[str, Any]:
    return {field.name: getattr(source, field.name) for field in fields(public)}


@contextlib.asynccontextmanager
async def call(
    agent: str | None = None,
    *,
    line: Line | str | None = None,
    seed: int | None = None,
    greeting: bool = True,
    recording: str | os.PathLike[str] | None = None,
) -> AsyncIterator[Call]:
    """Calls an address, a name from linesim.toml or "demo", and hangs up when the block is left.

    `line` may be the name of a preset, or of a line in linesim.toml. `seed` decides its noise and losses.
    `greeting=False` is for an agent that does not speak first. `recording` takes the place of a run folder.
    """
    project = anchored_project()
    seed = project.config.run.seed if seed is None else seed
    if not isinstance(seed, int):
        raise LinesimError(f"seed is {seed!r}. Give a whole number.")
    wanted = Wanted(
        line_of(project, line), seed, greeting, None if recording is None else writable_wav(recording)
    )
    name = choose_agent(project, agent)
    async with sharing(project) as shared:
        answered = Call()
        answered._placed = placed = Placed(shared, *await shared.reach(name), wanted)
        await placed.pick_up_phone()
        try:
            await placed.dial()
            yield answered
        except BaseException as error:
            with contextlib.suppress(LinesimError):  # which would hide the first error
                await placed.hang_up(transcribe=isinstance(error, Exception))
            raise
        await placed.hang_up()
