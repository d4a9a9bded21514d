"""What a soak assumes where nothing was asked, and its mix of calls."""

from collections.abc import Sequence

from linesim.config.project import Project
from linesim.line.conditions import Line
from linesim.runs.agents import is_demo
from linesim.runs.call import Planned
from linesim.runs.personas import persona_line
from linesim.runs.runtime import agent_names
from linesim.runs.settings import with_settings
from linesim.runs.simulation import PersonaConfig
from linesim.runs.stage import Request, Stage
from linesim.scenarios.load import LoadedGolden
from linesim.transports.text import is_text_address


def reasons_for_voice(project: Project, agents: Sequence[str], faults: Sequence[str]) -> list[str]:
    """Where a written soak could not be meant."""

    def only_speaks(name: str) -> bool:
        if name in project.config.agents:
            return project.config.agents[name].written is None
        return ":" in name and not is_text_address(name)

    if not (agents or project.config.agents or project.config.default_agent or faults):
        return []  # a promptfoo config may bring its own agents, and those are written
    names = agent_names(project, agents)
    reasons = ["the agent takes only real calls"] * all(map(only_speaks, names))
    if any(fault.startswith("flaky") for fault in faults) and all(is_demo(project, name) for name in names):
        reasons.append("the fault flaky shows only in real calls")
    return [f"{reason}, so --voice is on" for reason in reasons]


def with_their_voice(
    project: Project, parts: Sequence[PersonaConfig], notes: list[str], *, alone: bool
) -> Project:
    """All the calls of a run have one voice."""
    wishes = {(part.persona.tts, part.persona.voice) for part in parts}
    if wishes <= {(None, None)}:
        return project
    if len(wishes) > 1 or not alone:
        notes.append("a soak has one caller's voice, so the personas' own are not used")
        return project
    ((tts, voice),) = wishes
    return with_settings(project, {name: own for name, own in (("tts", tts), ("caller_voice", voice)) if own})


def plan_mix(
    request: Request,
    stage: Stage,
    goldens: Sequence[LoadedGolden],
    parts: Sequence[tuple[LoadedGolden, PersonaConfig]],
) -> list[Planned]:
    planned = stage.plan(goldens) if goldens else []
    asked = request.voice and list(request.lines) != [Line()]
    for found, part in parts:
        planned += stage.plan([found], part, None if asked else [persona_line(request.project, found, part)])
    return planned
