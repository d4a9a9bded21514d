"""Runs the dialogue without audio, for text runs. Its tools go to the records' API, and it does not need Pipecat."""

import json
import urllib.request
from typing import Any

from clinic.backend import Result
from clinic.dialogue import Dialogue

_TIMEOUT_S = 30

_dialogues: dict[str, Dialogue] = {}
_opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def reply(text: str, call_id: str, caller_id: str | None, options: dict[str, str]) -> dict[str, Any]:
    """Return what the agent says and does after the caller's next line."""
    dialogue = _dialogues.setdefault(call_id, Dialogue(caller_id))
    action = dialogue.hear(text)
    turn: dict[str, Any] = {"text": action.text, "tools": []}
    while action.tool and action.tool != "end_call":
        result = _run_tool(options["records_url"], action.tool, action.arguments)
        turn["tools"].append({"name": action.tool, "args": action.arguments})
        if "outcome" in result:
            turn["outcome"] = result["outcome"]
        action = dialogue.take_result(result)
        turn["text"] = f"{turn['text']} {action.text}".strip()
    return turn | {"hang_up": action.tool == "end_call"}


def _run_tool(url: str, name: str, arguments: dict[str, str]) -> Result:
    with _opener.open(f"{url}/tools/{name}", json.dumps(arguments).encode(), _TIMEOUT_S) as answer:
        return json.load(answer)
