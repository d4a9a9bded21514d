"""linesim tests voice agents with real calls over a degraded line.

The names in `__all__` are its public API, which docs/python.md describes. Its submodules are not.
"""

import os
from typing import TYPE_CHECKING

# onnxruntime reports to its makers unless this is set before it is imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

__version__ = "0.1.0"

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

if TYPE_CHECKING:
    from linesim.api import (
        Call,
        Delivered,
        Disconnected,
        ExpectationFailed,
        HungUp,
        Line,
        LinesimError,
        NoReply,
        Reply,
        Turn,
        Unreachable,
        call,
    )
else:  # This is hidden from type checkers, which would otherwise accept any misspelt name

    def __getattr__(name):
        if name not in __all__:
            raise AttributeError(f"module 'linesim' has no attribute {name!r}")
        import linesim.api

        return getattr(linesim.api, name)

    def __dir__():
        return sorted({*globals(), *__all__})
