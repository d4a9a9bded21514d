"""Finds the agents that a run calls, by address or by their names in linesim.toml, and starts the demo agent."""

import asyncio
import contextlib
import json
import subprocess
import tempfile
from collections.abc import AsyncIterator, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from linesim.config.agent import AgentConfig, SettingError
from linesim.config.project import Project
from linesim.config.sip import TrunkConfig
from linesim.errors import LinesimError, suggest_name
from linesim.media.subprocesses import start_module, wait_or_kill
from linesim.runs.text_log import TextRunLog
from linesim.transports.agent_log.sources import LogSource, log_provider, open_log
from linesim.transports.connection import Target
from linesim.transports.registry import Transport, scheme_of, transport_for
from linesim.transports.servers import DEMO_ADDRESSES
from linesim.transports.text import ProviderAgent, TextAgent, open_text_agent
from linesim.transports.tools import parse_tools
from linesim.userfiles.loaders import resolve_data, resolve_text

DEMO = "demo"
_DEMO_TEXT_ADDRESS = "python:linesim.demo.written:reply"


@dataclass(frozen=True)
class Agent:
    """An agent that takes real calls."""

    name: str
    target: Target
    """It has no call id yet."""
    log: LogSource | None = None

    @property
    def transport(self) -> Transport:
        return transport_for(self.target)

    @property
    def calls_us(self) -> bool:
        return scheme_of(self.target.address) == "answer"


@dataclass(frozen=True)
class TextTarget:
    """An agent that takes a conversation in text."""

    name: str
    address: str
    client: TextAgent
    log: TextRunLog | None = None
    language: str | None = None


def choose_agent(project: Project, asked: str | None) -> str:
    """Return the name of the agent to call. The demo agent is called only where the user or linesim.toml names it."""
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
    """Return whether the name is `demo` or `demo:TRANSPORT`, and no configured agent has it."""
    return name.partition(":")[0] == DEMO and name not in project.config.agents


def find_agent(project: Project, name: str, log: str | None = None, prompt: str | None = None) -> Agent:
    """Return the agent with that name or address. `log` and `prompt` override its configured ones."""
    with _configured(project, name, AgentConfig(spoken=name)) as config:
        return build_agent(project, name, _with_prompt(config, prompt), log)


def _with_prompt(config: AgentConfig, path: str | None) -> AgentConfig:
    return config if path is None else config.model_copy(update={"prompt": f"file://{Path(path).absolute()}"})


@contextlib.contextmanager
def _configured(project: Project, name: str, as_address: AgentConfig) -> Iterator[AgentConfig]:
    """Yield the agent's settings. An error raised inside the block gets the agent's line in linesim.toml."""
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
        key_path = error.key_path if isinstance(error, SettingError) else ()
        raise project.document.error(
            ("agents", name, *key_path), project.secrets.redact(str(error))
        ) from None


def _log_source(project: Project, config: AgentConfig, override: str | None) -> LogSource | None:
    if override:
        return open_log(override, Path(), project.secrets)
    return open_log(config.log, project.folder, project.secrets, config.log_settings) if config.log else None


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
    transport, variables = transport_for(target), project.secrets.variables
    target = replace(
        target,
        settings=_with_files_read(config, project.folder) if transport.takes_prompt else config,
        variables={name: variables[name] for name in transport.variables if variables.get(name)},
    )
    transport.connect(target)  # This refuses a bad address or setting, and dials nothing.
    source = _log_source(project, config, log) or transport.log_source(target)
    return Agent(project.secrets.redact(name), target, source)


def _with_files_read(config: AgentConfig, folder: Path) -> AgentConfig:
    """Return the settings with the prompt as text, and with each tool as a name, a description and parameters."""
    prompt = None if config.prompt is None else resolve_text(config.prompt, folder)
    tools = parse_tools(resolve_data(config.tools, folder))
    return config.model_copy(update={"prompt": prompt, "tools": tools})


def _trunk(project: Project, address: str, name: str | None) -> TrunkConfig | None:
    """Return the trunk that is named or, for a phone number, the only one that is configured."""
    trunks, scheme, rest = project.config.trunks, scheme_of(address), address.partition(":")[2]
    if name is None and scheme == "answer" and ":" not in rest:
        name = rest
    if name is None and scheme == "tel" and len(trunks) == 1:
        name = next(iter(trunks))
    if name is not None and name not in trunks:
        raise LinesimError(f"There is no [trunks.{name}] in linesim.toml. {suggest_name(name, trunks)}")
    return None if name is None else project.expand_variables(trunks[name], ("trunks", name))


