"""Redacts the agent's own secrets from a report's text, such as the reasons in a run of an earlier release."""

import re
from collections.abc import Callable
from typing import Any

from linesim.config.secrets import REDACTED, Secrets
from linesim.record.log import AgentLog
from linesim.record.redaction import secret_values, without_secret_fields

Redact = Callable[[str], str]

_ALREADY_REDACTED = re.compile(rf'{re.escape(REDACTED)}|"{re.escape(REDACTED)}"(?!, expected)')
_STRING = r'"(?:[^"\\]|\\.?)*+(?:"|$)'  # A judge shortens a long value, so a string may lack its end.
_QUOTATIONS = [
    (re.compile(field), re.compile(value, re.DOTALL))
    for field, value in (
        # A judge's comparison: login.password is "a", expected "b"
        (
            r"(?<![\w.\[\]-])([\w.\[\]-]++) (?:is missing \(expected|is|lacks|also has) ",
            rf'(?=["\[{{]|(?:-?[\d.]+|null|true|false)(?:, expected|\)))(?:{_STRING}|[^";)])*',
        ),
        # JSON within a JSON string. The value's end is not looked for.
        (r'"([^"\\]{1,100}+)\\+": ?', r".+"),
        # JSON. The end of a list or an object is not looked for.
        (r'"([^"\\]{1,100}+)": ?', rf"{_STRING}|-?[\d.]+|[\[{{].*"),
    )
]


def without_quoted_secrets(text: str) -> str:
    """Returns the text without the values of the secret fields that it quotes."""
    for field, value in _QUOTATIONS:
        parts, end = [], 0
        for found in field.finditer(text):
            at = found.end()
            is_done = at <= end or _ALREADY_REDACTED.match(text, at)
            if not is_done and _is_secret(found[1]) and (quoted := value.match(text, at)):
                parts += [text[end:at], REDACTED]
                end = quoted.end()
        text = "".join([*parts, text[end:]])
    return text


def _is_secret(path: str) -> bool:
    return REDACTED in without_secret_fields(dict.fromkeys(re.split(r"[.\[]", path), "")).values()


def redaction_for(log: AgentLog | None) -> Redact:
    """Returns a function that also redacts the values of this log's secret fields wherever they recur."""
    secrets = Secrets({})
    for value in secret_values(log):
        secrets.keep(value)
    return lambda text: secrets.strike(without_quoted_secrets(text))


def redacted_data(data: Any, redact: Redact) -> Any:
    """Returns plain data with `redact` applied to each string among its values."""
    if isinstance(data, dict):
        return {key: redacted_data(value, redact) for key, value in data.items()}
    if isinstance(data, list):
        return [redacted_data(value, redact) for value in data]
    return redact(data) if isinstance(data, str) else data
