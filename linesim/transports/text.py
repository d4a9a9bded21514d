"""The one interface behind which every written agent stands.

python:module:function, the user's own pipeline. It is given what its parameters ask for by name.

An agent behind a chat API: the user's own endpoint, or a system prompt on a model.

Which kind of written agent an address names.
"""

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
from linesim.scenarios.golden import HistoryMessage
from linesim.transports.connection import CALL_ID_HEADER, CallFailed
from linesim.userfiles.functions import UserFunction, UserFunctionFailed
from linesim.userfiles.loaders import resolve_data, resolve_text

_OFFERED = ("messages", "text", "transcript", "audio", "call_id", "options", "context")
_WORDS = ("text", "reply", "content", "output")
_ACTIONS = ("tools", "outcome", "retrieved", "events")

_MOST_ROUNDS = 8
_USUAL_RESULT = {"ok": True}

TEXT_SCHEMES = ("python", "http", "https", "anthropic", "openai")


class AgentFailed(LinesimError):
    """The agent's own code failed. An agent that could not be reached raises `CallFailed` instead."""


@dataclass(frozen=True)
class TextRequest:
    call_id: str
    messages: Sequence[HistoryMessage]
    """Ending with the caller's."""
    audio: Path | None = None
    """A recording of what the caller said."""
    vars: dict[str, Any] = field(default_factory=dict)
    send_as_chat: bool = False
    """Whether a promptfoo prompt was written as a chat, even if of one message."""


@dataclass(frozen=True)
class TextResponse:
    text: str
    events: Sequence[Any] | None = None
    """What the agent did, as in its log. None from an agent that shows only its words."""
    hangs_up: bool | None = None
    """None from an agent that has no way to."""
    shows_tools: bool = False
    """Whether every tool that the agent called is among the events."""


class TextAgent(Protocol):
    @property
    def takes_audio(self) -> bool: ...

    async def answer(self, letter: TextRequest) -> TextResponse: ...

    async def close(self) -> None: ...


class FunctionAgent:
    _positional: tuple[str, ...] = ("text",)

    def __init__(self, address: str, folder: Path, options: dict[str, Any], timeout_s: float) -> None:
        self._function = UserFunction.load(address, folder)
        self._options, self._timeout_s = options, timeout_s
        self._parameters = _named(address, self._function.signature(), self._positional)
        self.takes_audio = "audio" in self._parameters.values()

    async def answer(self, letter: TextRequest) -> TextResponse:
        said = [message.content for message in letter.messages if message.role == "user"]
        messages = [message.model_dump() for message in letter.messages]
        is_chat = letter.send_as_chat or len(messages) > 1
        offered = {
            "messages": messages,
            "text": said[-1],
            "prompt": json.dumps(messages, ensure_ascii=False) if is_chat else said[-1],
            "transcript": "\n".join(said),
            "audio": None if letter.audio is None else str(letter.audio),
            "call_id": letter.call_id,
            "options": self._options,
            "context": {"vars": letter.vars},  # as a promptfoo provider takes it
        }
        arguments = {parameter: offered[name] for parameter, name in self._parameters.items()}
        try:
            return _response(await self._function.call(self._timeout_s, **arguments))
        except UserFunctionFailed as error:
            raise AgentFailed(str(error)) from None
        except (TypeError, ValueError, RecursionError) as error:
            raise LinesimError(f"{self._function.name} returned what linesim cannot read: {error}") from None

    async def close(self) -> None:
        """It holds nothing."""


class ProviderAgent(FunctionAgent):
    """A promptfoo provider, which gets the whole prompt: one message as text, and a chat as JSON."""

    _positional = ("prompt", "options", "context")


def _named(address: str, signature: inspect.Signature, positional: tuple[str, ...]) -> dict[str, str]:
    """Returns what each parameter gets. The first ones get `positional`, unless their names ask for another."""
    named = {}
    for index, parameter in enumerate(signature.parameters.values()):
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            continue
        if parameter.name in _OFFERED or index < len(positional):
            named[parameter.name] = parameter.name if parameter.name in _OFFERED else positional[index]
        elif parameter.default is parameter.empty:
            raise LinesimError(
                f'{address} needs "{parameter.name}". linesim can give: {", ".join(_OFFERED)}.'
            )
    return named


def _response(result: Any) -> TextResponse:
    if result is None or isinstance(result, str):
        return TextResponse(result or "")
    data = json.loads(json.dumps(result, default=_plain))
    if not isinstance(data, dict):
        raise TypeError(f"a {type(result).__name__}. Return text, or a dict")
    if data.get("error") and not any(data.get(key) for key in _WORDS):
        raise AgentFailed(f"the agent returned an error: {str(data['error'])[:300]}")
    if not any(
        key in data for key in (*_WORDS, *_ACTIONS, "hang_up")
    ):  # a pipeline that gives only its result
        data = {"outcome": data}
    text = next((data[key] for key in _WORDS if data.get(key)), "")
    if not isinstance(text, str):
        raise TypeError("its reply is not text")
    shows_tools = data.get("tools") is not None or data.get("events") is not None
    return TextResponse(
        text, _events(data), bool(data["hang_up"]) if "hang_up" in data else None, shows_tools
    )


