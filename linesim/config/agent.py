"""The settings of one agent, as `[agents.NAME]` in linesim.toml gives them."""

import json
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, JsonValue, ValidationError, field_validator

from linesim.config.sip import MediaSettings, SipSettings
from linesim.errors import LinesimError
from linesim.userfiles.validation import FileModel, KeyPath, Lowercase, ModelT, OneOrMany, Text, explain_error

DESTINATION = "{destination}"


def parse_pcm_rate(value: Any) -> int:
    text = str(value)
    if not (text.isdecimal() and len(text) < 6 and 8000 <= int(text) <= 48_000 and int(text) % 50 == 0):
        raise ValueError("a rate is a multiple of 50 from 8000 to 48000, such as 16000.")
    return int(text)


def _parse_json_object(value: Any) -> Any:
    """Accept a table or, because TOML has no null, JSON in a string."""
    try:
        value = json.loads(value) if isinstance(value, str) else value
        if isinstance(value, dict) and value and json.dumps(value, allow_nan=False):
            return value
    except (ValueError, TypeError, RecursionError):
        pass
    raise ValueError('this should be a JSON object that is not empty, such as { type = "start" }.')


_ControlMessage = Annotated[dict[str, Any], BeforeValidator(_parse_json_object)]


class PcmSettings(FileModel):
    """The JSON messages that are sent around raw audio."""

    start: Annotated[list[_ControlMessage], OneOrMany] = Field(default=[])
    stop: Annotated[list[_ControlMessage], OneOrMany] = Field(default=[])
    clear: _ControlMessage = Field(default={"type": "clear"})
    hang_up: _ControlMessage | None = None
    digit: _ControlMessage | None = None
    transfer: _ControlMessage | None = None
    reply_rate: Annotated[int, BeforeValidator(parse_pcm_rate)] | None = None
    """The sample rate of the agent's audio, if it differs from the caller's."""

    @field_validator("digit")
    @classmethod
    def _require_placeholder(cls, message: dict[str, Any] | None) -> dict[str, Any] | None:
        if message is not None and "{digit}" not in json.dumps(message):
            raise ValueError('this needs "{digit}" in it, as in { type = "dtmf", digit = "{digit}" }.')
        return message

    @field_validator("transfer")
    @classmethod
    def _require_destination(cls, message: dict[str, Any] | None) -> dict[str, Any] | None:
        if message is not None and f': "{DESTINATION}"' not in json.dumps(message):
            example = '{ type = "transfer", to = "{destination}" }'
            raise ValueError(f'this needs "{DESTINATION}" as one of its values, as in {example}.')
        return message


class WebSocketSettings(FileModel):
    """The settings of an agent that is called over a WebSocket."""

    auth_token: Text | None = None
    """The Twilio or Plivo token that signs each request."""
    stream_origin: Text | None = None
    """The scheme, host and port to use in place of those in the TwiML's <Stream>."""
    account_sid: Text | None = None
    called_number: Text | None = None
    parameters: dict[str, Text] = Field(default={})
    """The stream's custom parameters."""
    pcm: PcmSettings = PcmSettings()


class WebRtcSettings(FileModel):
    """The settings of an agent that is called over WebRTC."""

    webrtc_signalling: Annotated[Literal["pipecat", "sdp"] | None, Lowercase] = None
    """By default, the path of the address decides."""
    request_data: dict[str, JsonValue] = Field(default={})
    """A Pipecat bot finds this in its runner's `body`, beside the call's id."""
    rtvi_reports_all_tools: bool = False
    """The user confirms that no tool of the bot has the report level `disabled`, so that `not_tools` can hold."""
    pipecat_ice_servers: bool = False
    """Whether to ask Pipecat's /start for its own TURN servers, and use one as a relay."""
    stun: Text | None = None
    turn: Text | None = None
    turn_username: Text | None = None
    turn_password: Text | None = None
    ice_addresses: Annotated[list[Text], OneOrMany] = Field(default=[], max_length=16)
    """The local addresses to offer. The default is all of them, or only loopback for an agent on loopback."""


class TextSettings(FileModel):
    """The settings of an agent in a text run."""

    written: Text | None = None
    model: Text | None = None
    api_key: Text | None = None
    prompt: Text | None = None
    """A system prompt, or file://PATH."""
    tools: list[dict[str, Any]] | Text | None = None
    """The tools that the model may call, or file://PATH."""
    tool_results: dict[str, Any] = Field(default={})
    tool_delays_ms: dict[str, Annotated[int, Field(ge=0, le=120_000)]] = Field(default={})
    """How long linesim waits before it answers a call of each tool."""
    tool_errors: dict[str, Text] = Field(default={})
    """The error with which linesim answers a call of each tool, in place of its result."""
    extra_body: dict[str, Any] = Field(default={})
    """These fields are added to each request to a chat endpoint or a model."""
    options: dict[str, Any] = Field(default={})
    """These are passed to a Python function that has an `options` parameter."""


class AgentConfig(SipSettings, MediaSettings, WebRtcSettings, WebSocketSettings, TextSettings):
    """The addresses and settings of one agent."""

    spoken: Text | None = None
    username: Text | None = None
    password: Text | None = None
    caller_id: Text | None = None
    caller_id_parameter: Text | None = None
    """The parameter that holds a golden's `caller_id` on a transport with no field for a number."""
    headers: dict[str, Text] = Field(default={})
    ca_file: Text | None = None
    """The certificates to trust for TLS, in place of the system's."""
    log: Text | None = None
    variables: dict[str, JsonValue] = Field(default={})
    """The values that a hosted platform fills into the agent's prompt for each call."""
    hang_up_tool: Text | None = None
    """The tool with which an agent on a platform ends the call."""
    transfer_tool: Text | None = None
    """The tool with which it transfers the call."""
    transfer_argument: Text | None = None
    """The argument of that tool that names the destination. Without it, the tool's name is the destination."""
    language: Text | None = None
    voice: Text | None = None
    """The agent's own voice, so that the caller takes another."""
    transport_settings: dict[str, Any] = Field(default={})
    """The settings of a transport that a plugin adds. The plugin's own model validates them before a call."""
    log_settings: dict[str, Any] = Field(default={})
    """The settings of a log source that a plugin adds, which are validated in the same way."""


class SettingError(LinesimError):
    """A plugin's setting is wrong. `key_path` leads to it from the agent's table."""

    def __init__(self, key_path: KeyPath, message: str) -> None:
        super().__init__(key_path, message)
        self.key_path, self._message = key_path, message

    def __str__(self) -> str:
        return self._message


def read_plugin_settings(model: type[ModelT], table: dict[str, Any], key: str) -> ModelT:
    """Validate the agent's table `key` with a plugin's model. Raise `SettingError` if it does not fit."""
    if table and not model.model_fields:
        raise SettingError((key,), f'"{key}" is only for a plugin that has settings. Remove it.')
    try:
        return model.model_validate(table)
    except ValidationError as failure:
        raise SettingError(*explain_error(failure, (key,))) from None
