"""The interface of a language model, which linesim uses as a judge, a persona or an agent."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

from linesim.errors import LinesimError


class ModelError(LinesimError):
    """The model gave no answer. The message says why, and holds no secret."""


@dataclass(frozen=True)
class ToolUse:
    """One call of a tool by the model."""

    id: str
    name: str
    args: Any


@dataclass(frozen=True)
class ChatMessage:
    """One message of the conversation that is sent to a model."""

    role: Literal["user", "assistant", "tool"]
    text: str
    tool_use_id: str | None = None
    """For a tool's result, this names the call that it answers."""
    as_received: dict[str, Any] | None = None
    """The assistant's message in its API's own form. If it is given, it is sent in place of the other fields."""


@dataclass(frozen=True)
class ModelRequest:
    """One request to a model, in a form that each client translates for its API."""

    system: str | None
    messages: Sequence[ChatMessage]
    schema: dict[str, Any] | None = None
    """The JSON Schema that the answer should follow. Not every server obeys it."""
    tools: Sequence[dict[str, Any]] = ()
    """Each has `name`, `description` and `parameters`."""
    max_tokens: int = 4096
    headers: dict[str, str] = field(default_factory=dict)
    extra_body: dict[str, Any] = field(default_factory=dict)
    """These fields are added to the request as they are."""


@dataclass(frozen=True)
class ModelResponse:
    """A model's answer, and the tokens that it cost."""

    text: str
    stop: Literal["done", "cut_off", "refused"]
    tool_uses: tuple[ToolUse, ...] = ()
    input_tokens: int | None = None
    output_tokens: int | None = None
    as_received: dict[str, Any] | None = None
    """The message in its API's own form. A reasoning model needs it back unchanged with the results of its tools."""


class LanguageModel(Protocol):
    """A client for one model."""

    @property
    def name(self) -> str: ...

    async def ask(self, request: ModelRequest) -> ModelResponse:
        """Return the answer. Retry transient failures within a deadline, and then raise `ModelError`."""

    async def close(self) -> None: ...


def status_error(name: str, status: int, body: Any) -> ModelError:
    """Return the error for an HTTP status. A server's text about a bad key may quote the key, so it is left out."""
    if status in (401, 403):
        return ModelError(f"{name} refused the key (HTTP {status}). Check it")
    error = body.get("error", body) if isinstance(body, dict) else body
    detail = error.get("message", "") if isinstance(error, dict) else error or ""
    meaning = {429: "is over its rate or spending limit", 503: "is overloaded", 529: "is overloaded"}.get(
        status, "failed"
    )
    return ModelError(f"{name} {meaning} (HTTP {status}): {str(detail)[:200]}".removesuffix(": "))
