"""The agents of a text run: a Python function, a chat endpoint, or a system prompt on a model."""

import contextlib
import dataclasses
import inspect
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from linesim.config.agent import AgentConfig
from linesim.config.secrets import Secrets
from linesim.errors import LinesimError
from linesim.llm.model import ChatMessage, LanguageModel, ModelError, ModelRequest, ModelResponse
from linesim.llm.registry import open_model
from linesim.scenarios.golden import HistoryMessage
from linesim.transports.call_data import with_caller_id, with_http_parameters
from linesim.transports.connection import CALL_ID_HEADER, CallFailed
from linesim.transports.tools import answer_tool, parse_tools
from linesim.userfiles.functions import UserFunction, UserFunctionFailed
from linesim.userfiles.loaders import resolve_data, resolve_text

_CALL_DATA_NAMES = ("caller_id", "parameters")
_PARAMETER_NAMES = (
    "messages",
    "text",
    "transcript",
    "audio",
    "call_id",
    "options",
    "context",
    *_CALL_DATA_NAMES,
)
_REPLY_KEYS = ("text", "reply", "content", "output")
_ACTION_KEYS = ("tools", "outcome", "retrieved", "events")

_MAX_TOOL_ROUNDS = 8

_SCHEMES = ("python", "http", "https", "anthropic", "openai")


class AgentFailed(LinesimError):
    """The agent's own code failed. An agent that could not be reached raises `CallFailed` instead."""


@dataclass(frozen=True)
class TextRequest:
    """The conversation so far, to which the agent gives the next reply."""

    call_id: str
    messages: Sequence[HistoryMessage]
    """The last one is the caller's."""
    audio: Path | None = None
    """A recording of what the caller said."""
    vars: dict[str, Any] = field(default_factory=dict)
    send_as_chat: bool = False
    """Whether a promptfoo prompt was written as a chat, even if of one message."""
    caller_id: str | None = None
    parameters: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class TextResponse:
    """The agent's reply, and what it did meanwhile."""

    text: str
    events: Sequence[Any] | None = None
    """The agent's log events, or None if the agent shows only its words."""
    hangs_up: bool | None = None
    """Whether the agent hangs up, or None if it has no way to."""
    shows_tools: bool = False
    """Whether every tool that the agent called is among the events."""


class TextAgent(Protocol):
    """An agent that converses in text."""

    @property
    def takes_audio(self) -> bool: ...

    def check_call_data(self, caller_id: str | None, parameters: dict[str, str]) -> None:
        """Raise `LinesimError` if the agent cannot be given these."""

    async def answer(self, request: TextRequest) -> TextResponse: ...

    async def close(self) -> None: ...


class FunctionAgent:
    """The user's own `python:module:function`. Each of its parameters gets the value that its name asks for."""

    _positional: tuple[str, ...] = ("text",)

    def __init__(self, address: str, folder: Path, options: dict[str, Any], timeout_s: float) -> None:
        self._function = UserFunction.load(address, folder)
        self._options, self._timeout_s = options, timeout_s
        signature = self._function.signature()
        self._parameters = _bind_parameters(address, signature, self._positional)
        self._optional = {
            name for name, each in signature.parameters.items() if each.default is not each.empty
        }
        self.takes_audio = "audio" in self._parameters.values()

    def check_call_data(self, caller_id: str | None, parameters: dict[str, str]) -> None:
        for name, value in zip(_CALL_DATA_NAMES, (caller_id, parameters), strict=True):
            if value and name not in self._parameters:
                raise LinesimError(f'{self._function.name} has no argument "{name}". Add one.')

    async def answer(self, request: TextRequest) -> TextResponse:
        said = [message.content for message in request.messages if message.role == "user"]
        messages = [message.model_dump() for message in request.messages]
        is_chat = request.send_as_chat or len(messages) > 1
        offered = {
            "messages": messages,
            "text": said[-1],
            "prompt": json.dumps(messages, ensure_ascii=False) if is_chat else said[-1],
            "transcript": "\n".join(said),
            "audio": None if request.audio is None else str(request.audio),
            "call_id": request.call_id,
            "options": self._options,
            "context": {"vars": request.vars},  # A promptfoo provider takes its variables in this form.
            "caller_id": request.caller_id,
            "parameters": dict(request.parameters),
        }
        unset = {name for name in _CALL_DATA_NAMES if name in self._optional and not offered[name]}
        arguments = {own: offered[name] for own, name in self._parameters.items() if name not in unset}
        try:
            return _parse_result(await self._function.call(self._timeout_s, **arguments))
        except UserFunctionFailed as error:
            raise AgentFailed(str(error)) from None
        except (TypeError, ValueError, RecursionError) as error:
            raise LinesimError(f"{self._function.name} returned what linesim cannot read: {error}") from None

    async def close(self) -> None:
        """A function holds nothing to release."""


