"""Compares structured data. Keys that are not expected are ignored, and lists may come in any order."""

import json
import re
import unicodedata
from collections.abc import Sequence
from typing import Any

from pydantic import JsonValue

from linesim.scenarios.matchers import matcher_of

_SHOWN = 200


def differences(expected: JsonValue, actual: JsonValue, path: str = "") -> list[str]:
    if matcher := matcher_of(expected):
        return _unmatched(*matcher, actual, path or "it")
    if isinstance(expected, dict) and isinstance(actual, dict):
        found = []
        for key, value in expected.items():
            inner = f"{path}.{key}" if path else key
            if key in actual:
                found += differences(value, actual[key], inner)
            elif value is not None and not (isinstance(value, dict) and "$ignore" in value):
                found.append(f"{inner} is missing (expected {show(value)})")
        return found
    if isinstance(expected, list) and isinstance(actual, list):
        return _list_differences(expected, actual, path or "the list")
    return (
        [] if _equal(expected, actual) else [f"{path or 'it'} is {show(actual)}, expected {show(expected)}"]
    )


def show(value: JsonValue) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= _SHOWN else f"{text[:_SHOWN]}..."


def pair_up(fits: Sequence[Sequence[int]]) -> dict[int, int]:
    """The most pairs that can be made, as {right: left}, where `fits[left]` lists the rights that it may take."""
    pairs: dict[int, int] = {}

    def place(left: int, tried: set[int]) -> bool:
        for right in sorted(fits[left], key=lambda right: right in pairs):
            if right not in tried:
                tried.add(right)
                if right not in pairs or place(pairs[right], tried):
                    pairs[right] = left
                    return True
        return False

    for left in range(len(fits)):
        place(left, set())
    return pairs


def _unmatched(name: str, argument: Any, actual: JsonValue, path: str) -> list[str]:
    """A `$rubric` asks only that the field is there: a model judges the rest."""
    if name == "$includes" and isinstance(actual, list):
        return _list_differences(argument, actual, path, whole=False)
    if name == "$ordered" and isinstance(actual, list) and len(actual) == len(argument):
        pairs = enumerate(zip(argument, actual, strict=True))
        return [each for n, (want, item) in pairs for each in differences(want, item, f"{path}[{n}]")]
    scalar = isinstance(actual, str | int | float) and not isinstance(actual, bool)
    fits = (
        name in ("$ignore", "$rubric")
        or (name == "$one_of" and any(not differences(choice, actual) for choice in argument))
        or (name == "$regex" and scalar and re.search(argument, str(actual)) is not None)
        or (name == "$range" and scalar and _within(str(actual), *argument))
    )
    return (
        [] if fits else [f"{path} is {show(actual)}, expected {name[1:].replace('_', ' ')} {show(argument)}"]
    )


def _within(actual: str, least: Any, most: Any) -> bool:
    if not re.fullmatch(r"\s*-?\d+(\.\d+)?\s*", actual):
        return False
    return (least is None or float(least) <= float(actual)) and (most is None or float(actual) <= float(most))


def _list_differences(
    expected: list[JsonValue], actual: list[JsonValue], path: str, *, whole: bool = True
) -> list[str]:
    pairs = pair_up(
        [[n for n, item in enumerate(actual) if not differences(want, item)] for want in expected]
    )
    lacking = [item for n, item in enumerate(expected) if n not in pairs.values()]
    extra = [item for n, item in enumerate(actual) if n not in pairs and whole]
    if len(lacking) == len(extra) == 1 and isinstance(lacking[0], dict):
        return differences(lacking[0], extra[0], f"{path}[{actual.index(extra[0])}]")
    return [f"{path} {verb} {show(items)[1:].removesuffix(']')}" for verb, items in
            (("lacks", lacking), ("also has", extra)) if items]  # fmt: skip


def _equal(expected: JsonValue, actual: JsonValue) -> bool:
    if isinstance(expected, dict | list) or isinstance(actual, dict | list):
        return False
    if expected is None or actual is None:
        return expected is actual
    return _value(expected) == _value(actual)


def _value(scalar: str | int | float) -> str:
    """Numbers by value, though a leading zero makes text; text without regard to case or outer spaces."""
    text = unicodedata.normalize("NFKC", str(scalar)).replace("’", "'").strip().casefold()
    return text.rstrip("0").rstrip(".") if re.fullmatch(r"-?(0|[1-9]\d*)\.\d+", text) else text
