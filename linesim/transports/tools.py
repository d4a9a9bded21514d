"""The tools of an agent that is a prompt on a model. No tool is ever run: each call is answered from the settings."""

import asyncio
from typing import Any, NamedTuple

from linesim.config.agent import AgentConfig
from linesim.errors import LinesimError

_DEFAULT_RESULT = {"ok": True}


class ToolAnswer(NamedTuple):
    """A tool's result or, if `is_error` is true, the text of its error."""

    result: Any
    is_error: bool


async def answer_tool(settings: AgentConfig, name: str) -> ToolAnswer:
    """Return the configured answer to a call of the tool, after its configured delay."""
    await asyncio.sleep(settings.tool_delays_ms.get(name, 0) / 1000)
    if name in settings.tool_errors:
        return ToolAnswer(settings.tool_errors[name], is_error=True)
    return ToolAnswer(settings.tool_results.get(name, _DEFAULT_RESULT), is_error=False)


def parse_tools(declared: Any) -> list[dict[str, Any]]:
    """Return the declared tools, which may be in OpenAI's form or in Anthropic's."""
    tools = [each.get("function", each) if isinstance(each, dict) else each for each in declared or []]
    if not isinstance(declared or [], list) or not all(
        isinstance(tool, dict) and "name" in tool for tool in tools
    ):
        raise LinesimError(
            '"tools" is a list, in which each tool has a "name", a "description" and "parameters".'
        )
    return [
        {
            "name": tool["name"],
            "description": tool.get("description", ""),
            "parameters": tool.get("parameters") or tool.get("input_schema") or {"type": "object"},
        }
        for tool in tools
    ]