class ProviderAgent(FunctionAgent):
    """A promptfoo provider, which gets the whole prompt: one message as text, and a chat as JSON."""

    _positional = ("prompt", "options", "context")


@dataclass(frozen=True)
class ChatAgent:
    """An agent behind a chat API. No tool is ever run: each call of one gets the result from the settings."""

    model: LanguageModel
    prompt: str | None
    tools: Sequence[dict[str, Any]]
    settings: AgentConfig
    is_endpoint: bool = False
    """Whether the user's own server answers. A maker's API would ignore the headers that carry parameters."""
    takes_audio = False

    def check_call_data(self, caller_id: str | None, parameters: dict[str, str]) -> None:
        if not self.is_endpoint:
            raise LinesimError("a model has no place for it. Take it out, or use another agent.")
        self._headers(caller_id, parameters)

    async def answer(self, request: TextRequest) -> TextResponse:
        prompts = [self.prompt] if self.prompt else []
        prompts += [each.content for each in request.messages if each.role == "system"]
        messages = [
            ChatMessage(each.role, each.content) for each in request.messages if each.role != "system"
        ]
        texts: list[str] = []
        events: list[Any] = []
        for _ in range(_MAX_TOOL_ROUNDS):
            answer = await self._ask("\n\n".join(prompts) or None, messages, request)
            texts += filter(None, [answer.text.strip()])
            # Words that come before a tool call are logged, since the joined reply does not show their order.
            if answer.text.strip() and (answer.tool_uses or len(texts) > 1):
                events.append({"type": "said", "text": answer.text.strip()})
            if not answer.tool_uses:
                events += _outcome_events(answer.text)
                shown = events if events or self.tools else None
                return TextResponse(" ".join(texts), shown, shows_tools=bool(self.tools))
            messages.append(ChatMessage("assistant", answer.text, as_received=answer.as_received))
            for use in answer.tool_uses:
                events.append({"type": "tool", "name": use.name, "args": use.args})
                answered = await answer_tool(self.settings, use.name)
                result = {"error": answered.result} if answered.is_error else answered.result
                messages.append(ChatMessage("tool", json.dumps(result), use.id))
        raise AgentFailed(f"the agent called tools {_MAX_TOOL_ROUNDS} times over without replying")

    async def close(self) -> None:
        await self.model.close()

    def _headers(self, caller_id: str | None, parameters: dict[str, str]) -> dict[str, str]:
        return with_http_parameters(
            {}, with_caller_id(parameters, caller_id, self.settings.caller_id_parameter)
        )

    async def _ask(self, system: str | None, messages: list[ChatMessage], call: TextRequest) -> ModelResponse:
        headers = self._headers(call.caller_id, call.parameters) | {CALL_ID_HEADER: call.call_id}
        extra_body = self.settings.extra_body
        request = ModelRequest(system, messages, tools=self.tools, headers=headers, extra_body=extra_body)
        try:
            answer = await self.model.ask(request)
        except ModelError as error:
            raise CallFailed(str(error), "answer") from None
        if answer.stop == "cut_off":
            raise CallFailed("the agent's reply was cut off at the limit of tokens", "answer")
        return answer


