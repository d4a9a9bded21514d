"""Plans the calls of a run, and synthesises what they will say, before any of them is dialled."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, Protocol

from linesim.caller.keypad import KeypadCaller
from linesim.caller.pickup import synthesise_announcement, synthesise_hello
from linesim.caller.script import Script
from linesim.caller.synthesis import StepSynthesiser
from linesim.config.model import Config
from linesim.errors import LinesimError
from linesim.judges.checks import with_voice_advice
from linesim.line.conditions import Line
from linesim.line.renderer import LinePlan
from linesim.line.seeding import SeededRandom
from linesim.record.call import CaseKey
from linesim.record.data import DataRecord
from linesim.runs.agents import Agent, TextTarget, find_text_agent
from linesim.runs.call_data import call_data_obstacle
from linesim.runs.callers import CallerProfile
from linesim.runs.gate import Gate
from linesim.runs.personas import PersonaConfig
from linesim.runs.plan import TEXT_LINE, Notice, RunPlan
from linesim.runs.providers import provider_agents
from linesim.runs.speech_check import SpeechChecker
from linesim.scenarios.defaults import with_budgets, with_project_expect, without_project_expect
from linesim.scenarios.filling import Template, template_of
from linesim.scenarios.golden import Golden, ReplayedCall
from linesim.scenarios.load import LoadedGolden
from linesim.scenarios.step import Step
from linesim.scenarios.unique import Draw
from linesim.speech.engines import VoiceSource, release_model

MAX_CALLS = 100_000


@dataclass(frozen=True)
class SpokenSetup:
    """What a real call needs: the agent, the line and the caller's audio."""

    agent: Agent
    line: LinePlan
    script: Script
    synthesiser: StepSynthesiser
    caller: CallerProfile = field(default_factory=CallerProfile)
    checker: SpeechChecker | None = None

    def obstacle(self, golden: Golden) -> str | None:
        if golden.pickup != "hello" and not self.agent.calls_us:
            return f"`pickup: {golden.pickup}` is for an agent that calls us"
        return call_data_obstacle(self.agent, golden)


@dataclass(frozen=True)
class TextSetup:
    """What a call in text needs."""

    agent: TextTarget
    variant: str | None = None
    audio: dict[int, Path] = field(default_factory=dict)
    """The recording of each step that has one, for an agent that takes audio."""
    variant_number: int = 0

    def obstacle(self, golden: Golden) -> str | None:
        steps = [step for step in golden.input if not (step.is_audio_only or step.hangup)]
        if not steps:
            return with_voice_advice("it has no step that can be written")
        if not self.agent.client.takes_audio and any(
            step.play and not step.text for step in golden.all_steps
        ):
            return with_voice_advice('a recording has no "transcript" to send')
        return call_data_obstacle(self.agent, golden)


@dataclass(frozen=True)
class Case:
    """One planned call."""

    golden: Golden
    setup: SpokenSetup | TextSetup
    random: SeededRandom
    iteration: int = 1
    source: str | None = None
    """The file of the golden or the persona, relative to the project."""
    persona: PersonaConfig | None = None
    exceeded_limit: str | None = None
    """Why the run may place no more calls, if that was so when this one's turn came."""
    test_data: DataRecord | None = None
    """The date and the unique values that it has been given. Without them, it gets its own as it is dialled."""
    earlier_draws: Mapping[str, Draw] = field(default_factory=dict)
    """The unique values of the call in an earlier run that it repeats."""
    filled_from: Template[Any] | None = None
    keypad_caller: KeypadCaller | None = None
    """It chooses keys as the call goes on, in place of the golden's steps."""
    gate: Gate = field(default_factory=Gate)

    @property
    def template(self) -> Template[Any] | None:
        """The golden or the persona as it is written, if it is filled in for each call."""
        return self.filled_from or template_of(self.golden if self.persona is None else self.persona.persona)

    @property
    def key(self) -> CaseKey:
        name, setup = self.golden.name, self.setup
        if isinstance(setup, TextSetup):
            return CaseKey(name, setup.agent.name, TEXT_LINE)
        caller = setup.caller
        return CaseKey(
            name, setup.agent.name, setup.line.line.label, caller.voice_label or "", caller.pace or 1
        )

    @property
    def skip_reason(self) -> str | None:
        return skip_reason(self.golden, spoken=isinstance(self.setup, SpokenSetup))

    @property
    def obstacle(self) -> str | None:
        """Why the call will not be placed, if it will not."""
        return self.skip_reason or self.setup.obstacle(self.golden) or self.exceeded_limit

    def with_seed(self, seed: int) -> "Case":
        return replace(self, random=replace(self.random, seed=seed))


