"""Everything that can be settled before dialling: which calls to place, and the audio that they will say."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from linesim.audio.files import read_audio
from linesim.caller.pickup import opening
from linesim.caller.script import Script
from linesim.config.model import Config, RunConfig
from linesim.errors import LinesimError
from linesim.line.chance import Chance
from linesim.line.codecs import CODECS
from linesim.line.conditions import Line
from linesim.line.renderer import LinePlan
from linesim.line.speech import Speech, prepare_speech
from linesim.runs.agents import Agent
from linesim.scenarios.golden import Golden, Step
from linesim.scenarios.load import Found
from linesim.speech.engines import CALLER_VOICES, Voice
from linesim.speech.spoken import base_language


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

    def cases(self, goldens: Sequence[Found], agent: Agent, line: Line) -> Iterator[Case]:
        run = self._config.run
        rate = CODECS[line.codec].rate if line.codec else agent.transport.rate
        plan = LinePlan.of(line, Chance(), rate)
        scripts = [self._script(found, agent, rate, run) for found in goldens]
        for iteration in range(1, run.iterations + 1):
            for script in scripts:
                chance = Chance(run.seed, script.golden.name, iteration)
                yield Case(agent, script, replace(plan, chance=chance), self._voice.name)

    def _script(self, found: Found, agent: Agent, rate: int, run: RunConfig) -> Script:
        golden = self._with_defaults(found.golden, agent)
        speech = []
        for index, step in enumerate(golden.input):
            try:
                speech.append(self._speech(found, step, golden.main_language, rate))
            except LinesimError as error:
                raise found.error(("input", index), str(error)) from None
        timeout_ms = golden.reply_timeout_ms or max(run.reply_timeout_ms, _longest_budget_ms(golden) + 1000)
        first = None
        if agent.calls_us and (
            golden.pickup == "voicemail" or (golden.pickup == "hello" and golden.greeting)
        ):
            first = prepare_speech(opening(golden.pickup, self._voice), rate, golden.pickup)
        return Script(golden, speech, timeout_ms, golden.reply_gap_ms or run.reply_gap_ms, first)

    def _speech(self, found: Found, step: Step, language: str, rate: int) -> Speech:
        if step.play is not None:
            path = found.path_of(step.play)
            return prepare_speech(read_audio(path), rate, str(path))
        if base_language(language) != "en" and self._config.run.caller_voice is None:
            raise LinesimError(f'the default voices speak English. For "{language}", give --caller-voice.')
        return prepare_speech(self._voice.say(str(step.say)), rate, f'"{step.say}"')

    def _with_defaults(self, golden: Golden, agent: Agent) -> Golden:
        budgets = self._config.budgets.model_dump(exclude_none=True) if golden.input else {}
        unset = {name: value for name, value in budgets.items() if getattr(golden.expect, name) is None}
        language = golden.language or ([spoken] if (spoken := agent.target.settings.language) else [])
        return golden.model_copy(
            update={"expect": golden.expect.model_copy(update=unset), "language": language}
        )


def _longest_budget_ms(golden: Golden) -> float:
    return max(expect.latency_ms or 0 for expect in (golden.expect, *(step.expect for step in golden.input)))


def _stem(voice: str) -> str:
    return Path(voice).name.removesuffix(".onnx").casefold()
