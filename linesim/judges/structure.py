"""Compares structured data. Keys that are not expected are ignored, and lists may come in any order."""

import json
import re
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any

from pydantic import JsonValue

from linesim.judges.fields import FieldComparison
from linesim.record.redaction import without_secret_fields
from linesim.scenarios.matchers import matcher_of
from linesim.userfiles.patterns import search

_MAX_SHOWN = 200
_SHORT_LIST = 20
_IN_ENGLISH = FieldComparison()


def differences(
    expected: JsonValue, actual: JsonValue, path: str = "", by: FieldComparison = _IN_ENGLISH
) -> list[str]:
    """Describe each difference. Raise `PatternTimeout` if a `$regex` runs out of time."""
    if matcher := matcher_of(expected):
        return _matcher_differences(*matcher, actual, path or "it", by)
    if isinstance(expected, dict) and isinstance(actual, dict):
        found = []
        for key, value in expected.items():
            inner = f"{path}.{key}" if path else key
            if key in actual:
                found += differences(value, by.with_currency(value, key, actual), inner, by)
            elif not _may_be_missing(value, by):
                found.append(f"{inner} is missing (expected {show(value)})")
        return found
    if isinstance(expected, list) and isinstance(actual, list):
        return _list_differences(expected, actual, path or "the list", by)
    if _equal(expected, actual, by):
        return []
    return [f"{path or 'it'} is {show(actual)}, expected {show(expected)}"]


def _may_be_missing(expected: JsonValue, by: FieldComparison) -> bool:
    """An expected null needs its key, which may be misspelt. A forbidden null is also found where there is no key."""
    if expected is None:
        return by.generous
    return (matcher := matcher_of(expected)) is not None and matcher[0] in ("$ignore", "$absent")


def describe_differences(expected: JsonValue, actual: JsonValue, language: str) -> str:
    """Return the differences in words, without the value of any secret field. It is empty if there are none."""
    by = FieldComparison(language)
    if not (wrong := differences(expected, actual, by=by)):
        return ""
    redacted = without_secret_fields(expected), without_secret_fields(actual)
    if redacted != (expected, actual):
        wrong = differences(*redacted, by=by) or ["a secret field, such as a password, has another value"]
    return "; ".join(wrong)


def show(value: JsonValue) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= _MAX_SHOWN else f"{text[:_MAX_SHOWN]}..."


def pair_up(fits: Sequence[Sequence[int]]) -> dict[int, int]:
    """Return a maximum matching as {right: left}, where `fits[left]` lists the rights that it may take."""
    return _complete_matching({}, len(fits), fits.__getitem__)


def _complete_matching(
    pairs: dict[int, int], count: int, fits: Callable[[int], Sequence[int]]
) -> dict[int, int]:
    """Grow the pairs to a maximum matching, by a breadth-first search for an augmenting path from each left."""
    partners = {left: right for right, left in pairs.items()}
    reached_from: dict[int, int] = {}  # What a failed search reached cannot help the next search.
    for first in [left for left in range(count) if left not in partners]:
        queue, free = deque([first]), None
        while queue and free is None:
            left = queue.popleft()
            for right in fits(left):
                if right not in reached_from:
                    reached_from[right] = left
                    if right not in pairs:
                        free = right
                        break
                    queue.append(pairs[right])
        if free is not None:
            while free is not None:
                left = pairs[free] = reached_from[free]
                partners[left], free = free, partners.get(left)
            reached_from = {}
    return pairs


