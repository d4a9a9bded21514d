"""Parsed data that remembers its lines, and the check of it against a model."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator
from pydantic_core import ErrorDetails, PydanticCustomError

from linesim.errors import nearest
from linesim.userfiles.text import FileError

Place = tuple[str | int, ...]
ModelT = TypeVar("ModelT", bound=BaseModel)

_KINDS = {
    "model_type": "should be a set of keys and values.",
    "dict_type": "should be a set of keys and values.",
    "list_type": "should be a list.",
    "missing": "is missing.",
    "too_short": "is empty.",
    "bool_parsing": "should be true or false.",
}


def plain_key(key: str | int) -> str | int:
    """Keys are read without regard to case, and with "-" or " " for "_"."""
    return key.strip().lower().replace("-", "_").replace(" ", "_") if isinstance(key, str) else key


class Form(BaseModel):
    """A part of a user's file. An unknown key is refused with the nearest right one."""

    model_config = ConfigDict(frozen=True, populate_by_name=True, allow_inf_nan=False)

    other_keys: ClassVar[tuple[tuple[str, str], ...]] = ()
    """Other names for its keys, each with the key that it stands for."""
    short_forms: ClassVar[tuple[str, ...]] = ()
    """The JSON types that `expand` takes, for the schema."""

    @classmethod
    def expand(cls, data: Any) -> Any:
        """Turns a short way of writing this form into its keys."""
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
            name = dict(cls.other_keys).get(str(plain_key(key)), str(plain_key(key)))
            if name not in known:
                raise _key_error(key, f'unknown key "{key}". {nearest(key, known)}')
            if name in plain:
                raise _key_error(key, f'"{name}" is given twice. Keep one.')
            plain[name] = value
        return plain


def _key_error(key: str, message: str) -> PydanticCustomError:
    return PydanticCustomError("key", "{message}", {"key": key, "message": message})


@dataclass(frozen=True)
class Scalar:
    """One value of a YAML or JSON file, and where it stands in the file's text."""

    path: Place
    """The keys, as they were typed, and the indexes that lead to it."""
    text: str
    style: str
    """The quote, "|" or ">" that it begins with. It is empty for a bare value."""
    start: int
    end: int
    in_brackets: bool


@dataclass(frozen=True)
class Document:
    path: Path
    data: Any
    lines: dict[Place, int]
    """By place, with plain keys."""
    source: str = field(default="", repr=False)
    scalars: list[Scalar] = field(default_factory=list, repr=False)

    def error(self, place: Place, cause: str) -> FileError:
        known: Place = ()
        for part in map(plain_key, place):
            if (*known, part) in self.lines:
                known = (*known, part)
        return FileError(self.path, self.lines.get(known, 1), cause)

    def read(self, model: type[ModelT], data: Any, place: Place = ()) -> ModelT:
        """Checks `data`, which stands at `place`."""
        try:
            return model.model_validate(data)
        except ValidationError as failure:
            raise self._explain(failure.errors()[0], place) from None

    def _explain(self, error: ErrorDetails, place: Place) -> FileError:
        place = (*place, *error["loc"])
        if error["type"] == "key":
            return self.error((*place, error["ctx"]["key"]), error["msg"])
        name = next((f'"{part}"' for part in reversed(place) if isinstance(part, str)), None)
        cause = cause_of(error)
        if name is not None:
            cause = (
                f"{name} {cause.removeprefix('this ')}" if cause.startswith("this ") else f"{name}: {cause}"
            )
        return self.error(place, cause)


def cause_of(error: ErrorDetails) -> str:
    if error["type"] == "value_error":
        return str(error["ctx"]["error"])
    rule = re.sub(r"^\w+ | after validation|, unable.*", "", error["msg"])
    return "this " + _KINDS.get(error["type"], f"{rule}.")
