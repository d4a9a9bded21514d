"""Gives each call of a run its test data: fills in its tags, and runs its hooks around it.

A call keeps its slot from the start of `setup` to the end of `teardown`, so that one call's hooks never overlap the
next call's when calls are placed one at a time.
"""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator, Sequence
from dataclasses import replace
from datetime import date, datetime
from typing import Any, TypeVar
from zoneinfo import ZoneInfo

from linesim.errors import LinesimError, internal_error
from linesim.record.call import CallRecord, CaseKey, Stop
from linesim.record.events import Event
from linesim.runs.call import EventSet, Interrupted, Session, SpokenSession, unless_set
from linesim.runs.cases import Case, SpokenSetup, TextSetup
from linesim.runs.data.call import CallVariables
from linesim.runs.data.cases import synthesise_known_lines, with_speech
from linesim.runs.data.hooks import HookFailed, check_hooks
from linesim.runs.data.pins import mask_call
from linesim.runs.plan import RunPlan
from linesim.scenarios.unique import CallDraws, UniqueValues
from linesim.speech.cache import without_storing
from linesim.speech.priority import RECOGNISER_NICENESS, low_priority_executor

T = TypeVar("T")

_MAX_SYNTHESISED_AHEAD = 200


class RunData:
    """The date and the unique values of one run, and the test data of its calls that are not yet stored."""

    def __init__(self, plan: RunPlan) -> None:
        self._project, self._settings, self._mode = plan.project, plan.project.config.run, plan.spec.mode
        self._unique, self._first_day = UniqueValues(self._settings.seed), self._current_day()
        self._shard = plan.spec.shard
        self._calls: dict[str, CallVariables] = {}
        # Synthesis has a thread of its own, since a live call waits for the recogniser's.
        self._speech_worker = low_priority_executor(RECOGNISER_NICENESS)

    def share(self, claim: Callable[[str], bool]) -> None:
        """Draw only the values that `claim` grants, because other processes place calls of this run too."""
        self._unique = UniqueValues(self._settings.seed, claim)

    def close(self) -> None:
        self._speech_worker.shutdown(wait=False, cancel_futures=True)

    def prepare(self, cases: Sequence[Case], other_shards: Sequence[Case] = ()) -> list[Case]:
        """Refuse what would fail in every call, and synthesise the lines that are known. This blocks.

        Cases that are placed once each get their unique values now, so that a pool that is too small is refused.
        Every shard draws for all the suite's cases in the same order, so no two of them give out one value.
        """
        own, cases, is_repeated = len(cases), [*cases, *other_shards], self._mode in ("soak", "margin")
        templated = [index for index, case in enumerate(cases) if case.template and not case.obstacle]
        if self._settings.draws and (is_repeated or len({cases[index].key for index in templated}) != 1):
            raise LinesimError("--draws gives one call the unique values that it had. Choose it with --grep.")
        for template in {
            id(each.hooks): each for case in cases[:own] if not case.obstacle and (each := case.template)
        }.values():
            check_hooks(template, self._project)
        self._unique.reserve(draw for case in cases for draw in case.earlier_draws.values())
        synthesised = 0
        for index in sorted(templated, key=lambda index: self._drawing_order(cases[index])):
            data = self._data_for(cases[index], UniqueValues(0) if is_repeated else self._unique)
            filled = data.fill()
            if index < own and (synthesised := synthesised + 1) <= _MAX_SYNTHESISED_AHEAD:
                synthesise_known_lines(filled, self._project.secrets)
            if not is_repeated:
                cases[index] = replace(cases[index], test_data=data.record)
        if (
            self._shard is not None
        ):  # The other shards cannot know of what is drawn after `setup`, or for a retry.
            self._unique.keep_to_share(*self._shard)
        return cases[:own]

    @contextlib.asynccontextmanager
    async def around_call(self, case: Case, begin: Callable[[Case], Session]) -> AsyncIterator[Session]:
        """Yield the session that `begin` makes, after `setup`. Its record is stopped if it must not be dialled."""
        if (template := case.template) is None:
            yield begin(case)
            return
        data = self._data_for(case, self._unique)
        if case.obstacle is None:
            try:
                check_hooks(template, self._project)
                case = data.fill()
            except LinesimError as error:
                case = replace(case, exceeded_limit=str(error))
        data.keep_secret([case.golden.vars, case.persona and case.persona.persona.vars])
        session = begin(replace(case, test_data=data.record))
        call = session.call
        data.recording = call.recording
        self._calls[call.record.id] = data
        if case.obstacle is not None:
            yield session
            return
        call.record.test_data = data.record
        try:
            await self._set_up(session, data)
            yield session
            if call.record.stopped is None or call.record.stopped.blames_agent:
                with contextlib.suppress(EventSet):
                    await unless_set([call.interrupted], data.verify(call))
        finally:
            await _to_its_end(data.tear_down(call))

    @contextlib.contextmanager
    def storing(self, record: CallRecord) -> Iterator[None]:
        """Take out of a judged record what must not be stored. Its secrets are forgotten when the block ends."""
        if (data := self._calls.pop(record.id, None)) is None:
            yield
            return
        with data.secrets:
            data.trim(record)
            mask_call(record, data.recording, self._project.secrets)
            yield

    async def _set_up(self, session: Session, data: CallVariables) -> None:
        call = session.call
        try:
            case = await _to_its_end(data.set_up(call)) or call.case
            if case.obstacle is not None:
                raise LinesimError(case.obstacle)
            if isinstance(case.setup, SpokenSetup):
                case, notes = await call.unless_interrupted(self._synthesise(case))
                for note in notes:
                    call.emit(Event(call.record.id, "warning", None, {"text": note}))
            if call.interrupted.is_set():
                raise Interrupted("the run was interrupted")
        except Interrupted as why:
            call.record.stopped = Stop(cause="interrupted", reason=str(why))
        except LinesimError as error:
            failed = "setup failed: " if isinstance(error, HookFailed) else ""
            call.record.stopped = Stop(cause="setup", reason=f"{failed}{error}")
        except Exception as error:
            call.record.stopped = Stop(cause="fault", reason=str(internal_error(error)))
        else:
            call.case, call.record.golden = case, case.golden
            if isinstance(case.setup, TextSetup):
                call.record.variant = case.setup.variant
            elif isinstance(session, SpokenSession):
                session.setup = case.setup

    async def _synthesise(self, case: Case) -> tuple[Case, list[str]]:
        synthesise = without_storing()(with_speech) if case.template and case.template.pins else with_speech
        return await asyncio.get_running_loop().run_in_executor(self._speech_worker, synthesise, case)

    def _data_for(self, case: Case, values: UniqueValues) -> CallVariables:
        given, earlier = case.test_data, {} if case.gate.retry_of else case.earlier_draws
        draws = CallDraws(values, given.draws.items() if given else (), self._indexes(case), earlier)
        today = given.today if given else self._current_day() if self._mode == "soak" else self._first_day
        return CallVariables(case, self._project, today, draws)

    def _drawing_order(self, case: Case) -> tuple[bool, int, CaseKey]:
        """Values that are asked for are taken first. The order of the goldens' files has no part in it."""
        return not self._indexes(case), case.iteration, case.key

    def _indexes(self, case: Case) -> list[int]:
        """The command that replays a later iteration places the earlier ones too, which draw as usual."""
        draws = self._settings.draws if case.iteration == self._settings.iterations else None
        return [int(each) for each in draws.split(",")] if draws else []

    def _current_day(self) -> date:
        if self._settings.today is not None:
            return date.fromisoformat(self._settings.today)
        return datetime.now(ZoneInfo(zone) if (zone := self._settings.timezone) else None).date()


async def _to_its_end(work: Coroutine[Any, Any, T]) -> T:
    """Await a hook even if the task is cancelled, so that `teardown` follows all that `setup` does."""
    task = asyncio.ensure_future(work)
    try:
        return await asyncio.shield(task)
    except asyncio.CancelledError:
        await asyncio.gather(task, return_exceptions=True)
        raise
