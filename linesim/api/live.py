"""Runs a program's calls. Calls that overlap share one runner, which the last of them closes."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable, Coroutine
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from linesim.api.results import Disconnected, ExpectationFailed, HungUp, Unreachable
from linesim.api.steps import ProgramCaller
from linesim.caller.conversation import Conversation, Stopped
from linesim.config.project import Project
from linesim.config.spec import RunSpec
from linesim.errors import LinesimError
from linesim.line.conditions import Line
from linesim.record.call import CallRecord, Stop
from linesim.record.turn import Turn
from linesim.record.unsure import mark_unsure
from linesim.runs.agents import check_agents
from linesim.runs.call import Interrupted, SpokenSession
from linesim.runs.cases import SpokenPlanner
from linesim.runs.evaluation import open_evaluator
from linesim.runs.plan import plan_run
from linesim.runs.runner import Runner
from linesim.runs.runtime import Runtime
from linesim.runs.settings import SINGLE_CALL_SETTINGS
from linesim.scenarios.defaults import with_project_expect
from linesim.scenarios.step import MAX_STEPS
from linesim.transports.connection import CallFailed

T = TypeVar("T")
OpenCall = contextlib.AbstractAsyncContextManager[SpokenSession]

_CALL_NAME = "python"


class SharedRunner:
    """The runner, the agents and the run folder of the calls that are open in one project."""

    def __init__(self, project: Project, first_agent: str) -> None:
        self.users = 0
        self.started = contextlib.AsyncExitStack()
        spec = RunSpec(voice=True, agents=[first_agent], settings=SINGLE_CALL_SETTINGS)
        plan, runtime = plan_run(spec, project), Runtime()
        self._runner = self.started.push_async_exit(Runner(plan, self.started.push_async_exit(runtime)))
        self._starting = asyncio.Lock()
        self._planners: dict[str, SpokenPlanner] = {}
        self._is_writing = False

    async def open_call(
        self,
        agent: str,
        line: Line,
        seed: int,
        recording: Path | None,
        *,
        greeting: bool,
        skipped: bool | list[str],
    ) -> OpenCall:
        async with self._starting:
            if agent not in self._planners:
                check_agents(self._runner.plan.project, [agent], None)
                self._planners[agent] = await self._runner.start_agents([agent])
            case = await asyncio.to_thread(
                self._planners[agent].unscripted_case, _CALL_NAME, line, seed, greeting=greeting
            )
            golden = case.golden.model_copy(update={"skip_defaults": skipped})
            case = replace(case, golden=with_project_expect(golden, self._runner.plan.project.config.expect))
            if recording is None and not self._is_writing:
                await self.started.enter_async_context(self._runner.writing())
                self._is_writing = True
        return self._runner.open_call(case, recording)


class LiveCall:
    """One call of a program's, from dialling until it is stored."""

    record: CallRecord
    recording: Path

    def __init__(self) -> None:
        self._stored, self._connected = contextlib.AsyncExitStack(), contextlib.AsyncExitStack()
        self._open: tuple[SpokenSession, Conversation, ProgramCaller] | None = None
        self._step: asyncio.Future[Any] | None = None
        self._hanging_up = asyncio.Lock()
        self._failures: list[str] = []

    async def dial(self, opening: OpenCall, *, greeting: bool) -> None:
        """Dial the call. It must be hung up afterwards, whatever this raises."""
        session = await self._stored.enter_async_context(opening)
        self.record, self.recording = session.call.record, session.call.recording
        conversation = await self._connected.enter_async_context(session.conversation())
        self._open = session, conversation, ProgramCaller(conversation, session.setup, greeting=greeting)
        try:
            await self._unless_interrupted(session, conversation.dial())
        except CallFailed as failure:
            self.record.stopped = Stop.from_failed_dial(failure)
            raise Unreachable(session.call.project.secrets.redact(failure.reason)) from None

    async def do(self, step: Callable[[ProgramCaller], Coroutine[Any, Any, T]]) -> T:
        if self._open is None or self._hanging_up.locked():
            raise LinesimError("The call has been hung up. Place another with linesim.call().")
        if self._step is not None:
            raise LinesimError("A call does one thing at a time. Await each step before the next.")
        session, _, caller = self._open
        redact = session.call.project.secrets.redact
        self._step = task = asyncio.ensure_future(self._unless_interrupted(session, step(caller)))
        try:
            return await task
        except asyncio.CancelledError:
            if (waiter := asyncio.current_task()) is not None and waiter.cancelling():
                raise
            raise LinesimError("Another task hung up while this step was under way.") from None
        except Stopped as stopped:
            raise (HungUp if stopped.stop.cause == "hung_up" else Disconnected)(
                redact(str(stopped))
            ) from None
        except LinesimError as error:
            error.args = (redact(str(error)),)
            raise error.with_traceback(None) from None
        finally:
            self._step = None

    async def hang_up(self, *, transcribe: bool = True) -> None:
        await _finish_despite_cancellation(self._hang_up(transcribe))

    async def _unless_interrupted(self, session: SpokenSession, work: Coroutine[Any, Any, T]) -> T:
        try:
            return await session.call.unless_interrupted(work)
        except Interrupted as why:
            self.record.stopped = Stop(cause="interrupted", reason=str(why))
            raise

    async def _hang_up(self, transcribe: bool) -> None:
        async with self._hanging_up, self._stored:
            if self._step is not None:
                self._step.cancel()
            opened, self._open = self._open, None
            await self._connected.aclose()
            if opened is None:
                return
            record, (session, conversation, caller) = self.record, opened
            conversation.stalls = record.stalls
            record.golden = record.golden.model_copy(
                update={"input": caller.steps[:MAX_STEPS] or record.golden.input}
            )
            try:
                if transcribe:
                    await caller.transcript.transcribe(record.turns)
            finally:
                record.turns = caller.transcript.turns(record.speech)
                record.timing = record.measure_timing()
                mark_unsure(record)
            if transcribe and record.golden.own_expect is not None and record.answered_ms is not None:
                await self._judge(session)

    async def _judge(self, session: SpokenSession) -> None:
        """Judge the call by the project's `[expect]`. It can break, but only the program knows whether it held."""
        record, project = self.record, session.call.project
        await session.collect_evidence()
        # The program decides which replies it waits for, so none is owed.
        steps = [step.model_copy(update={"reply": False}) for step in record.golden.input]
        judged = record.model_copy(update={"golden": record.golden.model_copy(update={"input": steps})})
        if not record.turns_of("caller"):  # The golden of a program that only listened has one silent step.
            end_ms = max((turn.end_ms for turn in record.turns), default=0)
            silence = Turn(speaker="caller", step=1, kind="silence", start_ms=end_ms, end_ms=end_ms)
            judged.turns = [*record.turns, silence]
        async with open_evaluator(project, [record.golden]) as evaluator:
            await evaluator.judge(judged, self.recording)
        record.checks = [check for check in judged.checks if check.project_wide]
        if any(check.verdict == "broken" for check in record.checks):
            record.verdict = "broken"
        failed = (check for check in record.checks if check.verdict in ("broken", "not_judged"))
        self._failures = [
            project.secrets.redact(f"{each.judge} is {each.verdict}: {each.reason}") for each in failed
        ]

    def raise_failed_expectations(self) -> None:
        if self._failures:
            raise ExpectationFailed("\n".join(self._failures))


_in_use: dict[tuple[asyncio.AbstractEventLoop, Path], SharedRunner] = {}


@contextlib.asynccontextmanager
async def shared_runner(project: Project, agent: str) -> AsyncIterator[SharedRunner]:
    key = asyncio.get_running_loop(), project.folder
    shared = _in_use.get(key) or _in_use.setdefault(key, SharedRunner(project, agent))
    shared.users += 1
    try:
        yield shared
    finally:
        shared.users -= 1
        if not shared.users:
            del _in_use[key]
            await _finish_despite_cancellation(shared.started.aclose())


async def _finish_despite_cancellation(work: Coroutine[Any, Any, object]) -> None:
    """Await the work to its end. A cancellation that comes meanwhile is raised afterwards."""
    task, cancelled = asyncio.create_task(work), None
    while not task.done():
        try:
            await asyncio.wait([task])
        except asyncio.CancelledError as error:
            cancelled = error
    try:
        task.result()
    finally:
        if cancelled is not None:
            raise cancelled
