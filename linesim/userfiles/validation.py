"""Validates the data of a user's file against a model, and parses values as people type them, in files and flags.

Each `parse_` function raises `ValueError` with a message that says what to write instead.
"""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, ClassVar, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError, model_validator
from pydantic_core import ErrorDetails, PydanticCustomError

from linesim.errors import suggest_name
from linesim.userfiles.text import FileError

KeyPath = tuple[str | int, ...]
ModelT = TypeVar("ModelT", bound=BaseModel)

_MESSAGE_ENDINGS = {
    "model_type": "should be a set of keys and values.",
    "dict_type": "should be a set of keys and values.",
    "list_type": "should be a list.",
    "missing": "is missing.",
    "too_short": "is empty.",
    "bool_parsing": "should be true or false.",
}

_NUMBER = r"[-+]?(?:\d+[.,]\d+|\d+\.?|\.\d+)(?:e-\d{1,3}|e\+?\d{1,2})?"
_MS_PER_UNIT = {"ms": 1, "s": 1000, "sec": 1000, "m": 60_000, "min": 60_000, "h": 3_600_000}
_UNIT_WORDS = {
    "ms": "milliseconds?|millis|msecs?",
    "s": "seconds?|secs",
    "min": "minutes?|mins",
    "h": "hours?|hrs?",
    "d": "days?",
    "%": "per ?cent",
}


def normalise_key(key: str | int) -> str | int:
    """Return the key in lower case, with "_" in place of each hyphen and space."""
    return key.strip().lower().replace("-", "_").replace(" ", "_") if isinstance(key, str) else key


class FileModel(BaseModel):
    """The model of a part of a user's file. It refuses an unknown key, and suggests the nearest known one."""

    model_config = ConfigDict(frozen=True, populate_by_name=True, allow_inf_nan=False)

    other_keys: ClassVar[tuple[tuple[str, str], ...]] = ()
    """Each pair is an alias, and the key that it stands for."""
    short_forms: ClassVar[tuple[str, ...]] = ()
    """These are the JSON types that `expand` accepts, which the schema lists."""

    @classmethod
    def expand(cls, data: Any) -> Any:
        """Turn a short way of writing this model into its keys and values."""
        return data

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, data: Any) -> Any:
        data = cls.expand(data)
        if not isinstance(data, dict):
            return data
        known = {info.alias or name for name, info in cls.model_fields.items()}
        plain: dict[str, Any] = {}
        for key, value in data.items():
            name = str(normalise_key(key))
            name = dict(cls.other_keys).get(name, name)
            if name not in known:
                raise key_error(key, f'unknown key "{key}". {suggest_name(key, known)}')
            if name in plain:
                raise key_error(key, f'"{name}" is given twice. Keep one.')
            plain[name] = value
        return plain


def key_error(key: str, message: str) -> PydanticCustomError:
    """Return an error for a validator to raise, which is reported at the line of this key."""
    return PydanticCustomError("key", "{message}", {"key": key, "message": message})


@dataclass(frozen=True)
class Scalar:
    """One value of a YAML or JSON file, and where it stands in the file's text."""

    path: KeyPath  # The keys are as they were typed.
    text: str
    style: str
    """This is the quote, "|" or ">" that the value begins with, or "" for a bare value."""
    start: int
    end: int
    in_brackets: bool


@dataclass(frozen=True)
class Document:
    """The parsed data of a file, with the line number of each path of normalised keys."""

    path: Path
    data: Any
    lines: dict[KeyPath, int]
    source: str = field(default="", repr=False)
    scalars: list[Scalar] = field(default_factory=list, repr=False)

    def error(self, place: KeyPath, cause: str) -> FileError:
        """Return an error at the line of `place`, or of the nearest place around it that is in the file."""
        known: KeyPath = ()
        for part in map(normalise_key, place):
            if (*known, part) in self.lines:
                known = (*known, part)
        return FileError(self.path, self.lines.get(known, 1), cause)

    def read(self, model: type[ModelT], data: Any, place: KeyPath = ()) -> ModelT:
        """Validate `data`, which is at `place` in the file. Raise `FileError` for its first mistake."""
        try:
            return model.model_validate(data)
        except ValidationError as failure:
            raise self.error(*explain_error(failure, place)) from None


