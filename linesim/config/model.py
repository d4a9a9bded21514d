"""What linesim.toml may hold."""

from typing import Annotated, Any, Literal

from pydantic import Field

from linesim.config.agent import TextSettings, WebRtcSettings, WebSocketSettings
from linesim.config.schedule import Schedule
from linesim.config.sip import MediaSettings, SipSettings, TrunkConfig
from linesim.scenarios.expect import Budgets
from linesim.userfiles.validation import FileModel, Lowercase, Milliseconds, Share, Text

MAX_CONCURRENCY = 1000
MAX_ITERATIONS = 10_000
_FEW_CALLS = 16


class AgentConfig(SipSettings, MediaSettings, WebRtcSettings, WebSocketSettings, TextSettings):
    spoken: Text | None = None
    username: Text | None = None
    password: Text | None = None
    caller_id: Text | None = None
    headers: dict[str, Text] = Field(default={})
    ca_file: Text | None = None
    """Certificates to trust for TLS, in place of the system's."""
    log: Text | None = None
    language: Text | None = None
    voice: Text | None = None
    """The agent's own voice, so that the caller takes another."""


class RunConfig(FileModel):
    """Defaults for the run options. Flags override them."""

    iterations: int = Field(default=1, ge=1, le=MAX_ITERATIONS)
    pass_rate: Annotated[Share, Field(gt=0)] = 1.0
    concurrency: int | None = Field(default=None, ge=1, le=MAX_CONCURRENCY)
    seed: int = 0
    tts: Text = "piper"
    caller_voice: Text | None = None
    stt: Text = "whisper"
    recognise: Share = 1.0
    answer_timeout_ms: Annotated[Milliseconds, Field(ge=500)] = 30_000
    reply_timeout_ms: Annotated[Milliseconds, Field(ge=500)] = 10_000
    reply_gap_ms: Annotated[Milliseconds, Field(ge=300)] = 2000
    log_timeout_ms: Milliseconds | None = None
    sip_stack: Annotated[Literal["builtin", "pjsua2"], Lowercase] = "builtin"
    trace: bool = False
    written_timeout_ms: Annotated[Milliseconds, Field(ge=100)] = 120_000
    judge_model: Text | None = None
    model_judge: bool = True
    allow_missing_credentials: bool = False
    black_box: bool = False
    """Whether the checks that need the agent's log are skipped where there is no log."""

    @property
    def is_crowded(self) -> bool:
        """Whether calls must be light: the voice detector alone takes up to 1.5% of a core for each."""
        return (self.concurrency or 1) > _FEW_CALLS


class Config(FileModel):
    default_agent: Text | None = None
    fallback_agent: Literal["demo"] | None = None
    """The agent to call for as long as none is configured. The starter project sets it."""
    agents: dict[str, AgentConfig] = Field(default={})
    trunks: dict[str, TrunkConfig] = Field(default={})
    lines: dict[str, dict[str, Any]] = Field(default={})
    budgets: Budgets = Budgets()
    run: RunConfig = RunConfig()
    schedules: dict[str, Schedule] = Field(default={})
