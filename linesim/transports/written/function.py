"""python:module:function, the user's own pipeline. It is given what its parameters ask for by name."""

import dataclasses
import inspect
import json
from pathlib import Path
from typing import Any

from linesim.errors import LinesimError
from linesim.transports.written.correspondent import AgentFailed, Letter, Response
from linesim.userfiles.code import UserFunction, UserFunctionFailed

_OFFERED = ("messages", "text", "transcript", "audio", "call_id", "options", "context")
_WORDS = ("text", "reply", "content", "output")
_ACTIONS = ("tools", "outcome", "retrieved", "events")


class FunctionAgent:
    _positional: tuple[str, ...] = ("text",)

    def __init__(self, address: str, folder: Path, options: dict[str, Any], timeout_s: float) -> None:
        self._function = UserFunction.load(address, folder)
        self._options, self._timeout_s = options, timeout_s
        self._parameters = _named(address, self._function.signature(), self._positional)
        self.takes_audio = "audio" in self._parameters.values()

    async def answer(self, letter: Letter) -> Response:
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


def _response(result: Any) -> Response:
    if result is None or isinstance(result, str):
        return Response(result or "")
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
    return Response(text, _events(data), bool(data["hang_up"]) if "hang_up" in data else None, shows_tools)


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
