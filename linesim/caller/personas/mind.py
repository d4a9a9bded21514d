"""What decides a persona's next words, from nothing but what it heard."""

from dataclasses import dataclass
from typing import Protocol


@dataclass(frozen=True)
class Utterance:
    text: str
    """Empty to hang up without a word."""
    last: bool = False


class Mind(Protocol):
    @property
    def doubt(self) -> str | None:
        """Why a call that got nowhere may be its own fault, if it may."""

    async def reply(self, heard: str, *, cutting_in: bool = False) -> Utterance:
        """With `cutting_in`, the agent is still talking, and `heard` is what it has said so far."""
