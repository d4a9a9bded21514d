"""Carries out one run. Every call that linesim places, from any front end, is dialled here."""

import asyncio
import contextlib
import copy
from collections.abc import AsyncIterator, Callable, Coroutine, Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Protocol, Self

from linesim.config.project import Project
from linesim.errors import LinesimError, internal_error
from linesim.judges.evaluator import Evaluator
from linesim.media.protocol import WorkerLost
from linesim.record import events
from linesim.record.call import CallRecord, CaseKey, Check, Stop
from linesim.record.control import CANCEL, take_requests
from linesim.record.events import Event, OnEvent
from linesim.record.pins import without_pins
from linesim.record.run import Run
from linesim.record.store import HOME, RunStore, StoreError, new_run_id
from linesim.record.writer import RunWriter, SharedRunWriter, run_ended, run_started
from linesim.runs.agents import is_demo, open_agents
from linesim.runs.call import Call, EventSet, Interrupted, Session, SpokenSession, TextSession, unless_set
from linesim.runs.call_data import call_data_notices
from linesim.runs.cases import Case, Planner, SpokenPlanner, TextPlanner, TextSetup
from linesim.runs.data.run import RunData
from linesim.runs.evaluation import open_evaluator
from linesim.runs.minutes import MinuteLimit
from linesim.runs.pacing import DialPacer
from linesim.runs.plan import Notice, RunPlan
from linesim.runs.runtime import PhoneProvider, Runtime, free_recognisers_for, is_crowded
from linesim.runs.speech_check import SpeechChecker
from linesim.runs.transcription import Transcriber
from linesim.speech.engines import voice_engine

_DEMO_CONCURRENCY = 2
UNJUDGED_CALLS_PER_SLOT = 3
_REQUESTS_EVERY_S = 0.25

Review = Callable[[CallRecord], None]
"""It may change a judged record before that is stored."""


@dataclass(frozen=True)
class Workload:
    """The calls that a mode has planned."""

    cases: Sequence[Case]
    concurrency: int
    notices: Sequence[Notice] = ()
    total: int | None = None
    """How many calls will be placed, if that is known."""
    required: Sequence[CaseKey] = ()
    """It has a key for each call that counts against the run if it is never placed."""
    other_shards: Sequence[Case] = ()
    """The cases that other shards place, whose unique values this one must leave to them."""


class Mode(Protocol):
    """A kind of run, which chooses the cases to place."""

    @property
    def plan(self) -> RunPlan: ...

    def prepare(self, planner: Planner) -> Workload:
        """Plan the calls. This blocks while their speech is synthesised."""

    async def run(self, runner: "Runner") -> None: ...


