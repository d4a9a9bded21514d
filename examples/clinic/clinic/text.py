"""Runs the dialogue and the tools without audio, for text runs. It does not need Pipecat."""

from typing import Any

from clinic.backend import Clinic
from clinic.dialogue import Dialogue


def reply(messages: list[dict[str, str]]) -> dict[str, Any]:
    """Replay the caller's lines, and return what the agent says and does after the last one."""
    dialogue, clinic = Dialogue(), Clinic()
    lines = [message["content"] for message in messages if message["role"] == "user"]
    return [_turn(dialogue, clinic, line) for line in lines][-1]


def _turn(dialogue: Dialogue, clinic: Clinic, line: str) -> dict[str, Any]:
    action = dialogue.hear(line)
    turn: dict[str, Any] = {"text": action.text, "tools": []}
    while action.tool and action.tool != "end_call":
        result = getattr(clinic, action.tool)(**action.arguments)
        turn["tools"].append({"name": action.tool, "args": action.arguments})
        if "outcome" in result:
            turn["outcome"] = result["outcome"]
        action = dialogue.take_result(result)
        turn["text"] = f"{turn['text']} {action.text}".strip()
    return turn | {"hang_up": action.tool == "end_call"}
