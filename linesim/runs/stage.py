"""Where goldens and personas meet agents, in writing or by voice."""

import contextlib
import importlib.util
import itertools
from collections.abc import AsyncIterator, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Protocol

from linesim.config.project import Project
from linesim.errors import LinesimError
from linesim.line.conditions import Line
from linesim.record.run import CaseKey, Run, RunKind
from linesim.runs.agents import Agent, Reaching, is_demo, reach_agents
from linesim.runs.call import Planned
from linesim.runs.cases import check_size, line_for, with_defaults
from linesim.runs.providers import provider_agents
from linesim.runs.runtime import Rig, agent_names, blank_run, open_rig
from linesim.runs.simulation import PersonaConfig, SpokenSimulation, WrittenSimulation
from linesim.runs.spoken import Phones, SpokenCall
from linesim.runs.written import WRITTEN, TextTarget, WrittenCall, WrittenCase, find_text_agent
from linesim.scenarios.load import LoadedGolden


@dataclass(frozen=True)
class Request:
    project: Project
    voice: bool
    agents: Sequence[str] = ()
    """As they were asked for: none means the default."""
    lines: Sequence[Line] = field(default_factory=lambda: [Line()])
    agent_log: str | None = None
    faults: Sequence[str] = ()
    prompt: Path | None = None
    cluster: str | None = None
    """The address of a Dask scheduler, whose workers place the calls."""

    @property
    def names(self) -> list[str]:
        return agent_names(self.project, self.agents)

    def blank_run(self, run_id: str, label: str | None, kind: RunKind) -> Run:
        run = blank_run(self.project, run_id, label, kind)
        run.setup.agent_log, run.setup.faults = self.agent_log, list(self.faults)
        run.setup.prompt = None if self.prompt is None else self.project.relative(self.prompt)
        return run

    def uses_providers(self, found: LoadedGolden) -> bool:
        """A promptfoo config brings its own agents, unless others are asked for."""
        return not self.voice and not self.agents and bool(found.providers)

    def cells(self, found: LoadedGolden) -> list[CaseKey]:
        """Where the golden's calls will stand, known before anything is started."""
        own = provider_agents(self.project, found) if self.uses_providers(found) else None
        agents = [agent.name for agent in own] if own else map(self.project.secrets.redact, self.names)
        lines = (
            [line_for(self.project, found, line).label for line in self.lines] if self.voice else [WRITTEN]
        )
        return list(itertools.product([found.golden.name], agents, lines))


class Stage(Protocol):
    @property
    def addresses(self) -> dict[str, str]:
        """Of the agents that it has found so far, by name."""

    @property
    def max_calls(self) -> int | None: ...

    def plan(
        self,
        goldens: Sequence[LoadedGolden],
        part: PersonaConfig | None = None,
        lines: Sequence[Line] | None = None,
    ) -> list[Planned]:
        """Every call, by iteration, on the request's lines unless others are given.

        With a `part`, the one golden stands for that persona.
        """


def open_stage(request: Request, rig: Rig | None = None) -> contextlib.AbstractAsyncContextManager[Stage]:
    """Mistakes that need nothing started are refused at once. A `rig` that is given outlives the stage."""
    project = request.project
    if request.faults and not any(is_demo(project, name) for name in request.names):
        raise LinesimError("--fault makes the demo agent misbehave. Use it with --agent demo.")
    if request.cluster is not None and not request.voice:
        raise LinesimError("--cluster places spoken calls. Add --voice, or leave it out for a written run.")
    if not request.voice:
        return contextlib.aclosing(WrittenStage(request))
    if request.prompt is not None:
        raise LinesimError("--prompt is for a written agent that is a model. Leave --voice out.")
    reaching = reach_agents(project, request.names, request.agent_log, request.faults)
    if request.cluster is not None:
        return _on_cluster(request, request.cluster, reaching)

    @contextlib.asynccontextmanager
    async def spoken() -> AsyncIterator[Stage]:
        async with contextlib.nullcontext(rig) if rig else open_rig(project) as ready:
            yield _SpokenStage(request, ready, await ready.reach(reaching))

    return spoken()


