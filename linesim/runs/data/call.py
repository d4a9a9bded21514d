"""The vars of one call, and its `setup`, `verify` and `teardown`."""

import asyncio
import contextlib
from datetime import date
from pathlib import Path
from typing import Any

from linesim.clock import now
from linesim.config.project import Project
from linesim.errors import LinesimError, suggest_name
from linesim.judges.backend import judge_answer
from linesim.judges.checks import in_judge_thread
from linesim.record.call import CallRecord
from linesim.record.data import DataRecord, Verification
from linesim.record.events import Event
from linesim.record.redaction import secrets_in, without_secret_fields
from linesim.runs.call import Call
from linesim.runs.cases import Case
from linesim.runs.data.cases import expected_verifications, filled_case
from linesim.runs.data.hooks import HookFailed, call_hook
from linesim.runs.data.pins import read_pins, register_pins, with_hidden_pins
from linesim.scenarios.expressions import SetupValueMissing, Variables, plain_name
from linesim.scenarios.filling import Template, only_named
from linesim.scenarios.hooks import Hook, Verify
from linesim.scenarios.unique import CallDraws
from linesim.userfiles.text import FileError

_FIRST_POLL_S, _SLOWEST_POLL_S = 0.25, 2.0


class CallVariables:
    """The vars and the hooks of one call."""

    def __init__(self, case: Case, project: Project, today: date, draws: CallDraws) -> None:
        assert case.template is not None
        self.template: Template[Any] = case.template
        self._case, self._project, self._draws = case, project, draws
        row, self._returned = self.template.row, dict[str, Any]()
        place = None if row is None else f"{project.relative(row.path)}:{row.line}"
        self.record = DataRecord(today=today, row=place, has_hooks=bool(self.template.hooks.by_place()))
        self.record.draws = draws.made
        self.variables = self._variables(None)
        self.secrets = contextlib.ExitStack()
        self.recording = Path()

    def fill(self) -> Case:
        """Return the case with the values that are known so far. Raise `FileError` if a tag cannot be filled in."""
        template, variables = self.template, self.variables
        pins = read_pins(template, self._project.secrets)
        case = filled_case(self._case, template.fill(variables, pins), self._project.config)
        if secret := {name: pin for name, pin in pins.items() if pin is not None}:
            register_pins(secret.values(), case.golden, self._project.secrets)
            self.record.pins, case = list(secret), with_hidden_pins(case, secret.values())
        self.record.verifications = expected_verifications(template, variables)
        declared = template.hooks.setup.returns if template.hooks.setup else None
        self.record.returned = only_named(self._returned, {*variables.read, *map(plain_name, declared or ())})
        template.check_hooks(variables)
        return case

    def keep_secret(self, values: Any) -> None:
        self.secrets.enter_context(self._project.secrets.registered(secrets_in(values)))

    async def set_up(self, call: Call) -> Case | None:
        """Return the case with what `setup` returned, or None if there is no such hook."""
        if (setup := self.template.hooks.setup) is None:
            return None
        answer = await self._call(setup, call)
        self.keep_secret(answer)
        if isinstance(answer, dict):
            names = {plain_name(name) for name in setup.returns or answer}
            self._returned = only_named(answer, names)
        elif answer is not None and setup.python is not None:
            raise HookFailed(f"{setup.label} should return a dict of vars, or None")
        self.variables = self._variables(self._returned)
        for name in setup.returns or ():
            if not only_named(self._returned, {plain_name(name)}):
                hint = suggest_name(name, list(answer)[:30] if isinstance(answer, dict) else ())
                raise HookFailed(f'{setup.label} did not return "{name}". {hint}')
        try:
            return self.fill()
        except FileError as error:
            if isinstance(answer, dict):
                raise
            lacking = "a dict" if setup.python is not None else "a JSON object of up to 1 MB"
            raise HookFailed(
                f"{setup.label} gave no vars, since its answer is not {lacking}. {error}"
            ) from None

    async def verify(self, call: Call) -> None:
        ended = now()
        for hook, verification in zip(self.template.hooks.verify, self.record.verifications, strict=True):
            await asyncio.sleep(max(0, ended + hook.after / 1000 - now()))
            await self._poll(hook, verification, call)

    async def tear_down(self, call: Call) -> None:
        if (teardown := self.template.hooks.teardown) is None:
            return
        try:
            await self._call(teardown, call)
        except SetupValueMissing as name:
            self.record.teardown_problem = f'teardown was not sent, since it needs "{name}" from setup'
        except LinesimError as error:
            self.record.teardown_problem = f"teardown failed: {error}"
        stopped = call.record.stopped
        if self.record.teardown_problem and stopped is not None and not stopped.blames_agent:
            # The checks of such a call only say that it did not finish.
            call.emit(Event(call.record.id, "warning", None, {"text": self.record.teardown_problem}))

    def trim(self, record: CallRecord) -> None:
        """Keep only the values from `setup` that the call used, and redact every field with a secret's name."""
        unused = self._returned.keys() - self.record.returned.keys()
        kept = {name: value for name, value in record.golden.vars.items() if name not in unused}
        record.golden = record.golden.model_copy(update={"vars": without_secret_fields(kept)})
        self.record.returned = without_secret_fields(self.record.returned)
        for verification in self.record.verifications:
            verification.answer = without_secret_fields(verification.answer)
            verification.expected = without_secret_fields(verification.expected)

    async def _poll(self, hook: Verify, verification: Verification, call: Call) -> None:
        """Ask until the answer is the expected one or the time is up. Only the last answer or failure counts."""
        deadline, pause_s = now() + hook.wait / 1000, _FIRST_POLL_S
        while True:
            try:
                answer, problem = await self._call(hook, call), None
            except LinesimError as error:
                answer, problem = None, f"verify failed: {error}"
            self.keep_secret(answer)
            latest = verification.model_copy(update={"answer": answer, "problem": problem})
            judgement = await in_judge_thread(judge_answer, latest, call.record.golden.main_language)
            if judgement.verdict == "held" or now() >= deadline:
                verification.answer, verification.problem = answer, problem
                return
            await asyncio.sleep(min(pause_s, deadline - now()) + 1e-6)
            pause_s = min(2 * pause_s, _SLOWEST_POLL_S)

    async def _call(self, hook: Hook, call: Call) -> Any:
        variables = self.variables.for_hook(call.record.id)
        if hook.url is not None:
            with contextlib.suppress(LinesimError):
                headers = self.template.request(hook, variables, str)["headers"]
                self.keep_secret({name: value.rpartition(" ")[2] for name, value in headers.items()})
        return await call_hook(hook, self.template, variables, self._project)

    def _variables(self, returned: dict[str, Any] | None) -> Variables:
        language = self._case.golden.main_language
        return self.template.variables(self.record.today, language, self._draws.draw, returned)
