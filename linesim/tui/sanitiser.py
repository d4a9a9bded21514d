"""Makes an event's facts safe to draw. They may be damaged, or come from another release."""

from collections.abc import Callable
from functools import cache
from typing import Any, Literal, TypeVar, cast, get_args, get_origin, get_type_hints, is_typeddict

from linesim.reports.text import one_line

_MAX_TEXT_LENGTH = 2000
_MAX_NUMBER = 1e12
_NUMBERS = (int, float)

Facts = TypeVar("Facts")


def sanitise(facts: object, model: Callable[..., Facts]) -> Facts:
    """Return the facts that fit the model's types, with text made printable. Read them with `get`."""
    return cast(Facts, _converter(model)(facts))


@cache
def _converter(annotation: Any) -> Callable[[Any], Any]:
    """Return a function that gives a value of this type, or None if the value does not fit."""
    arguments = get_args(annotation)
    if is_typeddict(annotation):
        fields = {key: _converter(each) for key, each in get_type_hints(annotation).items()}

        def convert_fields(value: object) -> dict[str, Any]:
            given = value.items() if isinstance(value, dict) else ()
            return {
                key: fit for key, each in given if key in fields and (fit := fields[key](each)) is not None
            }

        return convert_fields
    if get_origin(annotation) is Literal:
        return lambda value: value if value in arguments else None
    if get_origin(annotation) is list:
        item = _converter(arguments[0])
        return lambda value: (
            [fit for fit in map(item, value) if fit is not None] if type(value) is list else None
        )
    if arguments:  # The type is `X | None`.
        return _converter(arguments[0])
    return _SCALARS[annotation]


def _text(value: object) -> str | None:
    if not isinstance(value, str):
        return None
    return one_line(value if len(value) <= _MAX_TEXT_LENGTH else f"{value[:_MAX_TEXT_LENGTH]}…")


def _number(value: object) -> float | None:
    return value if isinstance(value, _NUMBERS) and abs(value) < _MAX_NUMBER else None


def _integer(value: object) -> int | None:
    return round(value) if isinstance(value, _NUMBERS) and abs(value) < _MAX_NUMBER else None


_SCALARS: dict[type, Callable[[Any], Any]] = {str: _text, float: _number, int: _integer, bool: bool}