def is_text_address(address: str) -> bool:
    return address.partition(":")[0].lower() in _SCHEMES


def open_text_agent(
    address: str, settings: AgentConfig, folder: Path, secrets: Secrets, timeout_s: float
) -> TextAgent:
    """Return the agent. Raise `LinesimError` for a bad address or setting, and `UnsetVariable` for a missing key."""
    if not is_text_address(address):
        raise LinesimError(
            f'"{address}" is not a text agent: those begin {", ".join(f"{each}:" for each in _SCHEMES)}. '
            "To call it, add --voice."
        )
    if address.lower().startswith("python:"):
        return FunctionAgent(address, folder, settings.options, timeout_s)
    model = open_model(
        address,
        secrets,
        model=settings.model,
        api_key=settings.api_key,
        headers=settings.headers,
        timeout_s=timeout_s,
    )
    prompt = None if settings.prompt is None else resolve_text(settings.prompt, folder)
    tools = parse_tools(resolve_data(settings.tools, folder))
    return ChatAgent(model, prompt, tools, settings, is_endpoint=address.lower().startswith("http"))


def _bind_parameters(
    address: str, signature: inspect.Signature, positional: tuple[str, ...]
) -> dict[str, str]:
    """Return the value's name for each parameter. The first ones get `positional`, unless they name another."""
    named = {}
    for index, parameter in enumerate(signature.parameters.values()):
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            continue
        if parameter.name in _PARAMETER_NAMES or index < len(positional):
            named[parameter.name] = (
                parameter.name if parameter.name in _PARAMETER_NAMES else positional[index]
            )
        elif parameter.default is parameter.empty:
            raise LinesimError(
                f'{address} needs "{parameter.name}". linesim can give: {", ".join(_PARAMETER_NAMES)}.'
            )
    return named


def _parse_result(result: Any) -> TextResponse:
    if result is None or isinstance(result, str):
        return TextResponse(result or "")
    data = json.loads(json.dumps(result, default=_to_json))
    if not isinstance(data, dict):
        raise TypeError(f"a {type(result).__name__}. Return text, or a dict")
    if data.get("error") and not any(data.get(key) for key in _REPLY_KEYS):
        raise AgentFailed(f"the agent returned an error: {str(data['error'])[:300]}")
    if data.keys().isdisjoint((*_REPLY_KEYS, *_ACTION_KEYS, "hang_up")):
        data = {"outcome": data}  # The function gives only its result.
    text = next((data[key] for key in _REPLY_KEYS if data.get(key)), "")
    if not isinstance(text, str):
        raise TypeError("its reply is not text")
    shows_tools = data.get("tools") is not None or data.get("events") is not None
    return TextResponse(
        text, _result_events(data), bool(data["hang_up"]) if "hang_up" in data else None, shows_tools
    )


def _result_events(data: dict[str, Any]) -> list[Any] | None:
    if data.keys().isdisjoint(_ACTION_KEYS):
        return None
    tools = [{"name": tool} if isinstance(tool, str) else dict(tool) for tool in data.get("tools") or []]
    events = [*(data.get("events") or []), *({**tool, "type": "tool"} for tool in tools)]
    if data.get("retrieved") is not None:
        events.append({"type": "retrieved", "documents": data["retrieved"]})
    return events + ([] if data.get("outcome") is None else [{"type": "outcome", "data": data["outcome"]}])


def _to_json(value: Any) -> Any:
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return dataclasses.asdict(value)
    return value.model_dump(mode="json") if hasattr(value, "model_dump") else str(value)


def _outcome_events(text: str) -> list[Any]:
    """Return an outcome event if the reply is one JSON object, which is the agent's structured result."""
    with contextlib.suppress(ValueError, RecursionError):
        data = json.loads(re.sub(r"\A\s*```(?:json)?|```\s*\Z", "", text))
        if isinstance(data, dict):
            return [{"type": "outcome", "data": data}]
    return []
