"""Resolves a `RunSpec` against the project's files. It starts nothing, and refuses every mistake that it can see."""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from linesim.config.project import Project
from linesim.config.spec import RunSpec
from linesim.demo.faults import parse_faults
from linesim.errors import LinesimError
from linesim.formatting import pluralise
from linesim.language.tables import without_wording
from linesim.line.conditions import Line
from linesim.record.call import CaseKey
from linesim.record.run import Run
from linesim.runs.agents import Agent, check_agents, choose_agent, is_demo
from linesim.runs.callers import CallerAxes, resolve_callers
from linesim.runs.gate import Gate, gate_for, gate_notes, iterations_for, measured_goldens
from linesim.runs.personas import PersonaConfig, load_persona, simulation_lines
from linesim.runs.providers import provider_label
from linesim.runs.settings import resolve_lines, with_settings
from linesim.scenarios.golden import Golden
from linesim.scenarios.load import (
    LoadedGolden,
    defaults_warnings,
    ignored_key_warnings,
    load_goldens,
    select_goldens,
    unfilled_tag_warnings,
)

TEXT_LINE = "written"
"""The label that a call in text has in place of a line's."""


class Notice(NamedTuple):
    """Something that the user is told before the first call."""

    label: str
    text: str


@dataclass(frozen=True)
class RunPlan:
    """A spec with its goldens, personas and lines loaded, and its settings laid over the project's."""

    project: Project
    spec: RunSpec
    goldens: Sequence[LoadedGolden] = ()
    personas: Sequence[PersonaConfig] = ()
    lines: Sequence[Line] = (Line(),)
    notices: Sequence[Notice] = ()
    """These say what was assumed in reading the spec."""
    callers: CallerAxes = field(default_factory=CallerAxes)

    @property
    def scenarios(self) -> list[LoadedGolden]:
        return [*self.goldens, *(persona.loaded for persona in self.personas)]

    @property
    def languages(self) -> set[str]:
        """The languages in which calls will be transcribed."""
        return set(self.call_languages) if self.project.config.run.recognise else set()

    @property
    def call_languages(self) -> list[str]:
        """Every language that a golden lists. One that lists none has its agent's."""
        listed = [each.golden.language or self.agents_languages for each in self.scenarios]
        return [language for each in listed or [self.agents_languages] for language in each]

    @property
    def agents_languages(self) -> list[str]:
        config = self.project.config
        names = self.spec.agents or ([config.default_agent] if config.default_agent else config.agents)
        return [getattr(config.agents.get(name), "language", None) or "en" for name in names] or ["en"]

    @property
    def agent_names(self) -> list[str]:
        return self.spec.agents or [choose_agent(self.project, None)]

    def uses_providers(self, loaded: LoadedGolden) -> bool:
        """Return whether the golden is from a promptfoo config whose own agents are to be called."""
        return not self.spec.voice and not self.spec.agents and bool(loaded.providers)

    def line_for(self, loaded: LoadedGolden, line: Line) -> Line:
        """Return the golden's own line if it has one and the run names none, or else the run's."""
        if loaded.golden.line is None or not line.is_unnamed_and_clean:
            return line
        try:
            return self.project.resolve_line(loaded.golden.line, loaded.folder_of("line"))
        except LinesimError as error:
            raise loaded.error(("line",), str(error)) from None

    def iterations_of(self, golden: Golden) -> int:
        return iterations_for(golden, self.project, self.spec.settings)

    def gate_of(self, loaded: LoadedGolden, persona: PersonaConfig | None = None) -> Gate:
        if self.spec.mode in ("soak", "margin"):
            return Gate()
        flag_rate = self.project.config.run.pass_rate if "pass_rate" in self.spec.settings else None
        return gate_for(loaded.golden if persona is None else persona.persona, self.project, flag_rate)

    def keys_of(self, loaded: LoadedGolden) -> list[CaseKey]:
        """Return the keys that the golden's calls will have."""
        names = map(provider_label, loaded.providers) if self.uses_providers(loaded) else self.agent_names
        agents = list(map(self.project.secrets.redact, names))
        lines = [self.line_for(loaded, line).label for line in self.lines] if self.spec.voice else [TEXT_LINE]
        return [
            CaseKey(loaded.golden.name, agent, line, caller.voice_label or "", caller.pace or 1)
            for agent, line, caller in itertools.product(agents, lines, self.callers.profiles(loaded.golden))
        ]

    def new_run(self, run_id: str) -> Run:
        """Return the run's record before its first call. Its paths are relative to the project."""
        project, spec, settings = self.project, self.spec, self.project.config.run
        line = dict(spec.line)
        for key in line.keys() & {"noise", "capture"}:  # A call's record, too, has only the file's name.
            line[key] = ",".join(Path(each).name for each in line[key].split(","))
        setup = spec.changed(
            line=line,
            settings=settings.model_dump(mode="json", exclude_unset=True),
            paths=[project.relative(Path(path)) for path in spec.paths],
            personas=[persona.path.stem for persona in self.personas],
            prompt=spec.prompt and project.relative(Path(spec.prompt)),
        )
        return Run(
            id=run_id,
            label=spec.label,
            kind=spec.mode,
            started=datetime.now(UTC),
            seed=settings.seed,
            pass_rate=settings.pass_rate,
            setup=setup,
            voices=self.callers.descriptions([each.golden for each in self.scenarios]),
        )

    def line_notices(self) -> Iterator[Notice]:
        if not self.spec.voice:
            yield Notice("Line", "none: this is a text run. Add --voice for real calls")
            return
        has_own = any(loaded.golden.line is not None for loaded in self.goldens)
        for line in self.lines:
            exception = (
                ", but for goldens that name their own" if has_own and line.is_unnamed_and_clean else ""
            )
            yield Notice("Line", line.in_words() + exception)

    def caller_notices(self) -> Iterator[Notice]:
        scenarios, goldens = ([loaded.golden for loaded in each] for each in (self.scenarios, self.goldens))
        if (description := self.callers.describe(scenarios)) is not None:
            yield Notice("Voice", description)
        for note in (*self.callers.left_out_notes(scenarios), *self.callers.synthesis_notes(goldens)):
            yield Notice("Note", note)
        for code in without_wording(self.call_languages):
            yield Notice(
                "Note",
                f'linesim does not know the fillers of "{code}", so the caller waits 6 s longer after each reply '
                "that is not a question. Give a step `wait_for` if its answer may come later than that",
            )

    def agent_notices(self, addresses: Mapping[str, str]) -> Iterator[Notice]:
        spec = self.spec
        faults = f", with the fault {' and '.join(spec.faults)}" if spec.faults else ""
        unnamed = not spec.agents and self.project.config.default_agent is None
        why = ", since no agent is configured" if unnamed else ""
        for name, address in addresses.items():
            if is_demo(self.project, name):
                yield Notice("Agent", f"the demo agent{f' at {address}' if spec.voice else ''}{faults}{why}")
            else:
                yield Notice("Agent", name if ":" in name else f"{name} at {address}")

    def cost_notices(self, agents: Sequence[Agent]) -> Iterator[Notice]:
        minutes = self.project.config.run.max_minutes
        parts = []
        if paid := [agent.name for agent in agents if agent.transport.paid]:
            parts.append(f"calls to {', '.join(paid)} are charged for")
        if minutes is not None:
            parts.append(f"the calls stop after {pluralise(minutes, 'minute')} in all")
        elif paid:
            parts.append("--max-minutes caps their time")
        if parts:
            yield Notice("Cost", "; ".join(parts))

    async def close_models(self) -> None:
        for persona in self.personas:
            if persona.model is not None:
                await persona.model.close()


