"""`linesim.call`, and the call that it yields. Arguments are checked by the rules that hold for a golden."""

import contextlib
import os
from collections.abc import AsyncIterator, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any, Literal

from pydantic import TypeAdapter, ValidationError

from linesim.api.live import LiveCall, shared_runner
from linesim.api.results import Delivered, Reply, Turn
from linesim.config.project import Project
from linesim.errors import LinesimError
from linesim.line.conditions import Line
from linesim.record.call import CallSummary
from linesim.runs.agents import choose_agent
from linesim.runs.plan import anchored_project
from linesim.scenarios.skipping import SkippedOfProject
from linesim.scenarios.step import Step
from linesim.userfiles.output import AUDIO_KINDS, check_output
from linesim.userfiles.validation import validation_message

_MAX_WAIT_MS = 600_000


class Call:
    """A call that has been answered. Only `linesim.call` makes one."""

    _live: LiveCall

    async def listen(self, *, timeout_ms: float | None = None, gap_ms: float | None = None) -> Reply:
        """Return what the agent says next. It must begin within `timeout_ms`, and has ended after `gap_ms` of quiet."""
        if timeout_ms is not None:
            _check_wait("timeout_ms", timeout_ms, 500)
        if gap_ms is not None:
            _check_wait("gap_ms", gap_ms, 300)
        return Reply(
            **_public_fields(Reply, await self._live.do(lambda steps: steps.listen(timeout_ms, gap_ms)))
        )

    async def say(self, text: str) -> None:
        """Speak now, and return after the last word. `[pause 800ms]` in the text is a pause."""
        await self._live.do(lambda steps: steps.take(_step("say", text)))

    async def play(self, path: str | os.PathLike[str]) -> None:
        """Play a recording now, and return at its end."""
        await self._live.do(lambda steps: steps.take(_step("play", os.fspath(path))))

    async def dtmf(self, keys: str, *, after_ms: float | None = None) -> None:
        """Press keys, now or `after_ms` into the agent's reply: 0-9, *, # and A-D. A comma is a pause of 2 s."""
        await self._live.do(lambda steps: steps.take(_step("dtmf", keys, after=after_ms)))

    async def interrupt(self, text: str, *, after_ms: float = 1000) -> int | None:
        """Speak `after_ms` into the agent's reply, and return for how many milliseconds the agent talked on.

        The result is None if it was silent already.
        """
        return await self._live.do(lambda steps: steps.interrupt(_step("interrupt", text, after=after_ms)))

    async def backchannel(self, text: str = "mm-hm", *, after_ms: float = 1000) -> bool | None:
        """Murmur `after_ms` into the agent's reply, and return whether it was still talking a second later.

        The result is None if it was silent already.
        """
        return await self._live.do(lambda steps: steps.distract(_step("backchannel", text, after=after_ms)))

    async def cough(self, *, after_ms: float = 1000) -> bool | None:
        """Cough `after_ms` into the agent's reply, and return what `backchannel` would."""
        return await self._live.do(lambda steps: steps.distract(_step("cough", True, after=after_ms)))

    async def aside(self, text: str, *, after_ms: float | None = None) -> bool | None:
        """Have a second voice speak across the room: now, or with `after_ms` in the way of `backchannel`."""
        return await self._live.do(lambda steps: steps.distract(_step("aside", text, after=after_ms)))

    async def silence(self, duration_ms: float) -> None:
        """Say nothing. What the agent says meanwhile is kept for `listen`."""
        _check_wait("duration_ms", duration_ms, 100)
        await self._live.do(lambda steps: steps.keep_silent(duration_ms))

    async def hang_up(self, *, after_ms: float | None = None) -> None:
        """Hang up, now or `after_ms` into the agent's reply. Leaving the block hangs up too. It is safe to repeat."""
        if after_ms is not None and self._live.record.duration_ms is None:
            await self._live.do(lambda steps: steps.take(_step("hangup", True, after=after_ms)))
        await self._live.hang_up()

    @property
    def id(self) -> str:
        """What the agent got as `X-Linesim-Call-Id`."""
        return self._live.record.id

    @property
    def recording(self) -> Path:
        """A stereo WAV file: the caller as delivered on the left, the agent on the right."""
        return self._live.recording

    @property
    def turns(self) -> tuple[Turn, ...]:
        return tuple(Turn(**_public_fields(Turn, turn)) for turn in self._ended("turns").turns)

    @property
    def ended_by(self) -> Literal["agent", "caller"] | None:
        """Who hung up, or None if the connection broke."""
        return self._ended("ended_by").ended_by

    @property
    def delivered(self) -> Delivered:
        return Delivered(**_public_fields(Delivered, self._ended("delivered").line.delivered))

    def _ended(self, name: str) -> CallSummary:
        if self._live.record.duration_ms is None:
            raise LinesimError(f"call.{name} is known once the call is over: after the block, or hang_up().")
        return self._live.record


