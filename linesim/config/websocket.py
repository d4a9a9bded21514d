"""The settings of an agent that is reached over a WebSocket."""

import json
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, field_validator

from linesim.userfiles.document import Form
from linesim.userfiles.values import Listed, Text


def pcm_rate(value: Any) -> int:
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


Control = Annotated[dict[str, Any], BeforeValidator(_json_object)]


class PcmSettings(Form):
    """The JSON messages around raw audio."""

    start: Annotated[list[Control], Listed] = Field(default=[])
    stop: Annotated[list[Control], Listed] = Field(default=[])
    clear: Control = Field(default={"type": "clear"})
    hang_up: Control | None = None
    digit: Control | None = None
    reply_rate: Annotated[int, BeforeValidator(pcm_rate)] | None = None
    """The rate of the agent's audio, where it is not that of ours."""

    @field_validator("digit")
    @classmethod
    def _holds_the_digit(cls, message: dict[str, Any] | None) -> dict[str, Any] | None:
        if message is not None and "{digit}" not in json.dumps(message):
            raise ValueError('this needs "{digit}" in it, as in { type = "dtmf", digit = "{digit}" }.')
        return message


class WebSocketSettings(Form):
    auth_token: Text | None = None
    """Twilio's or Plivo's, which signs each request."""
    stream_origin: Text | None = None
    """The scheme, host and port to use in place of those in the TwiML's <Stream>."""
    account_sid: Text | None = None
    called_number: Text | None = None
    parameters: dict[str, Text] = Field(default={})
    """The stream's custom parameters."""
    pcm: PcmSettings = PcmSettings()
