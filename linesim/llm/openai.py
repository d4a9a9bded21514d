"""The client for the chat completions API, which OpenAI defined and most servers speak."""

import asyncio
import contextlib
import json
from collections.abc import Mapping
from typing import Any, Literal
from urllib.parse import urlsplit

import httpx

from linesim.httpclient import RetryPolicy, create_client, fetch
from linesim.llm.model import ChatMessage, ModelError, ModelRequest, ModelResponse, ToolUse, status_error

_PATH = "/chat/completions"
_MAX_BYTES = 4 << 20
_RETRY = RetryPolicy((0.5, 2.0), (408, 429, 502, 503, 504, 529), obeys_retry_after=True)
_STOPS: dict[str, Literal["cut_off", "refused"]] = {"length": "cut_off", "content_filter": "refused"}


class OpenAiCompatible:
    """A `LanguageModel` on any server that speaks the chat completions API."""

    def __init__(
        self,
        name: str,
        url: str,
        model: str | None,
        key: str | None,
        headers: Mapping[str, str],
        timeout_s: float,
    ) -> None:
        self.name = name
        parts = urlsplit(url)
        base = parts.path.rstrip("/")
        self._url = parts._replace(path=base + _PATH).geturl() if base.endswith("/v1") else url
        self._model, self._timeout_s = model, timeout_s
        self._headers = ({"Authorization": f"Bearer {key}"} if key else {}) | dict(headers)
        self._client: httpx.AsyncClient | None = None

    async def ask(self, request: ModelRequest) -> ModelResponse:
        try:
            async with asyncio.timeout(self._timeout_s):
                return _parse_response(await self._post(self._fields(request), request.headers))
        except TimeoutError:
            raise ModelError(f"{self.name} did not answer within {self._timeout_s:g} s") from None
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise ModelError(
                f"{self.name} cannot be reached ({str(error) or type(error).__name__}). Is it running?"
            ) from None
        except (LookupError, TypeError, ValueError, AttributeError, RecursionError):
            raise ModelError(f"{self.name} sent something other than a chat completion") from None

    async def close(self) -> None:
        if self._client is not None:
            await self._client.aclose()
            self._client = None

    def _fields(self, request: ModelRequest) -> dict[str, Any]:
        """Return the request's body. It has no token limit, because servers disagree on that field's name."""
        system = [{"role": "system", "content": request.system}] if request.system else []
        schema = {"name": "answer", "strict": True, "schema": request.schema}
        fields = {
            "model": self._model,
            "messages": [*system, *map(_format_message, request.messages)],
            "tools": [{"type": "function", "function": tool} for tool in request.tools],
            "response_format": request.schema and {"type": "json_schema", "json_schema": schema},
        }
        return {key: value for key, value in fields.items() if value} | request.extra_body

    async def _post(self, fields: dict[str, Any], headers: Mapping[str, str]) -> Any:
        client = self._client = self._client or create_client(self._url, headers=self._headers)
        reply = await fetch(client, "POST", self._url, _MAX_BYTES, retry=_RETRY, json=fields, headers=headers)
        if len(reply.body) > _MAX_BYTES:
            raise ModelError(f"{self.name} sent over {_MAX_BYTES >> 20} MB")
        body = reply.body.decode(errors="replace").strip()
        if reply.is_success:
            return _join_stream(body) if body.startswith("data:") else json.loads(body)
        with contextlib.suppress(ValueError):
            body = json.loads(body)
        raise status_error(self.name, reply.status, body)


def _format_message(message: ChatMessage) -> dict[str, Any]:
    plain: dict[str, Any] = {"role": message.role, "content": message.text}
    if message.role == "tool":
        return plain | {"tool_call_id": message.tool_uses[0].id}
    calls = [
        {"id": use.id, "type": "function", "function": {"name": use.name, "arguments": json.dumps(use.args)}}
        for use in message.tool_uses
    ]
    return plain | ({"tool_calls": calls} if calls else {})


def _join_stream(body: str) -> Any:
    """Join a streamed reply into a completion. Endpoints for voice platforms often stream without being asked."""
    lines = [line.removeprefix("data:").strip() for line in body.split("\n") if line.startswith("data:")]
    choices = [choice for line in lines if line != "[DONE]" for choice in json.loads(line)["choices"][:1]]
    deltas, calls = [choice.get("delta") or {} for choice in choices], dict[int, Any]()
    for part in (part for delta in deltas for part in delta.get("tool_calls") or []):
        call = calls.setdefault(
            part.get("index", 0), {"id": part.get("id"), "function": {"name": "", "arguments": ""}}
        )
        for key in ("name", "arguments"):
            call["function"][key] += (part.get("function") or {}).get(key) or ""
    content = "".join(delta.get("content") or "" for delta in deltas)
    message = {"content": content, "tool_calls": list(calls.values())}
    finish = next((choice["finish_reason"] for choice in choices if choice.get("finish_reason")), None)
    finish = finish or ("stop" if "[DONE]" in lines else "length")
    return {"choices": [{"message": message, "finish_reason": finish}]}


def _parse_response(reply: Any) -> ModelResponse:
    choice, usage = reply["choices"][0], reply.get("usage") or {}
    message, content = choice["message"], choice["message"].get("content") or ""
    text = content if isinstance(content, str) else "".join(part.get("text", "") for part in content)
    uses = tuple(_parse_tool_use(number, call) for number, call in enumerate(message.get("tool_calls") or []))
    stop = "refused" if message.get("refusal") else _STOPS.get(choice.get("finish_reason"))
    counts = [usage.get(key) for key in ("prompt_tokens", "completion_tokens")]
    input_tokens, output_tokens = (count if isinstance(count, int) else None for count in counts)
    return ModelResponse(
        text or str(message.get("refusal") or ""), stop or "done", uses, input_tokens, output_tokens
    )


def _parse_tool_use(number: int, call: Any) -> ToolUse:
    args: Any = call["function"].get("arguments") or {}
    with contextlib.suppress(ValueError, TypeError):
        args = json.loads(args)
    return ToolUse(call.get("id") or f"call_{number}", str(call["function"]["name"]), args)
