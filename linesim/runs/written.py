"""A written call, and the agents that take one."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Protocol

from linesim.caller.text import ScriptedTextCaller, TextConversation
from linesim.config.model import AgentConfig
from linesim.config.project import Project
from linesim.errors import LinesimError
from linesim.judges.checks import with_voice_advice
from linesim.line.measurement import LineRecord
from linesim.record.call import Stop
from linesim.record.run import CaseKey
from linesim.runs.agents import configured, is_demo, log_source
from linesim.runs.call import Call, Desk, blank_record
from linesim.scenarios.golden import Golden
from linesim.transports.agent_log.sources import FinishedCall, LogSource
from linesim.transports.text import ProviderAgent, TextAgent, open_text_agent

WRITTEN = "written"
_DEMO_ADDRESS = "python:linesim.demo.written:reply"


@dataclass(frozen=True)
class TextTarget:
    name: str
    address: str
    correspondent: TextAgent
    log: LogSource | None = None
    language: str | None = None


def find_text_agent(
    project: Project, name: str, log: str | None, faults: Sequence[str], prompt: Path | None
) -> TextTarget:
    """`log` and `prompt` override the configured ones. Raises `LinesimError` before anything is sent."""
    if is_demo(project, name):
        return build_text_agent(
            project, name, AgentConfig(written=_DEMO_ADDRESS, options={"faults": list(faults)}), None
        )
    with configured(project, name, AgentConfig(written=name)) as config:
        override = {} if prompt is None else {"prompt": f"file://{prompt.absolute()}"}
        return build_text_agent(project, name, config.model_copy(update=override), log)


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
    agent: TextAgent
    if provider and config.written.startswith("python:"):
        agent = ProviderAgent(config.written, project.folder, config.options, timeout_s)
    else:
        agent = open_text_agent(config.written, config, project.folder, project.secrets, timeout_s)
    hosted = log is None and config.log in ("vapi", "retell")  # which know only of spoken calls
    source = None if hosted else log_source(project, config, log)
    return TextTarget(project.secrets.redact(name), config.written, agent, source, config.language)


@dataclass(frozen=True)
class WrittenCase:
    agent: TextTarget
    golden: Golden
    seed: int
    iteration: int
    source: str | None = None
    variant: str | None = None
    audio: dict[int, Path] = field(default_factory=dict)
    """By step."""

    @property
    def cell(self) -> CaseKey:
        return self.golden.name, self.agent.name, WRITTEN

    @property
    def inapplicable(self) -> str | None:
        steps = [step for step in self.golden.input if not step.is_audio_only]
        if not steps:
            return with_voice_advice("it has no step that can be written")
        if not self.agent.correspondent.takes_audio and any(step.text is None for step in steps):
            return with_voice_advice('a recording has no "transcript" to send')
        return None

    def with_seed(self, seed: int) -> "WrittenCase":
        return replace(self, seed=seed)


class Writer(Protocol):
    async def converse(self) -> Stop | None: ...


class WrittenCall(Call):
    def __init__(self, case: WrittenCase, desk: Desk) -> None:
        facts = {
            "mode": WRITTEN,
            "line": LineRecord(label=WRITTEN),
            "source": case.source,
            "variant": case.variant,
        }
        super().__init__(
            blank_record(case.golden, case.agent.name, case.seed, case.iteration, **facts),
            desk,
            case.inapplicable,
        )
        self._case = case

    def _writer(self, correspondence: TextConversation) -> Writer:
        return ScriptedTextCaller(self._case.golden, self._case.audio, correspondence)

    async def _talk(self) -> None:
        record = self._record
        correspondence = TextConversation(
            self._case.agent.correspondent, record.id, record.golden, self._desk.secrets
        )
        try:
            record.stopped = await self._unless_interrupted(self._writer(correspondence).converse())
        finally:
            record.turns, record.log = correspondence.turns, correspondence.log()
            record.ended_by, record.duration_ms = correspondence.ended_by, correspondence.elapsed_ms
            record.timing = record.measure_timing()

    async def _gather_evidence(self) -> None:
        record, source = self._record, self._case.agent.log
        if source is not None and (record.stopped is None or record.stopped.blames_agent):
            sent = record.copy_with_turns()
            record.log = await self._read_log(
                source, FinishedCall(record.id, record.started, datetime.now(UTC))
            )
            for turn in record.turns:
                turn.log_index = None
            await self._attribute_log(sent)
