"""The client for the chat completions API, which OpenAI defined and most servers speak."""

import asyncio
import contextlib
import json
import re
from collections.abc import Mapping
from typing import Any, Literal
from urllib.parse import urlsplit

import httpx

from linesim.httpclient import RetryPolicy, create_client, fetch
from linesim.llm.model import ChatMessage, ModelError, ModelRequest, ModelResponse, ToolUse, status_error

_PATH = "/chat/completions"
_MAX_BYTES = 4 << 20
_RETRY = RetryPolicy((0.5, 2.0), (408, 409, 429, *range(500, 600)), obeys_retry_after=True)
_STOPS: dict[str, Literal["cut_off", "refused"]] = {"length": "cut_off", "content_filter": "refused"}
_EVENT_FIELDS = ("data:", "event:", "id:", "retry:")
_STREAMED_TEXTS = ("content", "refusal", "reasoning", "reasoning_content", "name", "arguments")


def completions_url(base: str) -> str:
    """Return the URL of chat completions under a base URL, with the base's query."""
    parts = urlsplit(base)
    return parts._replace(path=parts.path.rstrip("/") + _PATH).geturl()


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
        self.name, self._url = name, url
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
            return _read_completion(body)
        with contextlib.suppress(ValueError):
            body = json.loads(body)
        raise status_error(self.name, reply.status, body)


def _format_message(message: ChatMessage) -> dict[str, Any]:
    if message.as_received is not None:
        return message.as_received
    plain: dict[str, Any] = {"role": message.role, "content": message.text}
    return plain | {"tool_call_id": message.tool_use_id} if message.role == "tool" else plain


def _read_completion(body: str) -> Any:
    """Parse a reply, streamed or not. A line that starts with a colon is a comment that keeps a connection open."""
    lines = [line for line in re.split("[\r\n]+", body) if not line.startswith(":")]
    return _join_stream(lines) if lines[0].startswith(_EVENT_FIELDS) else json.loads("\n".join(lines))


def _join_stream(lines: list[str]) -> Any:
    """Join a streamed reply into a completion. Endpoints for voice platforms often stream without being asked."""
    data = [line.removeprefix("data:").strip() for line in lines if line.startswith("data:")]
    chunks = [json.loads(each) for each in data if each not in ("", "[DONE]")]
    choices = [choice for chunk in chunks for choice in chunk["choices"][:1]]
    deltas, parts = [dict(choice.get("delta") or {}) for choice in choices], dict[int, list[Any]]()
    for delta in deltas:
        for part in delta.pop("tool_calls", None) or []:
            parts.setdefault(part.pop("index", 0), []).append(part)
    calls = [
        _join_deltas(call) | {"function": _join_deltas([part.get("function") or {} for part in call])}
        for call in parts.values()
    ]
    finish = next((choice["finish_reason"] for choice in choices if choice.get("finish_reason")), None)
    finish = finish or ("stop" if "[DONE]" in data else "length")
    return {"choices": [{"message": _join_deltas(deltas) | {"tool_calls": calls}, "finish_reason": finish}]}


def _join_deltas(deltas: list[dict[str, Any]]) -> dict[str, Any]:
    """Join the texts and the lists that came in pieces. Any other field has its first value that is not empty."""
    pieces: dict[str, list[Any]] = {}
    for delta in deltas:
        for key, value in delta.items():
            if value is not None:
                pieces.setdefault(key, []).append(value)
    joined: dict[str, Any] = {}
    for key, values in pieces.items():
        if key in _STREAMED_TEXTS:
            joined[key] = "".join(values)
        elif isinstance(values[0], list):
            joined[key] = [item for value in values for item in value]
        else:
            joined[key] = next(filter(None, values), values[0])
    return joined


def _parse_response(reply: Any) -> ModelResponse:
    choice, usage = reply["choices"][0], reply.get("usage") or {}
    message, content = choice["message"], choice["message"].get("content") or ""
    text = content if isinstance(content, str) else "".join(part.get("text", "") for part in content)
    # A request needs the type and the id of each call, which some servers leave out of a reply.
    calls = [
        {"type": "function", **call, "id": call.get("id") or f"call_{number}"}
        for number, call in enumerate(message.get("tool_calls") or [])
    ]
    stop = "refused" if message.get("refusal") else _STOPS.get(choice.get("finish_reason"))
    counts = [usage.get(key) for key in ("prompt_tokens", "completion_tokens")]
    input_tokens, output_tokens = (count if isinstance(count, int) else None for count in counts)
    return ModelResponse(
        text or str(message.get("refusal") or ""),
        stop or "done",
        tuple(map(_parse_tool_use, calls)),
        input_tokens,
        output_tokens,
        message | {"role": "assistant", "tool_calls": calls},
    )


def _parse_tool_use(call: Any) -> ToolUse:
    args: Any = call["function"].get("arguments") or {}
    with contextlib.suppress(ValueError, TypeError):
        args = json.loads(args)
    return ToolUse(call["id"], str(call["function"]["name"]), args)
