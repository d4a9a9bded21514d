"""Which kind of written agent an address names."""

from pathlib import Path
from typing import Any

from linesim.config.model import AgentConfig
from linesim.config.secrets import Secrets
from linesim.errors import LinesimError
from linesim.transports.written.correspondent import Correspondent
from linesim.transports.written.function import FunctionAgent
from linesim.userfiles.references import data_of, text_of

SCHEMES = ("python", "http", "https", "anthropic", "openai")


def is_written(address: str) -> bool:
    return address.partition(":")[0].lower() in SCHEMES


def correspondent(
    address: str, settings: AgentConfig, folder: Path, secrets: Secrets, timeout_s: float
) -> Correspondent:
    """Raises `LinesimError` for a bad address or setting, and `UnsetVariable` for a missing key."""
    if not is_written(address):
        raise LinesimError(
            f'"{address}" is not a written agent: those begin {", ".join(f"{each}:" for each in SCHEMES)}. '
            "To call it, add --voice."
        )
    if address.lower().startswith("python:"):
        return FunctionAgent(address, folder, settings.options, timeout_s)
    from linesim.llm.models import open_model
    from linesim.transports.written.chat import ChatAgent

    model = open_model(
        address,
        secrets,
        model=settings.model,
        api_key=settings.api_key,
        headers=settings.headers,
        timeout_s=timeout_s,
    )
    prompt = None if settings.prompt is None else text_of(settings.prompt, folder)
    return ChatAgent(
        model, prompt, _tools(data_of(settings.tools, folder)), settings.tool_results, settings.extra_body
    )


def _tools(declared: Any) -> list[dict[str, Any]]:
    """In OpenAI's form or in Anthropic's."""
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
