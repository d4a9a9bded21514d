"""The agent to call, from an address or a name in linesim.toml.

Reaches the agent that was named, starting the demo agent in a process of its own if that is the one.
"""

import asyncio
import contextlib
import json
import sys
import tempfile
from collections.abc import AsyncIterator, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from linesim.config.model import AgentConfig
from linesim.config.project import Project
from linesim.config.sip import TrunkConfig
from linesim.errors import LinesimError, suggest_name
from linesim.media.remote import wait_or_kill
from linesim.transports.agent_log.sources import LogSource, open_log
from linesim.transports.connection import Target
from linesim.transports.registry import Transport, scheme_of, transport_for
from linesim.transports.servers import DEMO_ADDRESSES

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


def choose_agent(project: Project, asked: str | None) -> str:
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
        return build_agent(project, name, config, log)


@contextlib.contextmanager
def configured(project: Project, name: str, as_address: AgentConfig) -> Iterator[AgentConfig]:
    """The agent's settings. A mistake that is found in them meanwhile gets its line in linesim.toml."""
    if name not in project.config.agents:
        if ":" not in name:
            hint = suggest_name(name, [*project.config.agents, DEMO])
            raise LinesimError(f'"{name}" is neither an address nor an agent in linesim.toml. {hint}')
        yield as_address
        return
    config = project.expand_variables(project.config.agents[name], ("agents", name))
    try:
        yield config
    except LinesimError as error:
        raise project.document.error(("agents", name), project.secrets.redact(str(error))) from None


def log_source(project: Project, config: AgentConfig, override: str | None) -> LogSource | None:
    location = override or config.log
    return open_log(location, Path() if override else project.folder, project.secrets) if location else None


def build_agent(project: Project, name: str, config: AgentConfig, log: str | None = None) -> Agent:
    if config.spoken is None:
        raise LinesimError(
            f'The agent "{name}" has no "spoken" address. Give it one, such as "sip:bot@host".'
        )
    run, trunk = project.config.run, _trunk(project, config.spoken, config.trunk)
    project.secrets.register_from([config.model_dump(), trunk and trunk.model_dump(), log])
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
    return Agent(project.secrets.redact(name), target, log_source(project, config, log))


def _trunk(project: Project, address: str, name: str | None) -> TrunkConfig | None:
    """The one that is named, or for a phone number the only one there is."""
    trunks, scheme, rest = project.config.trunks, scheme_of(address), address.partition(":")[2]
    if name is None and scheme == "answer" and ":" not in rest:
        name = rest
    if name is None and scheme == "tel" and len(trunks) == 1:
        name = next(iter(trunks))
    if name is not None and name not in trunks:
        raise LinesimError(f"There is no [trunks.{name}] in linesim.toml. {suggest_name(name, trunks)}")
    return None if name is None else project.expand_variables(trunks[name], ("trunks", name))


Reaching = contextlib.AbstractAsyncContextManager[list[Agent]]


def reach_agents(project: Project, names: Sequence[str], log: str | None, faults: Sequence[str]) -> Reaching:
    """Mistakes in the arguments are refused at once, before anything is started. `faults` must be known ones."""
    demos = {name: name.partition(":")[2] or "sip" for name in names if is_demo(project, name)}
    found = {name: find_agent(project, name, log) for name in names if name not in demos}
    if not demos:
        return contextlib.nullcontext(list(found.values()))
    for transport in demos.values():
        if transport not in DEMO_ADDRESSES:
            raise LinesimError(
                f'The demo agent has no transport "{transport}". {suggest_name(transport, DEMO_ADDRESSES)}'
            )
    flags = [f"--fault={fault}" for fault in sorted(set(faults))]
    if len(servers := {DEMO_ADDRESSES[transport][0] for transport in demos.values()}) == 1:
        flags += ["--only", *servers]

    @contextlib.asynccontextmanager
    async def with_demo() -> AsyncIterator[list[Agent]]:
        async with _demo_agent(flags) as served:
            for name, transport in demos.items():
                config = AgentConfig(spoken=served[transport], log=served["log"], voice=served["voice"])
                found[name] = build_agent(project, name, config, None if len(demos) < len(names) else log)
            yield [found[name] for name in names]

    return with_demo()


@contextlib.asynccontextmanager
async def _demo_agent(flags: Sequence[str]) -> AsyncIterator[dict[str, str]]:
    with tempfile.TemporaryDirectory(prefix="linesim-demo-") as logs:
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", "linesim", "demo-agent", "--json", "--until-stdin-closes", *flags),
            *("--port", "0", "--webrtc-port", "0", "--websocket-port", "0", "--log-dir", logs),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            process_group=0,
        )
        assert process.stdin is not None and process.stdout is not None
        try:
            if not (line := await process.stdout.readline()):
                raise LinesimError("The demo agent could not start, for the reason above.")
            yield json.loads(line)
        finally:
            process.stdin.close()
            with contextlib.suppress(ProcessLookupError):
                process.terminate()
            await wait_or_kill(process)
