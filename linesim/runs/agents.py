"""The agent to call, from an address or a name in linesim.toml."""

from dataclasses import dataclass
from pathlib import Path

from linesim.config.model import AgentConfig
from linesim.config.project import Project
from linesim.errors import LinesimError, nearest
from linesim.transports.addresses import transport_for
from linesim.transports.agent_log.sources import LogSource, open_log
from linesim.transports.connection import Target

DEMO = "demo"


@dataclass(frozen=True)
class Agent:
    name: str
    target: Target
    """With no call id yet."""
    log: LogSource | None = None
    language: str | None = None
    voice: str | None = None


def chosen_name(project: Project, asked: str | None) -> str:
    """The demo agent stands in only where no agent is configured at all."""
    agents = project.config.agents
    name = asked or project.config.default_agent
    if name is None and len(agents) > 1:
        raise LinesimError(f"Say which agent to call, with --agent or default_agent: {', '.join(agents)}.")
    return name or next(iter(agents), DEMO)


def is_demo(project: Project, name: str) -> bool:
    return name == DEMO and DEMO not in project.config.agents


def find_agent(project: Project, name: str, log: str | None = None) -> Agent:
    """`log` overrides the configured one."""
    if name not in project.config.agents:
        if ":" not in name:
            hint = nearest(name, [*project.config.agents, DEMO])
            raise LinesimError(f'"{name}" is neither an address nor an agent in linesim.toml. {hint}')
        return agent_of(project, name, AgentConfig(spoken=name), log)
    config = project.filled(project.config.agents[name], ("agents", name))
    try:
        return agent_of(project, name, config, log)
    except LinesimError as error:
        raise project.document.error(("agents", name), str(error)) from None


def agent_of(project: Project, name: str, config: AgentConfig, log: str | None = None) -> Agent:
    if config.spoken is None:
        raise LinesimError(f'The agent "{name}" has no address. Give it one, as in spoken = "sip:bot@host".')
    for address in (config.spoken, log or config.log or ""):
        project.secrets.keep_those_in(address)
    target = Target(config.spoken, "", answer_timeout_s=project.config.run.answer_timeout_ms / 1000)
    transport_for(target.address).connect(target)  # refuses a malformed address before any call is placed
    source = open_log(log, Path()) if log else open_log(config.log, project.folder) if config.log else None
    return Agent(project.secrets.strike(name), target, source, config.language, config.voice)