class Runner:
    """Places, judges and stores the calls of one run. What it starts ends when its block does."""

    planner: Planner
    evaluator: Evaluator
    workload: Workload
    writer: RunWriter

    def __init__(
        self,
        plan: RunPlan,
        runtime: Runtime,
        on_event: OnEvent = lambda event: None,
        on_call: Callable[[CallRecord], None] = lambda record: None,
        *,
        run_id: str | None = None,
        folder: Path | None = None,
        interrupted: asyncio.Event | None = None,
    ) -> None:
        """`on_call` is given each finished call, as it was stored."""
        self.plan, self._runtime, self._on_event, self._on_call = plan, runtime, on_event, on_call
        self.run_id = run_id or new_run_id(datetime.now(UTC))
        self.store = run_store(plan.project, self.run_id, folder)
        self.interrupted = interrupted or asyncio.Event()
        """Setting it hangs up every call, and ends the run."""
        self.media: tuple[PhoneProvider, Transcriber] | None = None
        self.minutes = MinuteLimit(plan.project.config.run.max_minutes if plan.spec.voice else None)
        self._started, self._data = contextlib.AsyncExitStack(), RunData(plan)
        self._live: dict[str, Call] = {}
        self._pacer = DialPacer()
        self._failure: Exception | None = None

    async def __aenter__(self) -> Self:
        self._started.push_async_callback(self.plan.close_models)
        self._started.callback(self._data.close)
        return self

    async def __aexit__(self, *error: Any) -> None:
        await self._started.__aexit__(*error)

    async def start(self) -> None:
        """Set up the judges, load the models and start the agents."""
        plan = self.plan
        self.store.check_free()
        goldens = [
            each.golden for each in plan.scenarios if not plan.spec.voice or each.golden.history is None
        ]
        self.evaluator = await self._started.enter_async_context(open_evaluator(plan.project, goldens))
        self._notify([*plan.notices, *plan.line_notices(), *plan.caller_notices()])
        self.planner = await self.open_planner()

    async def open_planner(self) -> Planner:
        if self.plan.spec.voice:
            return await self.start_agents(self.plan.agent_names)
        return await self._started.enter_async_context(contextlib.aclosing(TextPlanner(self.plan)))

    async def start_agents(self, names: Sequence[str]) -> SpokenPlanner:
        """Get ready for real calls to these agents, and start the demo agent if it is among them."""
        project, spec, enter = self.plan.project, self.plan.spec, self._started.enter_async_context
        voice_engine(project.config.run.tts)  # An unknown name is refused before the slow work of starting.
        if self.media is None:
            with_demo = any(is_demo(project, name) for name in names)
            media = self._runtime.open_media(project, spec.cluster, self.plan.languages, with_demo=with_demo)
            phones, transcriber, warnings = await enter(media)
            self.media = phones, transcriber
            self._notify(Notice("Note", warning) for warning in warnings)
        agents = await enter(open_agents(project, names, spec.agent_log, spec.faults, spec.prompt))
        for agent in agents:
            await self.media[0].prepare(agent)
        by_name = dict(zip(names, agents, strict=True))
        voices = self._runtime.voices(project, agents, self.plan.callers.only_voice)
        checker = SpeechChecker(lambda: free_recognisers_for(project), voices.alternative)
        return SpokenPlanner(self.plan, by_name, voices, checker)

    async def prepare(self, mode: Mode) -> Workload:
        workload = await self._runtime.run_blocking(lambda: mode.prepare(self.planner))
        cases = await self._runtime.run_blocking(
            lambda: self._data.prepare(workload.cases, workload.other_shards)
        )
        self.workload = replace(workload, cases=cases)
        self._notify(self.plan.agent_notices(self.planner.addresses))
        self._notify([*self.planner.notices, *self.workload.notices])
        placed = (case for case in self.workload.cases if case.skip_reason is None)
        self._notify(call_data_notices((case.setup.agent, case.golden) for case in placed))
        if isinstance(self.planner, SpokenPlanner):
            self._notify(self.plan.cost_notices(self.planner.agents))
        return self.workload

    async def run(self, mode: Mode) -> Run | None:
        """Place the prepared calls. Return the run without its calls, or None if it was interrupted before it began."""
        workload = self.workload
        async with contextlib.AsyncExitStack() as stack:
            reserving = self._runtime.reserve_calls(workload.concurrency, voice=self.plan.spec.voice)
            with contextlib.suppress(EventSet):
                await unless_set([self.interrupted], stack.enter_async_context(reserving))
            if self.interrupted.is_set():
                return None
            cells = self.store.redacted_event(events.cells(case.key for case in workload.cases))
            self._on_event(replace(cells, facts=cells.facts | {"folder": str(self.store.folder)}))
            async with self.writing(workload.total, workload.required, concurrency=workload.concurrency):
                await mode.run(self)
        return self.writer.run

    @contextlib.asynccontextmanager
    async def writing(
        self,
        total: int | None = None,
        required: Iterable[CaseKey] = (),
        *,
        concurrency: int = 1,
        shared: bool = False,
    ) -> AsyncIterator[None]:
        """Keep the run's folder, and obey the requests that other processes leave in it.

        Several processes may write a `shared` run. If results could not be stored, the block ends with that error.
        """
        try:
            self.store.create()
        except StoreError:
            if not (shared and self.store.run_file.exists()):
                raise
        if shared:
            self._data.share(self.store.claim_value)
        run = self.plan.new_run(self.run_id)
        self.writer = (SharedRunWriter if shared else RunWriter)(
            run, self.store, required, self.plan.project.folder
        )
        self._dialling = asyncio.Semaphore(concurrency)
        self._unjudged = asyncio.Semaphore(concurrency * UNJUDGED_CALLS_PER_SLOT)
        serving, finished = asyncio.create_task(self._serve_requests()), False
        saving = asyncio.create_task(self.writer.keep_saving(self.fail))
        try:
            self.writer.open(total)
            self._announce(run_started(run, total))
            yield
            finished = True
        finally:
            serving.cancel()
            saving.cancel()
            run.error = None if self._failure is None else str(self._failure)
            self.writer.close(interrupted=self.interrupted.is_set() or not finished)
            self._announce(run_ended(run))
        if self._failure is not None:
            raise self._failure

    def for_retries(self, plan: RunPlan, folder: Path) -> "Runner":
        """Return a silent runner for another run in `folder`, with the same agents and judges."""
        other = copy.copy(self)
        other.plan, other.run_id, other.interrupted = plan, folder.name, asyncio.Event()
        other.store = run_store(plan.project, folder.name, folder)
        other._on_event, other._on_call = lambda event: None, lambda record: None
        return other

    async def place(
        self, case: Case, position: int | None = None, review: Review = lambda record: None
    ) -> CallRecord | None:
        """Place and judge one call, once there is a free slot. Return None if the run ends before that.

        A call is judged while the next one is placed, but only a few may wait for that.
        """
        try:
            async with self._unjudged:
                async with self._dialling:
                    if self.interrupted.is_set():
                        return None
                    session = await self.dial(case)
                return await self.conclude(session, position, review)
        except Exception as error:
            self.fail(error)
            return None

    async def dial(self, case: Case) -> Session:
        """Conduct one call to its end. Whatever goes wrong in it, it is hung up and its record says why."""
        if self.minutes.is_reached:
            case = replace(case, exceeded_limit=self.minutes.reason)
        async with self._data.around_call(case, self._begin) as session:
            await self._conduct(session)
        return session

    async def _conduct(self, session: Session) -> None:
        call, case = session.call, session.call.case
        persona = None if case.persona is None else case.persona.begin_call(session.on_utterance)
        if case.obstacle is None and call.record.stopped is None:
            self._live[call.record.id] = call
            try:
                with self.minutes.counting(call.hang_up):
                    await _recording_errors(call, session.talk(persona))
            finally:
                del self._live[call.record.id]
                call.hang_up_requested.clear()
            self._note_recording(call)
        if case.persona and persona:
            case.persona.end_call(persona, call.record)

    async def conclude(
        self, session: Session, position: int | None = None, review: Review = lambda record: None
    ) -> CallRecord:
        """Judge and store a call that has ended."""
        call, record = session.call, session.call.record
        if (obstacle := call.case.obstacle) is None:
            await _recording_errors(call, call.unless_interrupted(self._collect_and_judge(session)))
            if not record.checks:
                await self.evaluator.judge(record, call.recording)
            review(record)
        else:
            skipped = call.case.skip_reason is not None
            record.verdict = "skipped" if skipped else "not_judged"
            record.stopped = None if skipped else Stop(cause="not_placed", reason=obstacle)
            record.checks = [Check(judge="completed", verdict=record.verdict, reason=obstacle)]
        return self._save(record, position)

    @contextlib.asynccontextmanager
    async def open_call(self, case: Case, recording: Path | None = None) -> AsyncIterator[SpokenSession]:
        """Yield a real call for the program to conduct, and store it unjudged afterwards.

        With a `recording`, the audio goes to that file and nothing else is stored.
        """
        if self.interrupted.is_set():
            raise Interrupted("the run was interrupted")
        if self.minutes.is_reached:
            raise Interrupted(self.minutes.reason)
        session = self._begin(case, recording)
        assert isinstance(session, SpokenSession)
        record = session.call.record
        self._live[record.id] = session.call
        try:
            with self.minutes.counting(session.call.hang_up):
                yield session
        finally:
            del self._live[record.id]
            if recording is None:
                self._note_recording(session.call)
                self._save(record, None)

    def emit(self, event: Event) -> None:
        """Add an event to the run's folder and pass it on, with its secrets redacted."""
        try:
            redacted = self.store.append(event)
        except StoreError as error:
            self.fail(error)
            redacted = self.store.redacted_event(event)
        self._on_event(redacted)

    def fail(self, error: Exception) -> None:
        """Hang up every call, because results can no longer be stored. The run ends with the first such error."""
        self._failure = self._failure or error
        self.interrupted.set()

    def _begin(self, case: Case, recording: Path | None = None) -> Session:
        call = Call(case, self.plan.project, self.interrupted, self._announce if recording else self.emit)
        session = self._open_session(call)
        call.recording = recording or self.store.begin_call(call.record.id)
        if recording is None:
            self.store.save_begun(call.record)
            self.emit(events.planned(call.record))
        return session

    def _open_session(self, call: Call) -> Session:
        if isinstance(setup := call.case.setup, TextSetup):
            return TextSession(call, setup)
        assert self.media is not None
        phones, transcriber = self.media
        phones.check_up()
        crowded = self._runtime.is_crowded or is_crowded(self.plan.project.config.run.concurrency)
        return SpokenSession(call, setup, phones, transcriber, self._pacer, crowded=crowded)

    def _note_recording(self, call: Call) -> None:
        if call.recording.exists():
            call.record.recording = call.recording.relative_to(self.store.folder).as_posix()

    async def _collect_and_judge(self, session: Session) -> None:
        await session.collect_evidence()
        self.emit(events.transcribed(without_pins(session.call.record, self.plan.project.secrets)))
        await self.evaluator.judge(session.call.record, session.call.recording)

    def _save(self, record: CallRecord, position: int | None) -> CallRecord:
        with self._data.storing(record):
            stored = self.writer.save_call(record, position)
        self.emit(events.judged(stored))
        self._on_call(stored)
        return stored

    def _notify(self, notices: Iterable[Notice]) -> None:
        for label, text in notices:
            self._announce(Event("", "notice", None, {"label": label, "text": text}))

    def _announce(self, event: Event) -> None:
        """Pass an event on with its secrets redacted, and do not store it."""
        self._on_event(self.store.redacted_event(event))

    async def _serve_requests(self) -> None:
        """Obey requests to cancel or hang up."""
        while True:
            await asyncio.sleep(_REQUESTS_EVERY_S)
            for request in take_requests(self.store.folder, [CANCEL, *self._live]):
                (self.interrupted if request == CANCEL else self._live[request].hang_up_requested).set()


