"""The client for Anthropic's Messages API, which uses Anthropic's own SDK."""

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
    """A `LanguageModel` on Anthropic's API."""

    def __init__(
        self, model: str, key: str, base_url: str | None, headers: Mapping[str, str], timeout_s: float
    ) -> None:
        self.name = f"anthropic:{model}"
        self._model, self._timeout_s = model, timeout_s
        self._client = anthropic.AsyncAnthropic(
            api_key=key, base_url=base_url or _API, default_headers=headers, timeout=timeout_s
        )

    async def ask(self, request: ModelRequest) -> ModelResponse:
        try:
            async with asyncio.timeout(self._timeout_s):  # The SDK would obey a Retry-After of any length.
                reply = await self._client.messages.create(**self._fields(request))
            return _parse_response(reply)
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

    def _fields(self, request: ModelRequest) -> dict[str, Any]:
        tools = [
            {"name": tool["name"], "description": tool["description"], "input_schema": tool["parameters"]}
            for tool in request.tools
        ]
        fields = {
            "model": self._model,
            "max_tokens": request.max_tokens,
            "system": request.system,
            "messages": [_format_message(message) for message in request.messages],
            "tools": tools,
            "output_config": request.schema and {"format": {"type": "json_schema", "schema": request.schema}},
            "extra_headers": request.headers,
            "extra_body": request.extra_body,
        }
        return {key: value for key, value in fields.items() if value}


def _format_message(message: ChatMessage) -> dict[str, Any]:
    if message.as_received is not None:
        return message.as_received
    if message.role == "tool":
        result = {"type": "tool_result", "tool_use_id": message.tool_use_id, "content": message.text}
        return {"role": "user", "content": [result]}
    return {"role": message.role, "content": [{"type": "text", "text": message.text}] if message.text else []}


def _parse_response(reply: Any) -> ModelResponse:
    """Convert the SDK's reply. Blocks are picked by type, since a thinking block may come first."""
    text = "".join(block.text for block in reply.content if block.type == "text")
    uses = tuple(ToolUse(each.id, each.name, each.input) for each in reply.content if each.type == "tool_use")
    kinds = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
    input_tokens = sum(getattr(reply.usage, kind, 0) or 0 for kind in kinds) or None
    output_tokens = getattr(reply.usage, "output_tokens", None)
    # The API refuses a request that has an empty block of text.
    blocks = [block.to_dict(warnings=False) for block in reply.content if block.type != "text" or block.text]
    message = {"role": "assistant", "content": blocks}
    return ModelResponse(
        text, _STOPS.get(reply.stop_reason, "cut_off"), uses, input_tokens, output_tokens, message
    )