def load_project(spec: RunSpec) -> tuple[Project, list[LoadedGolden]]:
    """Find the project above the spec's files or the current folder, and load the goldens that the spec selects."""
    goldens = load_goldens(list(map(Path, spec.paths))) if spec.paths else []
    persona_files = [path for path in map(Path, spec.personas) if path.is_file()]
    project = Project.find([*(loaded.document.path for loaded in goldens), *persona_files], spec.agents)
    if spec.personas and not (spec.paths or spec.grep or spec.tags or spec.exclude_tags):
        return project, []
    goldens = goldens or load_goldens([project.folder / "goldens"])
    return project, select_goldens(goldens, spec.grep, spec.tags, spec.max_cases, spec.exclude_tags)


def anchored_project(files: Iterable[Path] = (), agents: Sequence[str] = ()) -> Project:
    """Find the project as `Project.find` does, for a program that may change its directory afterwards."""
    project = Project.find(files, agents)
    return replace(project, folder=project.folder.resolve())


def plan_run(spec: RunSpec, project: Project, goldens: Sequence[LoadedGolden] = ()) -> RunPlan:
    """Resolve the spec. `goldens` are the ones that it selects."""
    spec = spec.changed(agents=list(dict.fromkeys(spec.agents)))
    spec.check_voice()
    parse_faults(spec.faults)
    project, notes = with_settings(project, spec.settings), list[str]()
    addresses = [spec.agents, spec.agent_log, spec.llm, spec.cluster, project.config.run.judge_model]
    project.secrets.register_from(addresses)
    goldens, left_out = measured_goldens(spec, goldens)
    notes += left_out
    personas = [load_persona(project, name, spec) for name in dict.fromkeys(spec.personas)]
    if spec.voice:
        project = _with_persona_voice(project, spec, personas, notes, alone=not goldens)
    if spec.mode == "simulate":
        (persona,) = personas
        lines = simulation_lines(project, persona, spec.lines, spec.line, notes) if spec.voice else [Line()]
        notes.append(f"{persona.describe()}. Its goal: {persona.written_goal}")
    else:
        lines = resolve_lines(project, spec.lines, spec.line)
        notes += [persona.describe() for persona in personas]
    notes += ignored_key_warnings(goldens) + defaults_warnings(goldens)
    notes += unfilled_tag_warnings(goldens)
    notes += gate_notes(
        [each.golden for each in (*goldens, *(one.loaded for one in personas))], project, spec
    )
    plan = RunPlan(project, spec, goldens, personas, lines, [Notice("Note", note) for note in notes])
    check_recordings(goldens)
    for persona in personas:
        persona.check_language(plan.agents_languages)
    if spec.faults and not any(is_demo(project, name) for name in plan.agent_names):
        raise LinesimError("--fault makes the demo agent misbehave. Use it with --agent demo.")
    if spec.voice:
        check_agents(project, plan.agent_names, spec.agent_log, spec.prompt)
        plan = replace(plan, callers=resolve_callers(project, plan.agent_names))
        for loaded in plan.scenarios:  # A set may have no voice in a golden's language.
            plan.callers.voices(loaded.golden)
        for persona in personas:
            plan.callers.check_persona(persona.persona)
    return plan


