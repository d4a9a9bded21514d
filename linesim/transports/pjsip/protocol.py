"""The messages between a call and its engine process, sent as lines of JSON.

The call sends one `DialRequest`, and after that only the SDP that an `offer` or `answer` event asks for, or
null to refuse. It hangs up by closing its side of the socket, so the engine also hangs up if the call's process
dies.
"""

import json
from typing import Any, Literal, NamedTuple

LINGER_S = 1.5
"""An engine that has hung up waits this long for the far end's response."""


class DialRequest(NamedTuple):
    """Everything that the engine needs to send its INVITE."""

    uri: str
    caller: str
    transport: str
    host: str
    public_host: str
    routes: list[str]
    headers: list[tuple[str, str]]
    credentials: tuple[str, str] | None
    offer: str


class EngineEvent(NamedTuple):
    """A report from the engine. `text` is a whole SIP message, or why the call ended or the engine failed."""

    kind: Literal["sent", "received", "confirmed", "offer", "answer", "transfer", "ended", "failed"]
    text: str = ""


def encode_line(value: Any) -> bytes:
    return json.dumps(value).encode() + b"\n"
