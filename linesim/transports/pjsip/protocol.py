"""What a call and its engine say to each other, as lines of JSON.

The call sends one `DialRequest`, and after that only the SDP that an `offer` or `answer` asks for (null refuses).
It hangs up by shutting its side, so a call whose owner has died is hung up too.
"""

import json
from typing import Any, Literal, NamedTuple

LINGER_S = 1.5
"""How long an engine that has hung up waits to hear that the far end knows."""


class DialRequest(NamedTuple):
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
    kind: Literal["sent", "received", "confirmed", "offer", "answer", "transfer", "ended", "failed"]
    text: str = ""
    """A whole SIP message, or else why the call ended or the engine failed."""


def encode_line(value: Any) -> bytes:
    return json.dumps(value).encode() + b"\n"
