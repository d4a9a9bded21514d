"""The demo agent for text runs, at `python:linesim.demo.written:reply`. It replays the conversation on each turn."""

import re
from dataclasses import asdict
from typing import Any

from linesim.demo.dialogue import DemoReply, Dialogue
from linesim.demo.faults import apply_hearing_faults, parse_faults


def reply(
    messages: list[dict[str, str]],
    options: dict[str, Any],
    caller_id: str | None = None,
    parameters: dict[str, str] | None = None,
) -> dict[str, Any]:
    """As in a real call, the demo agent is given a caller id and parameters, and answers every caller alike."""
    faults = parse_faults(options.get("faults", ()))
    dialogue = Dialogue(faults)
    *_, last = (_turn(dialogue, each["content"], faults) for each in messages if each["role"] == "user")
    if "drops" in faults:
        return {"hang_up": True, "tools": []}
    tools = [asdict(tool) for tool in last.tools]
    return {
        "text": "" if "mute" in faults else last.text,
        "tools": tools,
        "outcome": last.outcome,
        "hang_up": last.hang_up,
    }


def _turn(dialogue: Dialogue, line: str, faults: frozenset[str]) -> DemoReply:
    if re.fullmatch(r"[\d*]*#", line):
        return dialogue.reply_to_keys(line)
    return dialogue.reply(apply_hearing_faults(line, faults))