def _events(data: dict[str, Any]) -> list[Any] | None:
    if not any(key in data for key in _ACTIONS):
        return None
    tools = [{"name": tool} if isinstance(tool, str) else dict(tool) for tool in data.get("tools") or []]
    events = [*(data.get("events") or []), *({**tool, "type": "tool"} for tool in tools)]
    if data.get("retrieved") is not None:
        events.append({"type": "retrieved", "documents": data["retrieved"]})
    return events + ([] if data.get("outcome") is None else [{"type": "outcome", "data": data["outcome"]}])


def _plain(value: Any) -> Any:
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return dataclasses.asdict(value)
    return value.model_dump(mode="json") if hasattr(value, "model_dump") else str(value)


class ChatAgent:
    """No tool is ever run: each call of one gets the result that the settings give for it."""

    takes_audio = False

    def __init__(
        self,
        model: LanguageModel,
        prompt: str | None,
        tools: Sequence[dict[str, Any]],
        results: dict[str, Any],
        extra_body: dict[str, Any],
    ) -> None:
        self._model, self._prompt, self._tools, self._results = model, prompt, tools, results
        self._extra_body = extra_body

    async def answer(self, letter: TextRequest) -> TextResponse:
        system = [
            *filter(None, [self._prompt]),
            *(each.content for each in letter.messages if each.role == "system"),
        ]
        messages = [ChatMessage(each.role, each.content) for each in letter.messages if each.role != "system"]
        texts: list[str] = []
        events: list[Any] = []
        for _ in range(_MOST_ROUNDS):
            answer = await self._ask("\n\n".join(system) or None, messages, letter.call_id)
            texts += filter(None, [answer.text.strip()])
            if not answer.tool_uses:
                events += _outcome(answer.text)
                return TextResponse(
                    " ".join(texts), events if events or self._tools else None, shows_tools=bool(self._tools)
                )
            events += [{"type": "tool", "name": use.name, "args": use.args} for use in answer.tool_uses]
            messages.append(ChatMessage("assistant", answer.text, answer.tool_uses))
            for use in answer.tool_uses:
                messages.append(
                    ChatMessage("tool", json.dumps(self._results.get(use.name, _USUAL_RESULT)), (use,))
                )
        raise AgentFailed(f"the agent called tools {_MOST_ROUNDS} times over without replying")

    async def close(self) -> None:
        await self._model.close()

    async def _ask(self, system: str | None, messages: list[ChatMessage], call_id: str) -> ModelResponse:
        try:
            answer = await self._model.ask(
                ModelRequest(
                    system,
                    messages,
                    tools=self._tools,
                    headers={CALL_ID_HEADER: call_id},
                    extra_body=self._extra_body,
                )
            )
        except ModelError as error:
            raise CallFailed(str(error), "answer") from None
        if answer.stop == "cut_off":
            raise CallFailed("the agent's reply was cut off at the limit of tokens", "answer")
        return answer


def _outcome(text: str) -> list[Any]:
    """A reply that is one JSON object is the agent's structured result."""
    with contextlib.suppress(ValueError, RecursionError):
        data = json.loads(re.sub(r"\A\s*```(?:json)?|```\s*\Z", "", text))
        if isinstance(data, dict):
            return [{"type": "outcome", "data": data}]
    return []


def is_text_address(address: str) -> bool:
    return address.partition(":")[0].lower() in TEXT_SCHEMES


def open_text_agent(
    address: str, settings: AgentConfig, folder: Path, secrets: Secrets, timeout_s: float
) -> TextAgent:
    """Raises `LinesimError` for a bad address or setting, and `UnsetVariable` for a missing key."""
    if not is_text_address(address):
        raise LinesimError(
            f'"{address}" is not a written agent: those begin {", ".join(f"{each}:" for each in TEXT_SCHEMES)}. '
            "To call it, add --voice."
        )
    if address.lower().startswith("python:"):
        return FunctionAgent(address, folder, settings.options, timeout_s)
    from linesim.llm.registry import open_model

    model = open_model(
        address,
        secrets,
        model=settings.model,
        api_key=settings.api_key,
        headers=settings.headers,
        timeout_s=timeout_s,
    )
    prompt = None if settings.prompt is None else resolve_text(settings.prompt, folder)
    return ChatAgent(
        model,
        prompt,
        _tools(resolve_data(settings.tools, folder)),
        settings.tool_results,
        settings.extra_body,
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
