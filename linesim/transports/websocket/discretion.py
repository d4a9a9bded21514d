"""Keeps a call's secrets out of its trace and its reasons."""

import json
import re
from collections.abc import Mapping
from typing import Any

from linesim.config.secrets import REDACTED, Secrets

_SECRET_NAME = re.compile(r"key|token|secret|passw|auth|sig|credential|jwt|cookie", re.IGNORECASE)
_PAIR = re.compile(r"((?:^|;)([^=;]{1,60})=)[^;]+")  # as in Plivo's extra_headers
_DEEPEST = 16
_LONGEST = 16_384


class Discretion:
    def __init__(self) -> None:
        self._secrets = Secrets({})

    def keep(self, named: Mapping[str, Any]) -> None:
        """Remembers the values whose names sound secret, in case the far end echoes them under another."""
        for name, value in named.items():
            if isinstance(value, Mapping):
                self.keep(value)
            elif isinstance(value, str) and _SECRET_NAME.search(name):
                self._secrets.keep(value)
                self._secrets.keep(value.rpartition(" ")[2])  # less its "Bearer"

    def keep_those_in(self, url: str) -> None:
        self._secrets.keep_those_in(url)

    def text(self, text: str) -> str:
        """Fit to be shown."""
        return "".join(filter(str.isprintable, self._secrets.strike(text)))

    def message(self, message: dict[str, Any]) -> str:
        if (length := len(json.dumps(self._cut(message, _DEEPEST, strike=False)))) > _LONGEST:
            return f"(a message of {length:,} characters)"
        return json.dumps(self._cut(message, _DEEPEST, strike=True))

    def _cut(self, value: Any, depth: int, *, strike: bool) -> Any:
        if depth < 0:
            return "..."
        if isinstance(value, dict):
            return {
                name: REDACTED if _SECRET_NAME.search(name) else self._cut(inner, depth - 1, strike=strike)
                for name, inner in value.items()
            }
        if isinstance(value, list):
            return [self._cut(inner, depth - 1, strike=strike) for inner in value]
        if isinstance(value, str) and strike:
            value = self._secrets.strike(value)
            return _PAIR.sub(
                lambda pair: pair[1] + REDACTED if _SECRET_NAME.search(pair[2]) else pair[0], value
            )
        return value
