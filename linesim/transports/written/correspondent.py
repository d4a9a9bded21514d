"""The one interface behind which every written agent stands."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from linesim.errors import LinesimError
from linesim.scenarios.history import Message


class AgentFailed(LinesimError):
    """The agent's own code failed. An agent that could not be reached raises `CallFailed` instead."""


@dataclass(frozen=True)
class Letter:
    call_id: str
    messages: Sequence[Message]
    """Ending with the caller's."""
    audio: Path | None = None
    """A recording of what the caller said."""
    vars: dict[str, Any] = field(default_factory=dict)
    send_as_chat: bool = False
    """Whether a promptfoo prompt was written as a chat, even if of one message."""


@dataclass(frozen=True)
class Response:
    text: str
    events: Sequence[Any] | None = None
    """What the agent did, as in its log. None from an agent that shows only its words."""
    hangs_up: bool | None = None
    """None from an agent that has no way to."""
    shows_tools: bool = False
    """Whether every tool that the agent called is among the events."""


class Correspondent(Protocol):
    @property
    def takes_audio(self) -> bool: ...

    async def answer(self, letter: Letter) -> Response: ...

    async def close(self) -> None: ...
