"""The JSON that Pipecat's SmallWebRTC and RTVI exchange."""

import json
import uuid
from typing import Any

CALL_ID_KEY = "linesim_call_id"
RTVI_LABEL = "rtvi-ai"
PEER_LEFT = {"type": "signalling", "message": {"type": "peerLeft"}}

Json = dict[str, Any]


def json_object(text: str | bytes) -> Json | None:
    try:
        found = json.loads(text, parse_constant=lambda _: None)
    except (ValueError, RecursionError):
        return None
    return found if isinstance(found, dict) else None


def part(message: Json, key: str) -> Json:
    """An inner object, or an empty one where the far end put something else."""
    inner = message.get(key)
    return inner if isinstance(inner, dict) else {}


def rtvi(kind: str, **data: Any) -> Json:
    return {"label": RTVI_LABEL, "type": kind, "id": uuid.uuid4().hex[:8], "data": data}