def check_recordings(goldens: Sequence[LoadedGolden]) -> None:
    """Refuse a golden whose audio file is missing, before any model is fetched."""
    for loaded in goldens:
        steps = [
            ((*place, "play"), step.play)
            for place, step in zip(loaded.golden.step_places, loaded.golden.all_steps, strict=True)
        ]
        for place, written in [(("audio",), loaded.golden.audio), *steps]:
            if written is not None and not (path := loaded.path_of(written)).is_file():
                cause = f"there is no audio file at {path}. Paths are relative to the file that has them."
                raise loaded.error(place, cause)


def _with_persona_voice(
    project: Project, spec: RunSpec, personas: Sequence[PersonaConfig], notes: list[str], *, alone: bool
) -> Project:
    """Use the personas' own voice, under the spec's settings, if it can be the voice of every call of the run."""
    voices = {(each.persona.tts, each.persona.voice) for each in personas}
    if voices <= {(None, None)}:
        return project
    if len(voices) > 1 or not alone:
        notes.append("a soak has one caller's voice, so the personas' own are not used")
        return project
    ((tts, voice),) = voices
    if tts is not None and spec.settings.get("tts", tts) != tts:
        return project
    own = {name: value for name, value in (("tts", tts), ("caller_voice", voice)) if value}
    return with_settings(project, own | spec.settings)
