"""Turns pytest's options into a `RunSpec`, and places the calls of one pytest process."""

import asyncio
import contextlib
import os
import re
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import pytest

from linesim.config.options import OPTIONS, OUT, SETTINGS
from linesim.config.project import CONFIG_FILE_NAME
from linesim.config.secrets import Secrets
from linesim.config.spec import RunSpec
from linesim.errors import LinesimError
from linesim.record.call import CallRecord, CaseKey
from linesim.record.events import Event
from linesim.record.store import new_run_id
from linesim.reports.text import printable
from linesim.runs.cases import Case, Planner
from linesim.runs.evaluation import open_evaluator
from linesim.runs.plan import anchored_project, plan_run
from linesim.runs.retries import place_with_retries
from linesim.runs.runner import Review, Runner
from linesim.runs.runtime import Runtime, interruptible
from linesim.scenarios.documents import SUFFIXES
from linesim.scenarios.load import LoadedGolden

_FLAGS = "|".join(option.flag for option in (*OPTIONS.values(), OUT) if option.pytest)
_FLAG = re.compile(rf"(?<![\w-])({_FLAGS})(?![\w-])")


class GoldenSession:
    """The run of one pytest process. Its calls are placed on an event loop that no other test sees."""

    def __init__(self, config: pytest.Config, asked: dict[str, Any]) -> None:
        """`asked` has the options and ini settings that were given. Mistakes in them are refused here."""
        paths = [_resolve_path(config, "goldens", each) for each in asked.get("goldens", [])]
        arguments = (config.invocation_params.dir / each.partition("::")[0] for each in config.args)
        self.named_files = [path for path in arguments if path.suffix.lower() in SUFFIXES and path.is_file()]
        if "voice" not in asked:  # The ini file may hold settings for the sessions that do place calls.
            unused = {name for name, option in SETTINGS.items() if option.needs_voice}
            asked = {
                name: asked[name]
                for name in asked
                if name not in unused or config.getoption(f"linesim_{name}")
            }
        spec = RunSpec.from_options(asked, paths=list(map(str, paths)))
        inside = [path / CONFIG_FILE_NAME if path.is_dir() else path for path in (*paths, *self.named_files)]
        self.plan = plan_run(spec, anchored_project(inside, spec.agents))
        self.paths = paths or [self.plan.project.folder / "goldens"]
        self.required: list[CaseKey] = []
        """It has a key for each call that the collected tests will place, in any process."""
        self.files_by_name: dict[str, Path] = {}
        shared_id = getattr(config, "workerinput", {}).get("linesim_run")
        self._is_shared, self._runtime = shared_id is not None, Runtime()
        out = _resolve_path(config, "out", asked["out"]) if "out" in asked else None
        run_id = shared_id or new_run_id(datetime.now(UTC))
        self.runner = Runner(self.plan, self._runtime, self._on_event, run_id=run_id, folder=out)
        self._notes = list(self.plan.callers.left_out_notes([]))
        self._notices_taken = 0
        if not self._is_shared:
            self.runner.store.check_free()
        self._loop = asyncio.Runner(loop_factory=asyncio.new_event_loop)
        self._started = contextlib.AsyncExitStack()
        self._planner: Planner | LinesimError | None = None
        self._cases: dict[str, list[Case]] = {}

    def place(self, loaded: LoadedGolden, key: CaseKey, iterations: Sequence[int]) -> list[CallRecord]:
        if (name := loaded.golden.name) not in self._cases:
            self._cases = {name: self._start().cases([loaded])}
        cases = [case for case in self._cases[name] if case.key == key and case.iteration in iterations]
        records = self._loop.run(self._place(loaded, cases))
        if self.runner.interrupted.is_set():
            raise KeyboardInterrupt
        return records

    def take_notes(self) -> list[str]:
        """Return the notes, such as those on the caller's lines, that have come since this was last called."""
        notices = (
            [] if self._planner is None or isinstance(self._planner, LinesimError) else self._planner.notices
        )
        notes = [*self._notes, *(notice.text for notice in notices[self._notices_taken :])]
        self._notes, self._notices_taken = [], len(notices)
        return [in_pytest_terms(note, self.plan.project.secrets) for note in notes]

    def _on_event(self, event: Event) -> None:
        if event.type == "notice":
            self._notes.append(event.facts["text"])

    def close(self) -> None:
        if self._planner is not None:
            with self._loop:
                self._loop.run(self._started.aclose())

    def _start(self) -> Planner:
        """Start the run. That is tried once, and a failure is every golden's."""

        async def start() -> Planner:
            await self._started.enter_async_context(self._runtime)
            await self._started.enter_async_context(self.runner)
            await self._started.enter_async_context(
                self.runner.writing(None, self.required, shared=self._is_shared)
            )
            return await self.runner.open_planner()

        if self._planner is None:
            self._planner = LinesimError(
                "The run could not be set up, for the reason that its first golden gives."
            )
            try:
                self._planner = self._loop.run(start())
            except LinesimError as error:
                self._planner = error
        if isinstance(self._planner, LinesimError):
            raise self._planner
        return self._planner

    async def _place(self, loaded: LoadedGolden, cases: Sequence[Case]) -> list[CallRecord]:
        runner, records = self.runner, []

        async def place(case: Case, review: Review) -> CallRecord:
            return await runner.conclude(await runner.dial(case), review=review)

        async with open_evaluator(self.plan.project, [loaded.golden]) as runner.evaluator:
            with interruptible(runner.interrupted):
                for case in cases:
                    if not runner.interrupted.is_set():
                        records += await place_with_retries(runner, case, place)
        runner.writer.save()
        return records


def in_pytest_terms(error: LinesimError | str, secrets: Secrets | None = None) -> str:
    """Return the message, with the prefix that the command line's flags have in pytest."""
    message = printable((secrets or Secrets(os.environ)).redact(str(error)))
    return _FLAG.sub(lambda match: f"--linesim{match[1][1:]}", message)


def _resolve_path(config: pytest.Config, name: str, written: str) -> Path:
    """A path from the ini file is relative to that file."""
    in_file = config.inipath is not None and not config.getoption(f"linesim_{name}")
    folder = config.inipath.parent if config.inipath and in_file else config.invocation_params.dir
    return Path(os.path.normpath(folder / Path(written).expanduser()))
