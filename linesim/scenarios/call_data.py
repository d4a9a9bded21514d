"""The types of `caller_id` and `parameters`, which a golden or a persona sends to the agent with its call."""

import re
import unicodedata
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, ValidationInfo

from linesim.scenarios.expect import STORED
from linesim.userfiles.validation import Text, key_error, parse_text

_MAX_PARAMETERS, _MAX_CHARACTERS = 50, 1000
_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_.-]{0,63}")
_OWN_NAME = re.compile(r"(?i)(x-)?linesim[-_]call[-_]id")
_NOT_ON_ONE_LINE = ("Cc", "Zl", "Zp")  # These Unicode categories hold control characters and line breaks.


def _validate_line(text: str, info: ValidationInfo) -> str:
    """A stored call must open whatever its text holds."""
    if info.context == STORED:
        return text
    if len(text) > _MAX_CHARACTERS:
        raise ValueError(f"this holds over {_MAX_CHARACTERS} characters. Shorten it.")
    if any(unicodedata.category(character) in _NOT_ON_ONE_LINE for character in text):
        raise ValueError("this holds a line break or a control character. Keep it to one line of text.")
    return text


def _parse_value(value: Any) -> str:
    if isinstance(value, dict | list):
        raise ValueError("this should be text, since a parameter travels as text. Put it in quotes.")
    return "" if isinstance(value, str) and not value.strip() else parse_text(value)


def _validate_names(parameters: dict[str, str], info: ValidationInfo) -> dict[str, str]:
    if info.context == STORED:
        return parameters
    if len(parameters) > _MAX_PARAMETERS:
        raise ValueError(f"a call has {_MAX_PARAMETERS} parameters at most.")
    seen: dict[str, str] = {}
    for name in parameters:
        if not _NAME.fullmatch(name):
            rule = 'Begin it with a letter, and use up to 64 letters, digits, "_", "-" and "."'
            raise key_error(name, f"{name[:80]!r} cannot be the name of a parameter. {rule}.")
        if _OWN_NAME.fullmatch(name):
            raise key_error(name, f'linesim sends "{name}" itself. Take it out of "parameters".')
        if (first := seen.setdefault(name.lower(), name)) != name:
            raise key_error(name, f'"{name}" and "{first}" would be the same header. Keep one.')
    return parameters


CallerId = Annotated[Text, AfterValidator(_validate_line)]
Parameters = Annotated[
    dict[str, Annotated[str, BeforeValidator(_parse_value), AfterValidator(_validate_line)]],
    AfterValidator(_validate_names),
]