class Planner(Protocol):
    """Makes the cases for a run's agents."""

    @property
    def addresses(self) -> dict[str, str]:
        """The address of each agent that it has found so far, by name."""

    @property
    def max_concurrency(self) -> int | None:
        """How many calls the agents' transports can hold at once, if there is a limit."""

    @property
    def notices(self) -> Sequence[Notice]:
        """What the user must be told about the cases that it has made so far."""

    def cases(
        self,
        goldens: Sequence[LoadedGolden],
        persona: PersonaConfig | None = None,
        lines: Sequence[Line] | None = None,
        callers: Sequence[CallerProfile] | None = None,
    ) -> list[Case]:
        """Return a case for each iteration, agent, line, golden, voice and pace.

        With a `persona`, the one golden is its own. `lines` and `callers` replace the plan's.
        """


class SpokenPlanner:
    """Plans real calls."""

    def __init__(
        self,
        plan: RunPlan,
        agents: dict[str, Agent],
        voices: VoiceSource,
        checker: SpeechChecker | None = None,
    ) -> None:
        self._checker, self.notices = checker, checker.notices if checker else []
        self._plan, self._settings, self._voices = plan, plan.project.config.run, voices
        self.agents = list(agents.values())
        self.addresses = {name: agent.target.address for name, agent in agents.items()}
        limits = (agent.transport.max_calls for agent in self.agents)
        self.max_concurrency = min(filter(None, limits), default=None)

    def cases(
        self,
        goldens: Sequence[LoadedGolden],
        persona: PersonaConfig | None = None,
        lines: Sequence[Line] | None = None,
        callers: Sequence[CallerProfile] | None = None,
    ) -> list[Case]:
        matrix = [
            (loaded, agent, line, caller)
            for agent, line, loaded in itertools.product(self.agents, lines or self._plan.lines, goldens)
            for caller in callers
            or self._plan.callers.profiles(loaded.golden, is_persona=persona is not None)
        ]
        check_size(sum(self._plan.iterations_of(loaded.golden) for loaded, *_ in matrix))
        planned: dict[int, Case] = {}
        # One voice says all its lines, and its model is freed before the next is loaded.
        for voice in dict.fromkeys(caller.voice for *_, caller in matrix):
            own = {n: self._case(*row, persona) for n, row in enumerate(matrix) if row[-1].voice == voice}
            planned |= own
            if voice is not None and persona is None:
                for case in own.values():
                    assert isinstance(case.setup, SpokenSetup)
                    release_model(case.setup.synthesiser.voice)
        cases = [
            replace(planned[n], gate=self._plan.gate_of(row[0], persona)) for n, row in enumerate(matrix)
        ]
        return [
            replace(case, random=self._random(case.golden, case.iteration))
            for case in _each_iteration(cases, self._plan)
        ]

    def unscripted_case(self, name: str, line: Line, seed: int, *, greeting: bool = True) -> Case:
        """Return a call to the first agent, for a program that decides each step as the call goes on."""
        agent, random = self.agents[0], SeededRandom(seed, name)
        golden = Golden(name=name, input=[Step(silence=1000)], greeting=greeting)
        golden = with_language(golden, agent.target.settings.language)
        return Case(
            golden,
            self._setup(golden, agent, line, golden.main_language, self._plan.callers.profiles()[0]),
            random,
        )

    def _random(self, golden: Golden, iteration: int) -> SeededRandom:
        """A golden gets the same noise and losses on every line, with every agent, and in every voice."""
        is_overridden = golden.seed is None or "seed" in self._settings.model_fields_set
        replays = golden.replays or ReplayedCall(name=golden.name)
        seed = self._settings.seed if is_overridden else golden.seed
        return SeededRandom(seed or 0, replays.name, replays.iteration + iteration - 1)

    def _case(
        self,
        loaded: LoadedGolden,
        agent: Agent,
        line: Line,
        caller: CallerProfile,
        persona: PersonaConfig | None,
    ) -> Case:
        project = self._plan.project
        golden = with_defaults(
            loaded.golden.as_recorded(), project.config, agent.target.settings.language, spoken=True
        )
        language = golden.main_language if any(step.spoken for step in golden.all_steps) else "en"
        pace = 1 if persona is None else persona.persona.behaviour.pace
        setup = self._setup(golden, agent, self._plan.line_for(loaded, line), language, caller, pace)
        if persona is None:  # A persona's words are not known yet.
            setup = replace(setup, checker=self._checker)
        case = Case(
            golden, setup, SeededRandom(), source=project.relative(loaded.document.path), persona=persona
        )
        return case if case.obstacle or case.template else replace(case, setup=with_audio(setup, loaded))

    def _setup(
        self,
        golden: Golden,
        agent: Agent,
        line: Line,
        voice_language: str,
        caller: CallerProfile,
        own_pace: float = 1,
    ) -> SpokenSetup:
        plan, language = LinePlan.of(line, SeededRandom(), agent.transport.rate), golden.main_language
        voices = self._voices if caller.voice is None else self._voices.named(caller.voice)
        voice, bystander = voices.caller(voice_language), partial(voices.bystander, language)
        pace = own_pace * (caller.pace or 1)
        synthesiser = StepSynthesiser(voice, bystander, plan.rate, line.handset, language, pace)
        timeout_ms = golden.reply_timeout_ms or max(
            self._settings.reply_timeout_ms, _longest_budget_ms(golden) + 1000
        )
        script = Script(golden, [], timeout_ms, golden.reply_gap_ms or self._settings.reply_gap_ms)
        target = replace(agent.target, expects_greeting=golden.greeting)
        return SpokenSetup(replace(agent, target=target), plan, script, synthesiser, caller)


