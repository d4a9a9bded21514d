"""Finds a value that the caller says and the golden expects, and makes a wrong one of the same kind."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from linesim.generation.script import GoldenKeys, called_in, expects_of, words_of
from linesim.language.matching import same_value
from linesim.language.mentions import mentions
from linesim.language.spoken_dates import WEEKDAYS
from linesim.language.tables import base_language
from linesim.language.values import values
from linesim.scenarios.expressions import DATE_NAMES, TAG, as_date, plain_name
from linesim.userfiles.validation import as_list

_IDENTIFIERS = ("date", "phone", "code")
"""These are the last choice, since a wrong ID or date of birth may rightly end the call."""
_KINDS = ("day", "number", "time", *_IDENTIFIERS)
_COUNTS = ["two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven", "twelve"]
_LARGEST_COUNT = 999
_PAUSE = r"(?i:\[\s*pause[^\]]*\])"


class WrongValue(NamedTuple):
    """A step's line with one of its values replaced."""

    step: int
    line: str
    wrong: str
    right: str


class _Said(NamedTuple):
    kind: str
    start: int
    end: int
    others: list[str]


def find_wrong_value(script: GoldenKeys, before: int) -> WrongValue | None:
    """Choose the earliest of the first `before` steps, since an agent may drop earlier details over a wrong one.

    No later step may say the value again, since the golden would then hold for an agent that ignored the correction.
    """
    language, found = script.golden.main_language, []
    expected, everything = _expected_texts(script), list(_texts(script.keys))
    for index, step in enumerate(script.steps[:before]):
        if "say" not in step or step.get("reply") is False:
            continue
        line, later = str(step["say"]), " . ".join(map(words_of, script.steps[index + 1 :]))
        for said in (*_plain_values(line, language), *_date_tags(line, script)):
            right = line[said.start : said.end]
            rest = f"{line[: said.start]} . {line[said.end :]} . {later}"
            if not any(_is_same(each, right, language) for each in expected) or _has(rest, right, language):
                continue
            unused = (
                each
                for each in said.others
                if "{{" in each or not any(mentions(text, each, language) for text in everything)
            )
            if wrong := next(unused, None):
                changed = f"{line[: said.start]}{wrong}{line[said.end :]}"
                rank = (said.kind in _IDENTIFIERS, index, _KINDS.index(said.kind))
                found.append((rank, WrongValue(index, changed, wrong, right)))
    return min(found)[1] if found else None


def _plain_values(line: str, language: str) -> Iterator[_Said]:
    text = re.sub(f"{TAG.pattern}|{_PAUSE}", lambda found: ";" * len(found[0]), line)
    read = values(text, language)
    days = WEEKDAYS.get(base_language(language), [])
    for number, day in enumerate(days if all(value.kind != "date" for value in read) else ()):
        for found in re.finditer(rf"(?i)(?<!\w){day}(?!\w)", text):
            nearest = sorted(range(len(days)), key=lambda other: (other > 4 >= number, abs(other - number)))
            yield _Said("day", *found.span(), [days[other] for other in nearest[1:]])
    for value in read:
        written = text[value.start : value.end]
        kind = (
            "code"
            if value.kind == "number" and written.isdecimal() and int(written[:9]) > _LARGEST_COUNT
            else value.kind
        )
        if kind in _KINDS and not (kind == "date" and any(day.casefold() in text.casefold() for day in days)):
            yield _Said(kind, value.start, value.end, _others(written, kind))


def _others(written: str, kind: str) -> list[str]:
    """Return near values in the same spelling, with another hour, day, count or last digit."""
    if kind in ("phone", "code"):
        last = re.search(r"\d(?=\D*$)", written)
        return (
            [f"{written[: last.start()]}{(int(last[0]) + by) % 10}{written[last.end() :]}" for by in (3, 5)]
            if last
            else []
        )
    found = re.search(rf"(?i)(?<![\d.,])\d{{1,3}}(?![.,]?\d)|\b(?:{'|'.join(_COUNTS)})\b", written)
    if found is None or (kind == "date" and re.search(r"\d[/.-]\d", written)):
        return []
    is_word = found[0].isalpha()
    number = _COUNTS.index(found[0].lower()) + 2 if is_word else int(found[0])
    hours = range(1, 12) if number <= 12 else range(13, 24)
    allowed = (
        range(2, 12) if is_word else {"time": hours, "date": range(4, 21)}.get(kind, range(2, _LARGEST_COUNT))
    )
    if kind == "time" and number == 12:  # An hour either side of noon has another half of the day.
        return []
    rest = re.sub(r"^(st|nd|rd)\b", "th", written[found.end() :])
    nearest = sorted(set(allowed) - {number}, key=lambda other: (abs(other - number), -other))[:4]
    return [
        f"{written[: found.start()]}{_COUNTS[other - 2] if is_word else other}{rest}" for other in nearest
    ]


def _date_tags(line: str, script: GoldenKeys) -> Iterator[_Said]:
    dates = {plain_name(name) for name, value in script.golden.vars.items() if as_date(value)}
    for tag in TAG.finditer(line):
        body, bar, filters = tag[1].partition("|")
        if (root := _root(tag[1])) in dates or root in map(plain_name, DATE_NAMES):
            later = f"{body.strip()} + 1 business day {bar}{filters}".strip()
            kind = "date" if re.search("birth|born|dob", root) else "day"
            yield _Said(kind, *tag.span(), [f"{{{{ {later} }}}}"])


def _root(expression: str) -> str:
    return plain_name(re.split(r"[|+]| -", expression)[0])


def _is_same(expected: str, said: str, language: str) -> bool:
    if "{{" in expected + said:
        return "{{" in said and _has(expected, said, language)
    is_ambiguous_time = re.fullmatch(r"\d\d?:\d\d", said) is not None
    return same_value(expected, said, language) or (
        is_ambiguous_time and same_value(expected, f"{said} pm", language)
    )


def _has(text: str, said: str, language: str) -> bool:
    if tag := TAG.fullmatch(said):
        return _root(tag[1]) in map(_root, TAG.findall(text))
    return mentions(text, said, language)


def _expected_texts(script: GoldenKeys) -> list[str]:
    """Return the values in the outcome, in the action's arguments and in what `verify` expects."""
    keys, action = script.keys, script.action
    tools = [tool for expect in expects_of(keys) for tool in called_in(expect) if tool["name"] == action]
    answers = [each.get("expect") for each in as_list(keys.get("verify", [])) if isinstance(each, dict)]
    return list(
        _texts([keys["expect"].get("outcome"), [tool.get("args") for tool in tools], answers], exact=True)
    )


def _texts(data: Any, *, exact: bool = False) -> Iterator[str]:
    """With `exact`, leave out what a matcher such as `$range` holds, which a wrong value might satisfy too."""
    if isinstance(data, dict):
        for key, value in data.items():
            if not exact or not key.startswith("$") or key in ("$includes", "$ordered"):
                yield from _texts(value, exact=exact)
    elif isinstance(data, list):
        for item in data:
            yield from _texts(item, exact=exact)
    elif data is not None and not isinstance(data, bool):
        yield str(data)
