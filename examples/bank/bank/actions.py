"""What a dialogue can do. A dialogue is a generator of these actions, and hangs up by returning."""

from collections.abc import Generator
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, Literal, TypeVar


class Fault(StrEnum):
    """A fault that can be planted. Each is on one path through the bank, as a regression usually is."""

    NONE = "none"
    BALANCE_BEFORE_PIN = "balance-before-pin"
    SKIPPED_QUESTION = "skipped-question"
    LATE_DISCLOSURE = "late-disclosure"
    MESSAGE_BEFORE_BEEP = "message-before-beep"
    DEAD_END = "dead-end"


@dataclass(frozen=True)
class Say:
    """Says the text. If it is skippable, a key ends it, and a key that was typed ahead leaves it out."""

    text: str
    skippable: bool = False


@dataclass(frozen=True)
class Listen:
    """Waits for one key, for keys up to a #, or for speech. The dialogue is sent that, or "" if nothing came."""

    wanted: Literal["key", "number", "speech"]
    timeout_s: float = 8
    longest_s: float = 30
    """Speech that goes on for longer is cut off here."""


@dataclass(frozen=True)
class WaitForBeep:
    """Waits until an answering machine has beeped, or has been silent for so long that it has no beep."""


@dataclass(frozen=True)
class Transfer:
    """Transfers the caller to an extension."""

    extension: str


@dataclass(frozen=True)
class Log:
    """Adds an event to the call's log."""

    event: dict[str, Any]


Action = Say | Listen | WaitForBeep | Transfer | Log
Result = TypeVar("Result")
Dialogue = Generator[Action, str, Result]


def tool(name: str, **arguments: Any) -> Log:
    return Log({"type": "tool", "name": name, "args": arguments})


def outcome(**data: Any) -> Log:
    return Log({"type": "outcome", "data": data})
