"""Keeps a call's secrets out of its trace and its reasons, those that only its TwiML knew included."""

import json
import re
from collections.abc import Iterable
from typing import Any
from urllib.parse import urlsplit

from linesim.config.secrets import REDACTED, Secrets

_SECRET_NAME = re.compile(
    r"key|token|secret|passw|pwd|bearer|auth|signature|credential|jwt|cookie", re.IGNORECASE
)
_PAIR = re.compile(r"((?:^|;)([^=;]{1,60})=)[^;]+")  # as in Plivo's extra_headers
_SHORTEST_PATH_TOKEN = 16
_DEEPEST = 16
_LONGEST = 16_384


class Discretion:
    def __init__(self, *holders: Any, values: Iterable[str] = ()) -> None:
        """Takes the settings and addresses whose secrets the far end might echo, and values to redact whole."""
        self._secrets = Secrets({})
        for value in values:
            self._secrets.keep(value)
        self._secrets.keep_those_in(list(holders))

    def text(self, text: str) -> str:
        """Fit to be shown."""
        return "".join(filter(str.isprintable, self._secrets.strike(text)))

    def message(self, message: dict[str, Any]) -> str:
        kept = _pruned(message, _DEEPEST)
        if (length := len(json.dumps(kept))) > _LONGEST:
            return f"(a message of {length:,} characters)"
        return json.dumps(self._secrets.strike_all(kept))


def path_tokens(url: str) -> list[str]:
    """Returns the parts of a URL's path that may be tokens. A stream's URL has no query to carry one in."""
    return [part for part in urlsplit(url).path.split("/") if len(part) >= _SHORTEST_PATH_TOKEN]


def _pruned(value: Any, depth: int, name: str = "") -> Any:
    if _SECRET_NAME.search(name[:100]):
        return REDACTED
    if depth < 0 or name == "payload":
        return "..."
    if isinstance(value, dict):
        return {key: _pruned(inner, depth - 1, key) for key, inner in value.items()}
    if isinstance(value, list):
        return [_pruned(inner, depth - 1) for inner in value]
    if isinstance(value, str) and len(value) <= _LONGEST:
        return _PAIR.sub(lambda pair: pair[1] + REDACTED if _SECRET_NAME.search(pair[2]) else pair[0], value)
    return value