class TextPlanner:
    """Plans calls in text. It opens each agent when a golden first needs it, and must be closed."""

    max_concurrency = None
    notices = ()

    def __init__(self, plan: RunPlan) -> None:
        self._plan = plan
        self._agents: dict[Path | None, list[TextTarget]] = {}

    @property
    def addresses(self) -> dict[str, str]:
        return {agent.name: agent.address for agents in self._agents.values() for agent in agents}

    def cases(
        self,
        goldens: Sequence[LoadedGolden],
        persona: PersonaConfig | None = None,
        lines: Sequence[Line] | None = None,
        callers: Sequence[CallerProfile] | None = None,
    ) -> list[Case]:
        pairs = [(loaded, agent) for loaded in goldens for agent in self._agents_for(loaded)]
        check_size(sum(self._plan.iterations_of(loaded.golden) for loaded, _ in pairs))
        cases = [
            replace(case, persona=persona, gate=self._plan.gate_of(loaded, persona))
            for loaded, agent in pairs
            for case in self._variants(loaded, agent)
        ]
        return _each_iteration(cases, self._plan)

    async def aclose(self) -> None:
        for agent in itertools.chain(*self._agents.values()):
            await agent.client.close()

    def _agents_for(self, loaded: LoadedGolden) -> list[TextTarget]:
        project, spec = self._plan.project, self._plan.spec
        config_file = loaded.document.path if self._plan.uses_providers(loaded) else None
        if config_file not in self._agents:
            find = partial(
                find_text_agent, project, log=spec.agent_log, faults=spec.faults, prompt=spec.prompt
            )
            self._agents[config_file] = (
                provider_agents(project, loaded) if config_file else list(map(find, self._plan.agent_names))
            )
        return self._agents[config_file]

    def _variants(self, loaded: LoadedGolden, agent: TextTarget) -> Iterator[Case]:
        project, takes_audio = self._plan.project, agent.client.takes_audio
        whole = with_defaults(
            loaded.golden.as_recorded() if takes_audio else loaded.golden,
            project.config,
            agent.language,
            spoken=False,
        )
        random, source = SeededRandom(project.config.run.seed), project.relative(loaded.document.path)
        for variant_number, (variant, golden) in enumerate(whole.variants()):
            audio = {
                number: loaded.path_of(step.play).absolute()
                for number, step in enumerate(golden.all_steps, 1)
                if step.play and takes_audio
            }
            yield Case(golden, TextSetup(agent, variant, audio, variant_number), random, source=source)