def run_store(project: Project, run_id: str, folder: Path | None = None) -> RunStore:
    return RunStore(folder or project.folder / HOME / "runs" / run_id, project.secrets)


def choose_concurrency(plan: RunPlan, planner: Planner, calls: int) -> int:
    """Return how many calls to place at once. A person follows a simulation, so that has one unless more are asked."""
    project = plan.project
    only_demo = all(is_demo(project, name) for name in planner.addresses)
    default = _DEMO_CONCURRENCY if only_demo and plan.spec.mode != "simulate" else 1
    concurrency = min(project.config.run.concurrency or default, calls)
    if planner.max_concurrency is not None and concurrency > planner.max_concurrency:
        raise LinesimError(
            f"This transport holds {planner.max_concurrency} calls at once. "
            "Lower --concurrency or, for pjsua2, use --sip-stack builtin."
        )
    return concurrency


async def _recording_errors(call: Call, work: Coroutine[Any, Any, None]) -> None:
    """Await a part of the call, and put any error in its record as the reason why it stopped."""
    try:
        await work
    except (Interrupted, WorkerLost) as why:
        if call.record.stopped is None or call.record.stopped.cause != "interrupted":
            call.record.stopped = Stop(cause="interrupted", reason=str(why))
    except Exception as error:
        reason = str(error if isinstance(error, LinesimError) else internal_error(error))
        call.record.stopped = Stop(cause="fault", reason=reason)
