"""The agent to call, from an address or a name in linesim.toml."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from linesim.config.model import AgentConfig
from linesim.config.project import Project
from linesim.config.sip import TrunkConfig
from linesim.errors import LinesimError, nearest
from linesim.transports.addresses import Transport, scheme_of, transport_for
from linesim.transports.agent_log.sources import LogSource, open_log
from linesim.transports.connection import Target

DEMO = "demo"


@dataclass(frozen=True)
class Agent:
    name: str
    target: Target
    """With no call id yet."""
    log: LogSource | None = None

    @property
    def transport(self) -> Transport:
        return transport_for(self.target)

    @property
    def calls_us(self) -> bool:
        return scheme_of(self.target.address) == "answer"


def chosen_name(project: Project, asked: str | None) -> str:
    """The demo agent is called only where the user or linesim.toml names it."""
    agents = project.config.agents
    name = asked or project.config.default_agent
    if name is None and len(agents) > 1:
        raise LinesimError(f"Say which agent to call, with --agent or default_agent: {', '.join(agents)}.")
    name = name or next(iter(agents), project.config.fallback_agent)
    if name is None:
        path = project.document.path
        cause = f"{path} configures none" if path.is_file() else "no linesim.toml was found"
        raise LinesimError(
            f"There is no agent to call: {cause}. Name yours with --agent, or in linesim.toml. "
            "To try linesim's demo agent, give --agent demo, or run `linesim init`."
        )
    return name


def is_demo(project: Project, name: str) -> bool:
    """`demo`, or `demo:TRANSPORT`."""
    return name.partition(":")[0] == DEMO and name not in project.config.agents


def find_agent(project: Project, name: str, log: str | None = None) -> Agent:
    """`log` overrides the configured one."""
    with configured(project, name, AgentConfig(spoken=name)) as config:
        return agent_of(project, name, config, log)


@contextlib.contextmanager
def configured(project: Project, name: str, as_address: AgentConfig) -> Iterator[AgentConfig]:
    """The agent's settings. A mistake that is found in them meanwhile gets its line in linesim.toml."""
    if name not in project.config.agents:
        if ":" not in name:
            hint = nearest(name, [*project.config.agents, DEMO])
            raise LinesimError(f'"{name}" is neither an address nor an agent in linesim.toml. {hint}')
        yield as_address
        return
    config = project.filled(project.config.agents[name], ("agents", name))
    try:
        yield config
    except LinesimError as error:
        raise project.document.error(("agents", name), project.secrets.strike(str(error))) from None


def log_source(project: Project, config: AgentConfig, override: str | None) -> LogSource | None:
    location = override or config.log
    return open_log(location, Path() if override else project.folder, project.secrets) if location else None


def agent_of(project: Project, name: str, config: AgentConfig, log: str | None = None) -> Agent:
    if config.spoken is None:
        raise LinesimError(
            f'The agent "{name}" has no "spoken" address. Give it one, such as "sip:bot@host".'
        )
    run, trunk = project.config.run, _trunk(project, config.spoken, config.trunk)
    project.secrets.keep_those_in([config.model_dump(), trunk and trunk.model_dump(), log])
    target = Target(
        config.spoken,
        "",
        answer_timeout_s=run.answer_timeout_ms / 1000,
        settings=config,
        trunk=trunk,
        folder=project.folder.absolute(),
        trace=run.trace,
        sip_stack=run.sip_stack,
    )
    transport_for(target).connect(target)  # refuses a bad address or setting before any call is placed
    return Agent(project.secrets.strike(name), target, log_source(project, config, log))


def _trunk(project: Project, address: str, name: str | None) -> TrunkConfig | None:
    """The one that is named, or for a phone number the only one there is."""
    trunks, scheme, rest = project.config.trunks, scheme_of(address), address.partition(":")[2]
    if name is None and scheme == "answer" and ":" not in rest:
        name = rest
    if name is None and scheme == "tel" and len(trunks) == 1:
        name = next(iter(trunks))
    if name is not None and name not in trunks:
        raise LinesimError(f"There is no [trunks.{name}] in linesim.toml. {nearest(name, trunks)}")
    return None if name is None else project.filled(trunks[name], ("trunks", name))