def _each_iteration(cases: Sequence[Case], plan: RunPlan) -> list[Case]:
    """Return the first iteration of every case, then the second of each that has one, and so on."""
    repeated = (
        replace(case, iteration=each + 1) for case in cases for each in range(plan.iterations_of(case.golden))
    )
    return sorted(repeated, key=lambda case: case.iteration)


def skip_reason(golden: Golden, *, spoken: bool) -> str | None:
    """Return how the golden itself asks to be left out of this kind of run, if it does."""
    if golden.draft:
        return "it is a draft, not yet confirmed"
    if not spoken:
        return "it is spoken only (see --voice)" if golden.spoken_only else None
    return "a frozen conversation can only be written" if golden.history is not None else None


def check_size(calls: int) -> None:
    if calls > MAX_CALLS:
        raise LinesimError(f"That is {calls:,} calls. A run places {MAX_CALLS:,} at most.")


def with_defaults(golden: Golden, config: Config, language: str | None, *, spoken: bool) -> Golden:
    """Return the golden with the project's `[expect]`, the agent's language and, if it is spoken, the budgets."""
    golden = with_language(without_project_expect(golden), language)
    if spoken and (golden.input or golden.when):
        golden = golden.model_copy(update={"expect": with_budgets(golden.expect, config.budgets)})
    return with_project_expect(golden, config.expect)


def with_language(golden: Golden, language: str | None) -> Golden:
    return golden.model_copy(update={"language": golden.language or ([language] if language else [])})


def with_audio(setup: SpokenSetup, loaded: LoadedGolden) -> SpokenSetup:
    golden, synthesiser, checker = setup.script.golden, setup.synthesiser, setup.checker
    hello = announcement = None
    is_fixed = setup.caller.pace is not None

    speech, deliveries = [], {}
    for index, (place, step) in enumerate(zip(golden.step_places, golden.all_steps, strict=True)):
        locate = partial(loaded.error, place)
        try:
            speech.append(synthesiser.step(step, loaded.path_of))
            if checked := checker and checker.check(step, golden, synthesiser, locate, is_fixed=is_fixed):
                deliveries[index] = delivery = checked.delivery(synthesiser, is_fixed=is_fixed)
                if delivery.voice or delivery.pace:
                    voice, pace = checked.synthesiser.voice, checked.synthesiser.pace
                    speech[index] = replace(synthesiser, voice=voice, pace=pace).step(step)
        except LinesimError as error:
            raise locate(str(error)) from None
    if golden.pickup in ("voicemail", "screener"):
        try:
            announcement = synthesise_announcement(golden, synthesiser, loaded.path_of)
        except LinesimError as error:
            raise loaded.error((golden.pickup,), str(error)) from None
    if setup.agent.calls_us and golden.all_steps and golden.greeting:
        hello = synthesise_hello(synthesiser)
    script = replace(
        setup.script, speech=speech, opening=hello, announcement=announcement, step_deliveries=deliveries
    )
    return replace(setup, script=script)


def _longest_budget_ms(golden: Golden) -> float:
    expects = [golden.expect, *(step.expect for step in golden.all_steps)]
    names = ("latency_ms", "answer_ms", "greeting_ms")
    return max(getattr(expect, name, None) or 0 for name in names for expect in expects)
