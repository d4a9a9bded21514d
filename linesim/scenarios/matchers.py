"""Matchers, such as `{$range: [1, 3]}`, which loosen one field of an outcome or of a tool's arguments."""

import re
from collections.abc import Iterator
from typing import Annotated, Any

from pydantic import AfterValidator, JsonValue

from linesim.errors import suggest_name
from linesim.userfiles.patterns import valid_pattern

_MATCHERS = ("$range", "$regex", "$one_of", "$ignore", "$absent", "$rubric", "$ordered", "$includes")


def _validate_matchers(expected: dict[str, JsonValue]) -> dict[str, JsonValue]:
    for _, value in _walk(expected, ""):
        if isinstance(value, dict) and any(key.startswith("$") and key != "$ref" for key in value):
            _validate_matcher(value)
    return expected


Structure = Annotated[dict[str, JsonValue], AfterValidator(_validate_matchers)]


def matcher_of(value: JsonValue) -> tuple[str, Any] | None:
    if isinstance(value, dict) and len(value) == 1 and (name := next(iter(value))) in _MATCHERS:
        return name, value[name]
    return None


def rubrics_in(expected: JsonValue) -> Iterator[tuple[str, str]]:
    """Yield the path and the rubric of each field that is left to a model."""
    for path, value in _walk(expected, ""):
        if (matcher := matcher_of(value)) and matcher[0] == "$rubric":
            yield path, matcher[1]


def _walk(value: JsonValue, path: str) -> Iterator[tuple[str, JsonValue]]:
    yield path, value
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _walk(inner, path if key in _MATCHERS else f"{path}.{key}".lstrip("."))
    for item in value if isinstance(value, list) else ():
        yield from _walk(item, f"{path}[]")


def _validate_matcher(value: dict[str, JsonValue]) -> None:
    if (matcher := matcher_of(value)) is None:
        name = next(key for key in value if key.startswith("$"))
        if name in _MATCHERS:
            raise ValueError(f"{name} must stand alone.")
        raise ValueError(f"there is no {name}. {suggest_name(name, _MATCHERS)}")
    name, argument = matcher
    if name in ("$one_of", "$ordered", "$includes") and not isinstance(argument, list):
        raise ValueError(f"{name} takes a list.")
    if name in ("$regex", "$rubric") and not (isinstance(argument, str) and argument.strip()):
        raise ValueError(f"{name} takes text. Put it in quotes.")
    if name == "$absent" and str(argument).lower() != "true":
        raise ValueError("$absent takes true.")
    if name == "$regex":
        valid_pattern(argument)
    bounds = argument if isinstance(argument, list) and len(argument) == 2 else ["neither"]
    if name == "$range" and not all(
        end is None or re.fullmatch(r"-?\d+(\.\d+)?(e[-+]?\d+)?", str(end)) for end in bounds
    ):
        raise ValueError("$range takes the least and the most, as in [1, 3]. Either may be null.")