def find_text_agent(
    project: Project, name: str, log: str | None = None, faults: Sequence[str] = (), prompt: str | None = None
) -> TextTarget:
    """Return the text agent with that name or address. `log` and `prompt` override its configured ones."""
    if is_demo(project, name):
        config = AgentConfig(written=_DEMO_TEXT_ADDRESS, options={"faults": list(faults)})
        return build_text_agent(project, name, config, None)
    with _configured(project, name, AgentConfig(written=name)) as config:
        return build_text_agent(project, name, _with_prompt(config, prompt), log)


def build_text_agent(
    project: Project, name: str, config: AgentConfig, log: str | None, *, provider: bool = False
) -> TextTarget:
    """With `provider`, a Python function is called as promptfoo calls its providers."""
    if config.written is None:
        raise LinesimError(
            f'The agent "{name}" has no "written" address. Give it one, or add --voice to call it.'
        )
    project.secrets.register_from([config.model_dump(), log])
    timeout_s = project.config.run.written_timeout_ms / 1000
    client: TextAgent
    if provider and config.written.startswith("python:"):
        client = ProviderAgent(config.written, project.folder, config.options, timeout_s)
    else:
        client = open_text_agent(config.written, config, project.folder, project.secrets, timeout_s)
    is_unusable = log is None and config.log is not None and log_provider(config.log).real_calls_only
    source = None if is_unusable else _log_source(project, config, log)
    text_log = None if source is None else TextRunLog(source, is_complete=True if log else None)
    return TextTarget(project.secrets.redact(name), config.written, client, text_log, config.language)


def check_agents(project: Project, names: Sequence[str], log: str | None, prompt: str | None = None) -> None:
    """Refuse an unknown name, a bad address or a bad setting. Nothing is started or dialled."""
    is_prompt_used = False
    for name in names:
        if not is_demo(project, name):
            is_prompt_used |= find_agent(project, name, log, prompt).transport.takes_prompt
        elif (transport := _demo_transport(name)) not in DEMO_ADDRESSES:
            raise LinesimError(
                f'The demo agent has no transport "{transport}". {suggest_name(transport, DEMO_ADDRESSES)}'
            )
    if prompt is not None and not is_prompt_used:
        raise LinesimError(
            "--prompt is for an agent that is a model, such as openai-realtime:MODEL. Leave it out, or give --agent."
        )


@contextlib.asynccontextmanager
async def open_agents(
    project: Project, names: Sequence[str], log: str | None, faults: Sequence[str], prompt: str | None
) -> AsyncIterator[list[Agent]]:
    """Yield the agents, which `check_agents` has accepted. The demo agent runs until the block ends."""
    demos = {name: _demo_transport(name) for name in names if is_demo(project, name)}
    agents = {name: find_agent(project, name, log, prompt) for name in names if name not in demos}
    flags = [f"--fault={fault}" for fault in sorted(set(faults))]
    if len(servers := {DEMO_ADDRESSES[transport][0] for transport in demos.values()}) == 1:
        flags += ["--only", *servers]
    async with _demo_agent(flags) if demos else contextlib.nullcontext(dict[str, str]()) as served:
        for name, transport in demos.items():
            config = AgentConfig(spoken=served[transport], log=served["log"], voice=served["voice"])
            agents[name] = build_agent(project, name, config, None if len(demos) < len(names) else log)
        yield [agents[name] for name in names]


def _demo_transport(name: str) -> str:
    return name.partition(":")[2] or "sip"


@contextlib.asynccontextmanager
async def _demo_agent(flags: Sequence[str]) -> AsyncIterator[dict[str, str]]:
    with tempfile.TemporaryDirectory(prefix="linesim-demo-") as logs:
        process = start_module(
            *("linesim", "demo-agent", "--json", "--until-stdin-closes", *flags),
            *("--port", "0", "--webrtc-port", "0", "--websocket-port", "0", "--log-dir", logs),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        assert process.stdin is not None and process.stdout is not None
        try:
            if not (line := await asyncio.to_thread(process.stdout.readline)):
                raise LinesimError("The demo agent could not start, for the reason above.")
            yield json.loads(line)
        finally:
            process.stdin.close()
            process.terminate()
            await wait_or_kill(process)
            process.stdout.close()
