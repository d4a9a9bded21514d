"""The settings of an agent that is reached over WebRTC.

The settings of an agent that is reached over a WebSocket.

The settings of an agent that is written to.
"""

import json
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, JsonValue, field_validator

from linesim.userfiles.validation import FileModel, Lowercase, OneOrMany, Text


class WebRtcSettings(FileModel):
    webrtc_signalling: Annotated[Literal["pipecat", "sdp"] | None, Lowercase] = None
    """By default the address's path decides."""
    request_data: dict[str, JsonValue] = Field(default={})
    """What a Pipecat bot finds in its runner's `body`, beside the call's id."""
    rtvi_reports_all_tools: bool = False
    """The user vouches that no tool of the bot has the report level `disabled`, so that `not_tools` can hold."""
    stun: Text | None = None
    turn: Text | None = None
    turn_username: Text | None = None
    turn_password: Text | None = None
    ice_addresses: Annotated[list[Text], OneOrMany] = Field(default=[], max_length=16)
    """This machine's addresses to offer, in place of all of them (or of loopback, for a loopback agent)."""


def parse_pcm_rate(value: Any) -> int:
    text = str(value)
    if not (text.isdecimal() and len(text) < 6 and 8000 <= int(text) <= 48_000 and int(text) % 50 == 0):
        raise ValueError("a rate is a multiple of 50 from 8000 to 48000, such as 16000.")
    return int(text)


def _json_object(value: Any) -> Any:
    """A table, or JSON in a string, since TOML has no null."""
    try:
        value = json.loads(value) if isinstance(value, str) else value
        if isinstance(value, dict) and value and json.dumps(value, allow_nan=False):
            return value
    except (ValueError, TypeError, RecursionError):
        pass
    raise ValueError('this should be a JSON object that is not empty, such as { type = "start" }.')


ControlMessage = Annotated[dict[str, Any], BeforeValidator(_json_object)]


class PcmSettings(FileModel):
    """The JSON messages around raw audio."""

    start: Annotated[list[ControlMessage], OneOrMany] = Field(default=[])
    stop: Annotated[list[ControlMessage], OneOrMany] = Field(default=[])
    clear: ControlMessage = Field(default={"type": "clear"})
    hang_up: ControlMessage | None = None
    digit: ControlMessage | None = None
    reply_rate: Annotated[int, BeforeValidator(parse_pcm_rate)] | None = None
    """The rate of the agent's audio, where it is not that of ours."""

    @field_validator("digit")
    @classmethod
    def _holds_the_digit(cls, message: dict[str, Any] | None) -> dict[str, Any] | None:
        if message is not None and "{digit}" not in json.dumps(message):
            raise ValueError('this needs "{digit}" in it, as in { type = "dtmf", digit = "{digit}" }.')
        return message


class WebSocketSettings(FileModel):
    auth_token: Text | None = None
    """Twilio's or Plivo's, which signs each request."""
    stream_origin: Text | None = None
    """The scheme, host and port to use in place of those in the TwiML's <Stream>."""
    account_sid: Text | None = None
    called_number: Text | None = None
    parameters: dict[str, Text] = Field(default={})
    """The stream's custom parameters."""
    pcm: PcmSettings = PcmSettings()


class TextSettings(FileModel):
    written: Text | None = None
    model: Text | None = None
    api_key: Text | None = None
    prompt: Text | None = None
    """A system prompt, or file://PATH."""
    tools: list[dict[str, Any]] | Text | None = None
    """What the model may call, or file://PATH."""
    tool_results: dict[str, Any] = Field(default={})
    extra_body: dict[str, Any] = Field(default={})
    """These fields are added to each request to a chat endpoint or a model."""
    options: dict[str, Any] = Field(default={})
    """For a Python function that asks for them."""
