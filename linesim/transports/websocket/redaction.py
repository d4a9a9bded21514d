"""Keeps secrets out of what a call stores of the messages on its socket."""

import json
import re
from collections.abc import Iterable
from typing import Any
from urllib.parse import urlsplit

from linesim.config.secrets import REDACTED, Secrets

_SECRET_NAME = re.compile(
    r"key|token|secret|passw|pwd|bearer|auth|signature|credential|jwt|cookie", re.IGNORECASE
)
_PAIR = re.compile(r"((?:^|;)([^=;]{1,60})=)[^;]+")  # Plivo's extra_headers has this form.
_SHORTEST_PATH_TOKEN = 16
_MAX_TRACE_DEPTH = 16
_MAX_TRACE_LENGTH = 16_384
_MAX_QUOTED_LENGTH = 500


class TraceRedactor:
    """Keeps a call's secrets out of its trace and its messages, including those that only its TwiML held."""

    def __init__(self, *sources: Any, values: Iterable[str] = (), guesses: Iterable[str] = ()) -> None:
        """`sources` are settings and addresses whose secrets the far end may echo. `values` are redacted whole.

        So are `guesses`, which may or may not be secrets, except in a transfer's destination.
        """
        self._secrets, self._certain = Secrets({}), Secrets({})
        for value in values:
            self._secrets.register(value)
            self._certain.register(value)
        for value in guesses:
            self._secrets.register(value)
        self._secrets.register_from(list(sources))
        self._certain.register_from(list(sources))

    def destination(self, text: str) -> str:
        """Return a transfer's destination as it is stored. It is judged, so only certain secrets are taken out."""
        redacted = self._certain.redact(text[: 4 * _MAX_QUOTED_LENGTH])
        return "".join(filter(str.isprintable, redacted))[:_MAX_QUOTED_LENGTH]

    def text(self, text: str) -> str:
        """Return the text without secrets and unprintable characters."""
        return "".join(filter(str.isprintable, self._secrets.redact(text)))

    def quote(self, text: str) -> str:
        """Return text that may come from the far end in a form that is safe to store."""
        return self.text(text[: 4 * _MAX_QUOTED_LENGTH])[:_MAX_QUOTED_LENGTH]

    def message(self, message: dict[str, Any]) -> str:
        kept = _redact_fields(message, _MAX_TRACE_DEPTH)
        if (length := len(json.dumps(kept))) > _MAX_TRACE_LENGTH:
            return f"(a message of {length:,} characters)"
        return json.dumps(self._secrets.redact_all(kept))


def path_tokens(url: str) -> list[str]:
    """Return the parts of a URL's path that may be tokens. A stream's URL has no query to carry one."""
    return [part for part in urlsplit(url).path.split("/") if len(part) >= _SHORTEST_PATH_TOKEN]


def _redact_fields(value: Any, depth: int, name: str = "") -> Any:
    if _SECRET_NAME.search(name[:100]):
        return REDACTED
    if depth < 0 or name == "payload":
        return "..."
    if isinstance(value, dict):
        return {key: _redact_fields(inner, depth - 1, key) for key, inner in value.items()}
    if isinstance(value, list):
        return [_redact_fields(inner, depth - 1) for inner in value]
    if isinstance(value, str) and len(value) <= _MAX_TRACE_LENGTH:
        return _PAIR.sub(lambda pair: pair[1] + REDACTED if _SECRET_NAME.search(pair[2]) else pair[0], value)
    return value
