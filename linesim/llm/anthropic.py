"""Anthropic's Messages API, through its own SDK."""

import asyncio
from collections.abc import Mapping
from typing import Any, Literal

import anthropic

from linesim.llm.model import ChatMessage, ModelError, ModelRequest, ModelResponse, ToolUse, status_error

_API = "https://api.anthropic.com"
_STOPS: dict[str | None, Literal["done", "refused"]] = {
    "end_turn": "done",
    "tool_use": "done",
    "refusal": "refused",
}


class Anthropic:
    def __init__(
        self, model: str, key: str, base_url: str | None, headers: Mapping[str, str], timeout_s: float
    ) -> None:
        self.name = f"anthropic:{model}"
        self._model, self._timeout_s = model, timeout_s
        self._client = anthropic.AsyncAnthropic(
            api_key=key, base_url=base_url or _API, default_headers=headers, timeout=timeout_s
        )

    async def ask(self, question: ModelRequest) -> ModelResponse:
        try:
            async with asyncio.timeout(self._timeout_s):  # the SDK would obey any retry-after
                reply = await self._client.messages.create(**self._request(question))
            return _answer(reply)
        except (TimeoutError, anthropic.APITimeoutError):
            raise ModelError(f"{self.name} did not answer within {self._timeout_s:g} s") from None
        except anthropic.APIStatusError as error:
            raise status_error(self.name, error.status_code, error.body) from None
        except anthropic.APIConnectionError:
            raise ModelError(
                f"{self.name} cannot be reached. Check the network, and ANTHROPIC_BASE_URL"
            ) from None
        except (anthropic.AnthropicError, AttributeError, TypeError, ValueError):
            raise ModelError(f"{self.name} sent an answer that cannot be read") from None

    async def close(self) -> None:
        await self._client.close()

    def _request(self, question: ModelRequest) -> dict[str, Any]:
        tools = [
            {"name": tool["name"], "description": tool["description"], "input_schema": tool["parameters"]}
            for tool in question.tools
        ]
        request = {
            "model": self._model,
            "max_tokens": question.max_tokens,
            "system": question.system,
            "messages": [_message(message) for message in question.messages],
            "tools": tools,
            "output_config": question.schema
            and {"format": {"type": "json_schema", "schema": question.schema}},
            "extra_headers": question.headers,
            "extra_body": question.extra_body,
        }
        return {key: value for key, value in request.items() if value}


def _message(message: ChatMessage) -> dict[str, Any]:
    if message.role == "tool":
        result = {"type": "tool_result", "tool_use_id": message.tool_uses[0].id, "content": message.text}
        return {"role": "user", "content": [result]}
    uses = [
        {"type": "tool_use", "id": use.id, "name": use.name, "input": use.args} for use in message.tool_uses
    ]
    return {
        "role": message.role,
        "content": [*([{"type": "text", "text": message.text}] if message.text else []), *uses],
    }


def _answer(reply: Any) -> ModelResponse:
    """Blocks are picked by type, since thinking may come first."""
    return ModelResponse(
        "".join(block.text for block in reply.content if block.type == "text"),
        _STOPS.get(reply.stop_reason, "cut_off"),
        tuple(
            ToolUse(block.id, block.name, block.input) for block in reply.content if block.type == "tool_use"
        ),
        sum(
            getattr(reply.usage, f"{kind}input_tokens", 0) or 0
            for kind in ("", "cache_read_", "cache_creation_")
        )
        or None,
        getattr(reply.usage, "output_tokens", None),
    )