@contextlib.asynccontextmanager
async def _on_cluster(request: Request, address: str, reaching: Reaching) -> AsyncIterator[Stage]:
    if importlib.util.find_spec("distributed") is None:
        raise LinesimError("--cluster needs Dask. In linesim's checkout, run: pip install '.[cluster]'")
    from linesim.runs.cluster_calls import ClusterCall, ClusterSimulation
    from linesim.runs.cluster_rig import open_cluster_rig

    async with open_cluster_rig(request.project, address, request.names, reaching) as (rig, agents):
        stage = _SpokenStage(request, rig, agents)
        stage.call, stage.simulation = ClusterCall, ClusterSimulation
        yield stage


class _SpokenStage:
    call: type[SpokenCall] = SpokenCall
    simulation: type[SpokenSimulation] = SpokenSimulation

    def __init__(self, request: Request, rig: Rig, agents: list[Agent]) -> None:
        self._lines, self._agents, self._planner = request.lines, agents, rig.planner(agents)
        self._phones = Phones(rig.exchange, rig.transcriber)
        self.addresses = {
            name: agent.target.address for name, agent in zip(request.names, agents, strict=True)
        }
        self.max_calls = min(filter(None, (agent.transport.max_calls for agent in agents)), default=None)

    def plan(
        self,
        goldens: Sequence[LoadedGolden],
        part: PersonaConfig | None = None,
        lines: Sequence[Line] | None = None,
    ) -> list[Planned]:
        pace = 1 if part is None else part.persona.behaviour.pace
        start = self.call if part is None else partial(self.simulation, part)
        cases = self._planner.cases(goldens, self._agents, lines or self._lines, pace)
        return [Planned(case, lambda case, desk: start(case, self._phones, desk)) for case in cases]


class WrittenStage:
    max_calls = None

    def __init__(self, request: Request) -> None:
        self._request = request
        self._agents: dict[Path | None, list[TextTarget]] = {}

    @property
    def addresses(self) -> dict[str, str]:
        return {agent.name: agent.address for agents in self._agents.values() for agent in agents}

    def plan(
        self,
        goldens: Sequence[LoadedGolden],
        part: PersonaConfig | None = None,
        lines: Sequence[Line] | None = None,
    ) -> list[Planned]:
        iterations = range(1, self._request.project.config.run.iterations + 1)
        pairs = [(found, agent) for found in goldens for agent in self._agents_for(found)]
        check_size(len(pairs) * len(iterations))
        start = WrittenCall if part is None else partial(WrittenSimulation, part)
        cases = (case for n, pair in itertools.product(iterations, pairs) for case in self._cases(*pair, n))
        return [Planned(case, start) for case in cases]

    async def aclose(self) -> None:
        for agent in itertools.chain(*self._agents.values()):
            await agent.correspondent.close()

    def _agents_for(self, found: LoadedGolden) -> list[TextTarget]:
        request = self._request
        key = found.document.path if request.uses_providers(found) else None
        if key not in self._agents:
            find = partial(
                find_text_agent,
                request.project,
                log=request.agent_log,
                faults=request.faults,
                prompt=request.prompt,
            )
            self._agents[key] = (
                provider_agents(request.project, found) if key else list(map(find, request.names))
            )
        return self._agents[key]

    def _cases(self, found: LoadedGolden, agent: TextTarget, iteration: int) -> Iterator[WrittenCase]:
        project, hears = self._request.project, agent.correspondent.takes_audio
        whole = with_defaults(found.golden.as_recorded() if hears else found.golden, None, agent.language)
        for variant, golden in whole.variants():
            audio = {
                n: found.path_of(step.play).absolute()
                for n, step in enumerate(golden.input, 1)
                if step.play and hears
            }
            yield WrittenCase(
                agent,
                golden,
                project.config.run.seed,
                iteration,
                project.relative(found.document.path),
                variant,
                audio,
            )
