"""What a call returns and raises. Times are milliseconds into the recording, and what was not measured is None."""

from dataclasses import dataclass
from typing import Literal

from linesim.errors import LinesimError


class Unreachable(LinesimError):
    """The call was never answered, or not one packet of audio came."""


class NoReply(LinesimError):
    """The agent said nothing in the time allowed. The call is still up."""


class HungUp(LinesimError):
    """The agent hung up before the step could be finished."""


class Disconnected(LinesimError):
    """The connection broke, with no hang-up."""


class ExpectationFailed(LinesimError):
    """The call broke the `[expect]` of linesim.toml, or could not be judged by it."""


@dataclass(frozen=True, kw_only=True)
class Reply:
    """What the agent said in one turn."""

    text: str
    """The words as linesim's recogniser heard them, with numbers in words."""
    start_ms: int
    end_ms: int
    latency_ms: int | None
    """The time from the caller's last sound to the reply's first. It is negative if the agent began before that."""
    answer_ms: int | None
    """The latency past a filler such as "One moment"."""


@dataclass(frozen=True, kw_only=True)
class Turn:
    """One turn of a finished call."""

    speaker: Literal["agent", "caller"]
    kind: str | None
    """The method that made the caller's turn, such as "say". It is None for the agent's."""
    text: str | None
    start_ms: int
    end_ms: int
    latency_ms: int | None
    answer_ms: int | None
    yield_ms: int | None


@dataclass(frozen=True, kw_only=True)
class Delivered:
    """What the line really did to the caller's side."""

    codec: str | None
    snr_db: float | None
    packets: int | None
    packets_lost: int | None
    packet_loss: float | None
    loss_burst: float | None
    jitter_ms: float | None
    delay_ms: float | None
    mos: float | None
    send_late_p99_ms: float | None
    """How late linesim's own packets left."""