def _pair_items(expected: list[JsonValue], actual: list[JsonValue], by: FieldComparison) -> dict[int, int]:
    """In a long list, an item is compared only with those that share its rarest value. Its own place comes first."""
    having: dict[tuple[str, str], list[int]] = defaultdict(list)
    is_indexed = len(expected) > _SHORT_LIST and not by.generous
    for right, item in enumerate(actual if is_indexed else ()):
        for leaf in set(_leaves(item, by)):
            having[leaf].append(right)
    names = [json.dumps(want) for want in expected]
    wants = dict(zip(names, expected, strict=True))

    def candidates(name: str) -> Sequence[int]:
        postings = (having[leaf] for leaf in _leaves(wants[name], by, expected=True) if is_indexed)
        return min(postings, key=len, default=range(len(actual)))

    @cache
    def fit(name: str, right: int) -> bool:
        return not differences(wants[name], actual[right], by=by)

    @cache
    def fits(name: str) -> list[int]:
        return [right for right in candidates(name) if fit(name, right)]

    pairs = {place: place for place, name in enumerate(names[: len(actual)]) if fit(name, place)}
    untried = {name: iter(candidates(name)) for name in wants}
    for left in [left for left in range(len(names)) if left not in pairs]:
        free = (right for right in untried[names[left]] if right not in pairs and fit(names[left], right))
        if (found := next(free, None)) is not None:
            pairs[found] = left
    return _complete_matching(pairs, len(names), lambda left: fits(names[left]))


def _leaves(
    value: JsonValue, by: FieldComparison, path: str = "", *, expected: bool = False
) -> Iterator[tuple[str, str]]:
    """Yield the keys of each plain value with its path. An item that fits an expected one has all of its keys."""
    if value is None or (expected and matcher_of(value)):
        return
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _leaves(inner, by, f"{path}.{key}", expected=expected)
    elif isinstance(value, list):
        for inner in value:
            yield from _leaves(inner, by, f"{path}[]", expected=expected)
    else:
        folded = str(
            value
        ).casefold()  # Case changes how some values are read, but never makes two texts differ.
        for form in {folded} if expected else {folded, str(value)}:
            yield from ((path, key) for key in by.index_keys(form))


def _matcher_differences(
    name: str, argument: Any, actual: JsonValue, path: str, by: FieldComparison
) -> list[str]:
    """A `$rubric` asks only that the field is there: a model judges the rest."""
    if name == "$includes" and isinstance(actual, list):
        return _list_differences(argument, actual, path, by, whole=False)
    if name == "$ordered" and isinstance(actual, list) and len(actual) == len(argument):
        pairs = enumerate(zip(argument, actual, strict=True))
        return [each for n, (want, item) in pairs for each in differences(want, item, f"{path}[{n}]", by)]
    if name == "$absent":
        return [] if actual is None else [f"{path} is {show(actual)}, expected no value"]
    scalar = isinstance(actual, str | int | float) and not isinstance(actual, bool)
    fits = (
        name in ("$ignore", "$rubric")
        or (name == "$one_of" and any(not differences(choice, actual, by=by) for choice in argument))
        or (name == "$regex" and scalar and search(argument, str(actual)) is not None)
        or (name == "$range" and scalar and _within(str(actual), *argument))
    )
    wanted = name[1:].replace("_", " ")
    return [] if fits else [f"{path} is {show(actual)}, expected {wanted} {show(argument)}"]


def _within(actual: str, least: Any, most: Any) -> bool:
    if not re.fullmatch(r"\s*-?\d+(\.\d+)?\s*", actual):
        return False
    return (least is None or float(least) <= float(actual)) and (most is None or float(actual) <= float(most))


def _list_differences(
    expected: list[JsonValue], actual: list[JsonValue], path: str, by: FieldComparison, *, whole: bool = True
) -> list[str]:
    pairs = _pair_items(expected, actual, by)
    paired = set(pairs.values())
    lacking = [item for n, item in enumerate(expected) if n not in paired]
    extra = [item for n, item in enumerate(actual) if n not in pairs and whole]
    if len(lacking) == len(extra) == 1 and isinstance(lacking[0], dict):
        return differences(lacking[0], extra[0], f"{path}[{actual.index(extra[0])}]", by)
    groups = (("lacks", lacking), ("also has", extra))
    return [f"{path} {verb} {show(items)[1:].removesuffix(']')}" for verb, items in groups if items]


def _equal(expected: JsonValue, actual: JsonValue, by: FieldComparison) -> bool:
    if isinstance(expected, dict | list) or isinstance(actual, dict | list):
        return False
    if expected is None or actual is None:
        return expected is actual
    return by.equal(expected, actual)