def _public_fields(public: type[Reply | Turn | Delivered], source: object) -> dict[str, Any]:
    return {field.name: getattr(source, field.name) for field in fields(public)}


@contextlib.asynccontextmanager
async def call(
    agent: str | None = None,
    *,
    line: Line | str | None = None,
    seed: int | None = None,
    greeting: bool = True,
    recording: str | os.PathLike[str] | None = None,
    skip_defaults: bool | Sequence[str] = False,
) -> AsyncIterator[Call]:
    """Call an address, a name from linesim.toml or "demo", and hang up when the block is left.

    `line` may be the name of a preset, or of a line in linesim.toml. `seed` decides its noise and losses.
    `greeting=False` is for an agent that does not speak first. `recording` takes the place of a run folder.
    `skip_defaults` leaves out some or all of the `[expect]` of linesim.toml, by which the call is judged at the end.
    """
    project = anchored_project()
    seed = project.config.run.seed if seed is None else seed
    if not isinstance(seed, int):
        raise LinesimError(f"seed is {seed!r}. Give a whole number.")
    resolved, path = _resolve_line(project, line), None if recording is None else _writable_wav(recording)
    name, skipped = choose_agent(project, agent), _skipped(skip_defaults)
    async with shared_runner(project, name) as shared:
        opening = await shared.open_call(name, resolved, seed, path, greeting=greeting, skipped=skipped)
        answered = Call()
        answered._live = live = LiveCall()
        try:
            await live.dial(opening, greeting=greeting)
            yield answered
        except BaseException as error:
            with contextlib.suppress(LinesimError):  # It would hide the first error.
                await live.hang_up(transcribe=isinstance(error, Exception))
            raise
        await live.hang_up()
        live.raise_failed_expectations()


def _skipped(value: bool | Sequence[str]) -> bool | list[str]:
    try:
        skipped: bool | list[str] = TypeAdapter(SkippedOfProject).validate_python(
            list(value) if isinstance(value, tuple) else value
        )
    except ValidationError as failure:
        raise LinesimError(f"skip_defaults: {validation_message(failure.errors()[0])}") from None
    return skipped


def _step(action: str, value: object, **more: Any) -> Step:
    try:
        return Step.model_validate({action: value} | {key: v for key, v in more.items() if v is not None})
    except ValidationError as failure:
        error = failure.errors()[0]
        what = "after_ms" if error["loc"] == ("after",) else f"{action}()"
        raise LinesimError(f"{what}: {validation_message(error)}") from None


def _check_wait(name: str, value: object, least_ms: int) -> None:
    if not isinstance(value, int | float) or not least_ms <= value <= _MAX_WAIT_MS:
        raise LinesimError(f"{name} is {value!r}. Give milliseconds, from {least_ms} to {_MAX_WAIT_MS}.")


def _resolve_line(project: Project, line: object) -> Line:
    if isinstance(line, str):
        return project.line(line)
    if line is not None and not isinstance(line, Line):
        raise LinesimError(f"line is {line!r}. Give a linesim.Line, or the name of one.")
    return line or Line()


def _writable_wav(recording: str | os.PathLike[str]) -> Path:
    path = Path(recording).absolute()
    if path.suffix.lower() != ".wav" or path.is_dir():
        raise LinesimError(f"recording is {path}. Give the path of a file that ends in .wav.")
    check_output(path, AUDIO_KINDS[".wav"])
    with contextlib.suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
    if not path.parent.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
        raise LinesimError(f"Cannot write {path}. Give the recording another place.")
    return path
