"""Everything that can be settled before dialling: which calls to place, and the audio that they will say."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from linesim.caller.pickup import opening
from linesim.caller.rehearsal import Rehearsal
from linesim.caller.script import Script
from linesim.config.model import Config
from linesim.errors import LinesimError
from linesim.line.chance import Chance
from linesim.line.conditions import Line
from linesim.line.renderer import LinePlan
from linesim.line.speech import Speech
from linesim.record.run import Cell
from linesim.runs.agents import Agent
from linesim.scenarios.golden import Golden
from linesim.scenarios.load import Found
from linesim.scenarios.step import Step
from linesim.speech.engines import CALLER_VOICES, TELEVISION_VOICE, Voice, open_voice
from linesim.speech.spoken import base_language
from linesim.userfiles.document import Place

MAX_CALLS = 100_000


@dataclass(frozen=True)
class Case:
    """One call to place."""

    agent: Agent
    script: Script
    line: LinePlan
    voice: str

    @property
    def golden(self) -> Golden:
        return self.script.golden

    @property
    def cell(self) -> Cell:
        return self.golden.name, self.agent.name, self.line.line.label

    @property
    def inapplicable(self) -> str | None:
        """Why the call is skipped, if it is."""
        if self.golden.pickup != "hello" and not self.agent.calls_us:
            return f"`pickup: {self.golden.pickup}` is for an agent that calls us"
        return None


def caller_voice(asked: str | None, agents: Sequence[Agent]) -> str:
    """Never an agent's own: its echo canceller, or its speaker filter, could take the caller for itself."""
    taken = {_stem(voice) for agent in agents if (voice := agent.target.settings.voice)}
    if asked is not None and _stem(asked) in taken:
        raise LinesimError(
            f'"{asked}" is the agent\'s own voice. Give the caller another with --caller-voice.'
        )
    free = asked or next((name for name in CALLER_VOICES if _stem(name) not in taken), None)
    if free is None:
        raise LinesimError("The agents use all of the default voices. Name another with --caller-voice.")
    return free


def second_voice(tts: str, caller: Voice, agent: Agent) -> Voice:
    """For an aside: neither the caller's nor the agent's."""
    taken = {_stem(caller.name), _stem(agent.target.settings.voice or "")}
    return open_voice(
        tts, next(name for name in (TELEVISION_VOICE, *CALLER_VOICES) if _stem(name) not in taken)
    )


def check_recordings(goldens: Sequence[Found]) -> None:
    """A missing file is reported at once, before any model is fetched."""
    for found in goldens:
        for index, step in enumerate(found.golden.input):
            if step.play is not None and not (path := found.path_of(step.play)).is_file():
                cause = f"there is no audio file at {path}. Paths are relative to the golden's own file."
                raise found.error(("input", index, "play"), cause)


class Planner:
    def __init__(self, config: Config, voice: Voice) -> None:
        self._config, self._voice = config, voice

    def cases(self, goldens: Sequence[Found], agents: Sequence[Agent], lines: Sequence[Line]) -> list[Case]:
        """The whole matrix. A golden has the same chance on every line and with every agent."""
        run, cells = self._config.run, []
        for agent, line in itertools.product(agents, lines):
            plan = LinePlan.of(line, Chance(), agent.transport.rate)
            cells += [
                Case(agent, self._script(found, agent, plan), plan, self._voice.name) for found in goldens
            ]
        if len(cells) * run.iterations > MAX_CALLS:
            raise LinesimError(
                f"That is {len(cells) * run.iterations:,} calls. A run places {MAX_CALLS:,} at most."
            )
        return [
            replace(cell, line=replace(cell.line, chance=Chance(run.seed, cell.golden.name, iteration)))
            for iteration in range(1, run.iterations + 1)
            for cell in cells
        ]

    def _script(self, found: Found, agent: Agent, plan: LinePlan) -> Script:
        golden, run = self._with_defaults(found.golden, agent), self._config.run
        second = partial(second_voice, run.tts, self._voice, agent)
        rehearsal = Rehearsal(self._voice, second, plan.rate, plan.line.handset, golden.main_language)
        speech = [self._speech(found, ("input", n), step, rehearsal) for n, step in enumerate(golden.input)]
        answers = [
            self._speech(found, ("when", n), Step(say=when.say), rehearsal)
            for n, when in enumerate(golden.when)
        ]
        first = None
        if agent.calls_us and (
            golden.pickup == "voicemail" or (golden.pickup == "hello" and golden.greeting)
        ):
            first = rehearsal.sound(opening(golden.pickup, self._voice), golden.pickup)
        timeout_ms = golden.reply_timeout_ms or max(run.reply_timeout_ms, _longest_budget_ms(golden) + 1000)
        return Script(golden, speech, answers, timeout_ms, golden.reply_gap_ms or run.reply_gap_ms, first)

    def _speech(self, found: Found, place: Place, step: Step, rehearsal: Rehearsal) -> Speech:
        try:
            if (
                step.spoken
                and base_language(rehearsal.language) != "en"
                and self._config.run.caller_voice is None
            ):
                raise LinesimError(
                    f'the default voices speak English. For "{rehearsal.language}", give --caller-voice.'
                )
            return rehearsal.step(step, found.path_of)
        except LinesimError as error:
            raise found.error(place, str(error)) from None

    def _with_defaults(self, golden: Golden, agent: Agent) -> Golden:
        budgets = self._config.budgets.model_dump(exclude_none=True) if golden.input else {}
        unset = {name: value for name, value in budgets.items() if getattr(golden.expect, name) is None}
        language = golden.language or ([spoken] if (spoken := agent.target.settings.language) else [])
        return golden.model_copy(
            update={"expect": golden.expect.model_copy(update=unset), "language": language}
        )


def _longest_budget_ms(golden: Golden) -> float:
    names, steps = ("latency_ms", "answer_ms", "greeting_ms"), range(len(golden.input) + 1)
    return max(golden.budget(name, step) or 0 for name in names for step in steps)


def _stem(voice: str) -> str:
    return Path(voice).name.removesuffix(".onnx").casefold()