def explain_error(failure: ValidationError, place: KeyPath) -> tuple[KeyPath, str]:
    """Return the place of the first mistake in data that is at `place`, and a message that names its key."""
    error = failure.errors()[0]
    place = (*place, *error["loc"])
    if error["type"] == "key":
        return (*place, error["ctx"]["key"]), error["msg"]
    message = validation_message(error)
    if (name := next((part for part in reversed(place) if isinstance(part, str)), None)) is None:
        return place, message
    return place, f'"{name}" {message[5:]}' if message.startswith("this ") else f'"{name}": {message}'


def validation_message(error: ErrorDetails) -> str:
    if error["type"] == "value_error":
        return str(error["ctx"]["error"])
    rule = re.sub(r"^\w+ | after validation|, unable.*", "", error["msg"])
    return "this " + _MESSAGE_ENDINGS.get(error["type"], f"{rule}.")


def parse_quantity(value: Any, units: str, example: str) -> tuple[float, str]:
    """Return a number and its unit, which matches the pattern `units`. The unit of a bare number is ""."""
    typed = str(value).strip().lower()
    for unit, words in _UNIT_WORDS.items():
        typed = re.sub(rf"(?<![a-z])(?:{words})$", unit, typed)
    found = re.fullmatch(rf"({_NUMBER})\s*({units})?", typed)
    if found is None:
        raise ValueError(f'"{str(value)[:40]}" is not understood. Write it like {example}.')
    if re.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}", found[1]):
        whole, decimal = typed.replace(",", ""), typed.replace(",", ".")
        raise ValueError(f'the comma in "{value}" can be read in two ways. Write {whole} or {decimal}.')
    if "," in found[1] and found[2] not in _MS_PER_UNIT:  # Some flags take a list, as in 10,20.
        raise ValueError(f'"{value}" is not understood. Give one number, as in {typed.replace(",", ".")}.')
    return float(found[1].replace(",", ".")), found[2] or ""


def parse_share(value: Any) -> float:
    number, unit = parse_quantity(value, "%", "0.05 or 5%")
    if not unit and 1 < number <= 100:
        raise ValueError(
            f"a share is at most 1. For {number:g} percent, write {number:g}% or {number / 100:g}."
        )
    number = round(number / 100, 12) if unit else number
    if not 0 <= number <= 1:
        raise ValueError("a share lies between 0 and 1, or 0% and 100%.")
    return number


def parse_milliseconds(value: Any) -> float:
    """Parse a time of up to an hour. A bare number is in milliseconds."""
    number, unit = parse_quantity(value, "|".join(_MS_PER_UNIT), "2500, 2500ms or 2.5s")
    number *= _MS_PER_UNIT[unit or "ms"]
    if not 0 <= number <= _MS_PER_UNIT["h"]:
        raise ValueError("a time lies between 0 and an hour.")
    return number


def parse_text(value: Any) -> str:
    if isinstance(value, bool | int | float):
        return str(value).lower()
    if isinstance(value, dict):
        raise ValueError('this should be text. Put quotes around text that holds ": ".')
    if not isinstance(value, str) or not value.strip():
        raise ValueError("this should be text." if value and not isinstance(value, str) else "this is empty.")
    return value.strip()


def as_list(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


def to_lowercase(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


Share = Annotated[float, BeforeValidator(parse_share)]
Milliseconds = Annotated[float, BeforeValidator(parse_milliseconds)]
Text = Annotated[str, BeforeValidator(parse_text)]
OneOrMany = BeforeValidator(as_list)
Lowercase = BeforeValidator(to_lowercase)
