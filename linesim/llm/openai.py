"""The chat completions API that OpenAI defined and most servers speak."""

import asyncio
import contextlib
import json
from collections.abc import Mapping
from typing import Any, Literal
from urllib.parse import urlsplit

import httpx

from linesim.llm.model import ChatMessage, ModelError, ModelRequest, ModelResponse, ToolUse, status_error

_PATH = "/chat/completions"
_MAX_BYTES = 4 << 20
_WAITS_S = (0.5, 2.0, None)
_MAY_PASS = (408, 429, 502, 503, 504, 529)
_STOPS: dict[str, Literal["cut_off", "refused"]] = {"length": "cut_off", "content_filter": "refused"}


class OpenAiCompatible:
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

    async def ask(self, question: ModelRequest) -> ModelResponse:
        try:
            async with asyncio.timeout(self._timeout_s):
                return _answer(await self._post(self._request(question), question.headers))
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

    def _request(self, question: ModelRequest) -> dict[str, Any]:
        """It sets no limit on tokens, for which servers disagree on the name."""
        system = [{"role": "system", "content": question.system}] if question.system else []
        schema = {"name": "answer", "strict": True, "schema": question.schema}
        request = {
            "model": self._model,
            "messages": [*system, *map(_message, question.messages)],
            "tools": [{"type": "function", "function": tool} for tool in question.tools],
            "response_format": question.schema and {"type": "json_schema", "json_schema": schema},
        }
        return {key: value for key, value in request.items() if value} | question.extra_body

    async def _post(self, request: dict[str, Any], headers: Mapping[str, str]) -> Any:
        local = urlsplit(self._url).hostname in ("127.0.0.1", "localhost", "::1")
        self._client = self._client or httpx.AsyncClient(
            headers=self._headers, timeout=None, trust_env=not local
        )
        for wait_s in _WAITS_S:
            async with self._client.stream("POST", self._url, json=request, headers=headers) as response:
                body = await self._read(response)
            if response.is_success:
                return _streamed(body) if body.startswith("data:") else json.loads(body)
            if wait_s is None or response.status_code not in _MAY_PASS:
                break
            asked = response.headers.get("retry-after", "")
            await asyncio.sleep(int(asked) if asked.isdecimal() else wait_s)
        with contextlib.suppress(ValueError):
            body = json.loads(body)
        raise status_error(self.name, response.status_code, body)

    async def _read(self, response: httpx.Response) -> str:
        body = bytearray()
        async for chunk in response.aiter_bytes():
            body += chunk
            if len(body) > _MAX_BYTES:
                raise ModelError(f"{self.name} sent over {_MAX_BYTES >> 20} MB")
        return body.decode(errors="replace").strip()


def _message(message: ChatMessage) -> dict[str, Any]:
    plain: dict[str, Any] = {"role": message.role, "content": message.text}
    if message.role == "tool":
        return plain | {"tool_call_id": message.tool_uses[0].id}
    calls = [
        {"id": use.id, "type": "function", "function": {"name": use.name, "arguments": json.dumps(use.args)}}
        for use in message.tool_uses
    ]
    return plain | ({"tool_calls": calls} if calls else {})


def _streamed(body: str) -> Any:
    """Endpoints written for voice platforms often stream, whether asked to or not."""
    lines = [line.removeprefix("data:").strip() for line in body.split("\n") if line.startswith("data:")]
    choices = [choice for line in lines if line != "[DONE]" for choice in json.loads(line)["choices"][:1]]
    deltas, calls = [choice.get("delta") or {} for choice in choices], dict[int, Any]()
    for part in (part for delta in deltas for part in delta.get("tool_calls") or []):
        call = calls.setdefault(
            part.get("index", 0), {"id": part.get("id"), "function": {"name": "", "arguments": ""}}
        )
        for key in ("name", "arguments"):
            call["function"][key] += (part.get("function") or {}).get(key) or ""
    message = {
        "content": "".join(delta.get("content") or "" for delta in deltas),
        "tool_calls": list(calls.values()),
    }
    finish = next((choice["finish_reason"] for choice in choices if choice.get("finish_reason")), None)
    return {
        "choices": [
            {"message": message, "finish_reason": finish or ("stop" if "[DONE]" in lines else "length")}
        ]
    }


def _answer(reply: Any) -> ModelResponse:
    choice, usage = reply["choices"][0], reply.get("usage") or {}
    message, content = choice["message"], choice["message"].get("content") or ""
    text = content if isinstance(content, str) else "".join(part.get("text", "") for part in content)
    uses = tuple(_tool_use(number, call) for number, call in enumerate(message.get("tool_calls") or []))
    stop = "refused" if message.get("refusal") else _STOPS.get(choice.get("finish_reason"))
    counts = [usage.get(key) for key in ("prompt_tokens", "completion_tokens")]
    used, made = (count if isinstance(count, int) else None for count in counts)
    return ModelResponse(text or str(message.get("refusal") or ""), stop or "done", uses, used, made)


def _tool_use(number: int, call: Any) -> ToolUse:
    args: Any = call["function"].get("arguments") or {}
    with contextlib.suppress(ValueError, TypeError):
        args = json.loads(args)
    return ToolUse(call.get("id") or f"call_{number}", str(call["function"]["name"]), args)
