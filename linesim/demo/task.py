"""Something that the agent gathers facts for, reads back, and does once the caller agrees."""

from typing import Any, Protocol

from linesim.demo.hearing import Heard


class Task(Protocol):
    @property
    def tool(self) -> str: ...

    @property
    def done(self) -> str:
        """What the agent says once it has called the tool."""

    def is_meant(self, heard: Heard) -> bool:
        """Whether the caller brings this task up."""

    def take(self, heard: Heard, asked: str | None) -> list[str] | None:
        """Notes the facts in a line, which may answer `asked`. Gives what to remark, or None for no facts."""

    def question(self) -> str | None:
        """Asks for the next fact that is missing."""

    def read_back(self) -> list[str]: ...

    def arguments(self) -> dict[str, Any]: ...
