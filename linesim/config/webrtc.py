"""The settings of an agent that is reached over WebRTC."""

from typing import Annotated, Literal

from pydantic import Field, JsonValue

from linesim.userfiles.document import Form
from linesim.userfiles.values import Listed, Lowered, Text


class WebRtcSettings(Form):
    webrtc_signalling: Annotated[Literal["pipecat", "sdp"] | None, Lowered] = None
    """By default the address's path decides."""
    request_data: dict[str, JsonValue] = Field(default={})
    """What a Pipecat bot finds in its runner's `body`, beside the call's id."""
    rtvi_reports_all_tools: bool = False
    """The user vouches that no tool of the bot has the report level `disabled`, so that `not_tools` can hold."""
    stun: Text | None = None
    turn: Text | None = None
    turn_username: Text | None = None
    turn_password: Text | None = None
    ice_addresses: Annotated[list[Text], Listed] = Field(default=[], max_length=16)
    """This machine's addresses to offer, in place of all of them (or of loopback, for a loopback agent)."""
