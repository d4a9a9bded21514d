"""The public API. Users take these names from `linesim`, which imports this on first use."""

from linesim.api.calls import Call, call
from linesim.api.results import (
    Delivered,
    Disconnected,
    ExpectationFailed,
    HungUp,
    NoReply,
    Reply,
    Turn,
    Unreachable,
)
from linesim.errors import LinesimError
from linesim.line.conditions import Line

__all__ = [
    "Call",
    "Delivered",
    "Disconnected",
    "ExpectationFailed",
    "HungUp",
    "Line",
    "LinesimError",
    "NoReply",
    "Reply",
    "Turn",
    "Unreachable",
    "call",
]
