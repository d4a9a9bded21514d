"""What linesim asks of a language model, as a judge, a persona or an agent."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

from linesim.errors import LinesimError


class ModelError(LinesimError):
    """No answer came. The message says why, in plain words and without secrets."""


@dataclass(frozen=True)
class ToolUse:
    id: str
    name: str
    args: Any


@dataclass(frozen=True)
class ChatMessage:
    role: Literal["user", "assistant", "tool"]
    text: str
    tool_uses: tuple[ToolUse, ...] = ()
    """The assistant's, or for a tool's result the one that it answers."""


@dataclass(frozen=True)
class ModelRequest:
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
    text: str
    stop: Literal["done", "cut_off", "refused"]
    tool_uses: tuple[ToolUse, ...] = ()
    input_tokens: int | None = None
    output_tokens: int | None = None


class LanguageModel(Protocol):
    @property
    def name(self) -> str: ...

    async def ask(self, question: ModelRequest) -> ModelResponse:
        """Retries what may pass, within a deadline, and then raises `ModelError`."""

    async def close(self) -> None: ...


def status_error(name: str, status: int, body: Any) -> ModelError:
    """Words an HTTP error. What a server says of a bad key may quote the key, so that is left out."""
    if status in (401, 403):
        return ModelError(f"{name} refused the key (HTTP {status}). Check it")
    error = body.get("error", body) if isinstance(body, dict) else body
    detail = error.get("message", "") if isinstance(error, dict) else error or ""
    meaning = {429: "is over its rate or spending limit", 503: "is overloaded", 529: "is overloaded"}.get(
        status, "failed"
    )
    return ModelError(f"{name} {meaning} (HTTP {status}): {str(detail)[:200]}".removesuffix(": "))
