"""The expressions between `{{` and `}}`, and the vars that they read.

An expression is a name or a `unique_` function, then date offsets, then filters. It has no loops and no nesting, and
it reads only plain data, so it can reach no file or code.
"""

import calendar
import contextlib
import json
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from datetime import date, timedelta
from functools import lru_cache
from typing import Any, NamedTuple

from linesim.errors import LinesimError, suggest_name
from linesim.language.spoken_dates import WEEKDAYS, weekday_name
from linesim.scenarios.unique import POOLS, Pool, first_value
from linesim.userfiles.validation import KeyPath

TAG = re.compile(r"(?<!\\)\{\{([^{}]*)\}\}")
KEEP_BRACES = "To keep the braces as text, put a backslash before them, in single quotes: '\\{{name}}'."

_MAX_TAG_LENGTH, _MAX_CHARACTERS, _MAX_DEPTH, _MAX_OFFSET = 1000, 1_000_000, 20, 50_000
_QUOTED = r"""'[^']*'|"[^"]*\""""
_NAME = re.compile(r"[^\W\d][^{}()\[\]|\"*+=<>%$\\,;:]*")
_CALL = re.compile(r"(\w+)\s*(?:\((.*)\))?", re.DOTALL)
_OFFSET = re.compile(r"(?i)(?:([+-]) ?(\d+) ?|(?<= )([+-]) ?([\w.]+?) )(business day|day|week|month|year)s?$")
_DAYS_FROM_TODAY = {"yesterday": -1, "today": 0, "tomorrow": 1}
DATE_NAMES = (*_DAYS_FROM_TODAY, "next business day", *(f"next {day.lower()}" for day in WEEKDAYS["en"]))
_FILTERS = {"weekday": 0, "iso": 0, "format": 1, "national": 0, "number": 0, "default": 1}
"""Each filter, with the number of its arguments."""


class TemplateError(LinesimError):
    """An expression cannot be filled in. `place` is set if it stands in a var, and not where it was asked for."""

    place: KeyPath | None = None


class SetupValueMissing(Exception):
    """An expression needs a value that `setup` has not returned yet."""


class Verbatim(str):
    """The result of a filter, which is used as it is even if it looks like a date or is empty."""


class _Reference(NamedTuple):
    name: str


class Expression(NamedTuple):
    """A parsed tag."""

    name: str
    arguments: tuple[Any, ...] | None
    """It is None for a name, as opposed to a function."""
    offsets: tuple[tuple[int, int | _Reference, str], ...]
    """Each has a sign, an amount and a unit."""
    filters: tuple[tuple[str, tuple[Any, ...]], ...]


def plain_name(name: str) -> str:
    """Return the form in which "Date of Birth", "date_of_birth" and "dateOfBirth" are one name."""
    return re.sub(r"[\W_]+", "", name.casefold())


def escape_tags(text: str) -> str:
    """Put a backslash before each `{{`, so that it stays text in a golden."""
    return re.sub(r"\{(?=\{)", r"\\{", text)


def unescape_tags(text: str) -> str:
    return re.sub(r"\\(?=\{\\?\{)", "", text)


def as_date(value: Any) -> date | None:
    """A date is text in the form 2027-01-31, wherever it came from."""
    if (
        not isinstance(value, str)
        or isinstance(value, Verbatim)
        or not re.fullmatch(r"\d{4}-\d\d-\d\d", value)
    ):
        return None
    try:
        return date.fromisoformat(value)
    except ValueError:
        return None


def as_text(value: Any) -> str:
    if isinstance(value, dict | list):
        raise TemplateError(
            "this is a list or a set of keys, and text is needed here. Name one of its fields."
        )
    return "" if value is None else json.dumps(value) if isinstance(value, bool) else str(value)


def is_empty(value: Any) -> bool:
    return value in (None, [], {}) or (isinstance(value, str) and not value.strip())


def split_at_tags(text: str) -> Iterator[tuple[str, str | None]]:
    """Yield each piece of literal text, still escaped, with the expression that follows it."""
    parts = TAG.split(text)
    for literal, expression in zip(parts[::2], [*parts[1::2], None], strict=True):
        if re.search(r"(?<!\\)\{\{", literal):
            raise TemplateError(f'"{{{{" is not closed. End it with "}}}}". {KEEP_BRACES}')
        yield literal, expression


@lru_cache(maxsize=4096)
def parse(source: str) -> Expression:
    if len(source) > _MAX_TAG_LENGTH:
        raise TemplateError(f"a tag has {_MAX_TAG_LENGTH} characters at most. Put a long list under vars.")
    body, *filters = _split(source, "|") or [""]
    offsets: list[tuple[int, int | _Reference, str]] = []
    while found := _OFFSET.search(body):
        amount = found[2] or found[4]
        sign = -1 if "-" in (found[1], found[3]) else 1
        offsets.insert(0, (sign, int(amount) if amount.isdecimal() else _Reference(amount), found[5].lower()))
        body = body[: found.start()].strip()
    call, arguments = _CALL.fullmatch(body), None
    if call and (call[2] is not None or call[1].lower() in POOLS):
        if (body := call[1].lower()) not in POOLS:
            raise TemplateError(f'there is no function "{call[1]}". {suggest_name(body, POOLS)}')
        arguments = _arguments(call[2])
    elif not _NAME.fullmatch(body):
        raise TemplateError(
            f"this is not understood. Write a name, as in {{{{ name }}}} or {{{{ today + 3 days }}}}. {KEEP_BRACES}"
        )
    return Expression(body, arguments, tuple(offsets), tuple(map(_filter, filters)))


def _split(text: str, separator: str) -> list[str]:
    return [part.strip() for part in re.findall(f"(?:{_QUOTED}|[^{separator}])+", text) if part.strip()]


def _arguments(text: str | None) -> tuple[Any, ...]:
    def argument(written: str) -> Any:
        if re.fullmatch(_QUOTED, written):
            return written[1:-1]
        if re.fullmatch(r"-?(0|[1-9]\d{0,14})", written):
            return int(written)
        if _NAME.fullmatch(written):
            return _Reference(written)
        raise TemplateError(f"{written} is not a whole number or a name. Put text in quotes.")

    return tuple(map(argument, _split(text or "", ",")))


def _filter(text: str) -> tuple[str, tuple[Any, ...]]:
    call = _CALL.fullmatch(text)
    if call is None or (name := call[1].lower()) not in _FILTERS:
        raise TemplateError(f'there is no filter "{text}". {suggest_name(text.partition("(")[0], _FILTERS)}')
    if len(arguments := _arguments(call[2])) != _FILTERS[name]:
        raise TemplateError(f"{name} takes {'one argument' if _FILTERS[name] else 'no arguments'}.")
    return name, arguments


@dataclass
class Variables:
    """The vars of one call. Each is worked out once, when it is first needed."""

    written: Mapping[str, Any]
    """The golden's own `vars`, which may hold tags."""
    given: Mapping[str, Any]
    """The values from a data file and from `setup`. They replace vars of the same name, and are never filled in."""
    today: date
    language: str = "en"
    draw: Callable[[str, Pool], Any] = first_value
    awaited: Collection[str] | None = ()
    """The names that `setup` is yet to return. It is None if it may return any."""
    read: set[str] = field(default_factory=set)
    """The plain names that have been looked up."""

    def __post_init__(self) -> None:
        self._written = {plain_name(name): name for name in self.written}
        self._values = {plain_name(name): value for name, value in self.given.items()}
        self._filling: list[str] = []
        self._characters = 0

    def known(self) -> dict[str, Any]:
        """Return every var by its name, but for those that wait for `setup`."""
        values = dict(self.given)
        for name in self.written:
            with contextlib.suppress(SetupValueMissing):
                values[name] = self._variable(name)
        return values

    def for_hook(self, call_id: str) -> "Variables":
        """Return a copy that also has `call_id`. A replay has another one, so nothing that is said may use it."""
        return replace(self, given={"call_id": call_id, **self.given}, read=set())

    def evaluate(self, source: str) -> Any:
        """Return the value of the expression in a tag. Raise `TemplateError` or `SetupValueMissing`."""
        try:
            value = self._evaluate(parse(source))
            self._characters += len(json.dumps(value))
            if self._characters > _MAX_CHARACTERS:
                raise TemplateError(f"the tags make over {_MAX_CHARACTERS:,} characters in all.")
        except (LinesimError, ValueError) as error:
            if isinstance(error, TemplateError) and error.place is not None:
                raise
            raise TemplateError(f"{show_tag(source)}: {error}") from error
        return value

    def _evaluate(self, expression: Expression) -> Any:
        if expression.arguments is None:
            value = self._lookup(expression.name)
        else:
            pool = POOLS[expression.name](*map(self._argument, expression.arguments))
            value = self.draw(" ".join([*self._filling[-1:], pool.name]), pool)
        for sign, amount, unit in expression.offsets:
            count = str(self._argument(amount))
            if not re.fullmatch(r"-?\d{1,5}", count) or abs(int(count)) > _MAX_OFFSET:
                raise TemplateError(f"the number of {unit}s should be a whole number up to {_MAX_OFFSET:,}.")
            value = _shifted(_required_date(value), sign * int(count), unit).isoformat()
        for name, arguments in expression.filters:
            value = self._filtered(value, name, *map(self._argument, arguments))
        return value

    def _argument(self, argument: Any) -> Any:
        return self._lookup(argument.name) if isinstance(argument, _Reference) else argument

    def _lookup(self, name: str) -> Any:
        is_column = self._has(name) and not self._has(name.partition(".")[0])  # "D.O.B." is one name.
        root, *fields = [name] if is_column else name.split(".")
        value = self._variable(root)
        for part in fields:
            items = dict(enumerate(value)) if isinstance(value, list) else value
            members = {str(key): each for key, each in items.items()} if isinstance(items, dict) else {}
            key = next((key for key in (part, *members) if key in members and _same(key, part)), None)
            if key is None:
                raise TemplateError(
                    f'"{root}" has no field "{part}". {suggest_name(part, list(members)[:30])}'
                )
            root, value = f"{root}.{part}", members[key]
        return value

    def _has(self, name: str) -> bool:
        return plain_name(name) in self._values or plain_name(name) in self._written

    def _variable(self, name: str) -> Any:
        self.read.add(plain := plain_name(name))
        if any(_same(name, each) for each in self.awaited or ()):
            raise SetupValueMissing(name)
        if plain not in self._values and plain in self._written:
            self._values[plain] = self._define(self._written[plain])
        if plain in self._values:
            return self._values[plain]
        if (day := _named_date(plain, self.today)) is not None:
            return day.isoformat()
        if self.awaited is None:
            raise SetupValueMissing(name)
        raise TemplateError(self.describe_unknown(name))

    def describe_unknown(self, name: str) -> str:
        others = [each for each in self.awaited or () if not _same(name, each)]
        dates = DATE_NAMES if name.lower().startswith("next") else DATE_NAMES[:3]
        hint = suggest_name(name, [*self.written, *self.given, *others, *dates])
        return f'there is no var "{name}". {hint} {KEEP_BRACES}'

    def _define(self, name: str) -> Any:
        if name in self._filling or len(self._filling) == _MAX_DEPTH:
            chain = " -> ".join([*self._filling, name])
            raise TemplateError(f"the vars name each other in a circle, or too deeply ({chain}).")
        self._filling.append(name)
        try:
            return self._fill(self.written[name])
        except TemplateError as error:
            error.place = error.place or ("vars", name)
            raise
        finally:
            self._filling.pop()

    def _fill(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self._fill(each) for key, each in value.items()}
        if isinstance(value, list):
            return [self._fill(each) for each in value]
        if not isinstance(value, str):
            return value
        if whole := TAG.fullmatch(value):
            return self.evaluate(whole[1])
        return "".join(
            unescape_tags(literal) + ("" if source is None else as_text(self.required(source)))
            for literal, source in split_at_tags(value)
        )

    def required(self, source: str) -> Any:
        """Return the value of an expression that may be empty only by its own `default`."""
        if is_empty(value := self.evaluate(source)) and not isinstance(value, Verbatim):
            raise TemplateError(
                f"{show_tag(source)} is empty. Give it a value, or a default, with | default('none')."
            )
        return value

    def _filtered(self, value: Any, name: str, argument: Any = None) -> Any:
        if name == "default":
            return value if not is_empty(value) else Verbatim() if argument == "" else argument
        if name == "number":
            if not re.fullmatch(r"-?\d{1,15}(\.\d{1,15})?", text := as_text(value)):
                raise TemplateError("its value is not a number, such as 4 or 12.50.")
            return float(text) if "." in text else int(text)
        if name == "national":
            number = re.sub(r"^\+1(\d{3})(\d{3})(\d{4})$", r"\1-\2-\3", as_text(value))
            return re.sub(r"^\+44(\d{4})(\d{6})$", r"0\1 \2", number)
        day = _required_date(value)
        if name == "weekday":
            return weekday_name(day, self.language)
        return Verbatim(day.isoformat() if name == "iso" else _formatted(day, as_text(argument)))


def show_tag(source: str) -> str:
    return f"{{{{ {source.strip()[:80]} }}}}"


def _same(name: str, other: str) -> bool:
    return plain_name(name) == plain_name(other)


def _required_date(value: Any) -> date:
    if (day := as_date(str(value))) is None:
        raise TemplateError("its value is not a date, such as 2027-01-31.")
    return day


def _named_date(plain: str, today: date) -> date | None:
    if plain in _DAYS_FROM_TODAY:
        return _shifted(today, _DAYS_FROM_TODAY[plain], "day")
    if plain in ("nextbusinessday", "nextweekday"):
        return _shifted(today, 1, "business day")
    for number, weekday in enumerate(WEEKDAYS["en"]):
        if plain == f"next{weekday.lower()}":
            return _shifted(today, (number - today.weekday() - 1) % 7 + 1, "day")
    return None


def _shifted(day: date, count: int, unit: str) -> date:
    try:
        if unit == "business day":
            return _business_days_from(day, count)
        if unit in ("day", "week"):
            return day + timedelta(days=count * (7 if unit == "week" else 1))
        year, month = divmod(day.year * 12 + day.month - 1 + count * (12 if unit == "year" else 1), 12)
        return date(year, month + 1, min(day.day, calendar.monthrange(year, month + 1)[1]))
    except (OverflowError, ValueError):
        raise TemplateError("this is beyond the calendar.") from None


def _business_days_from(day: date, count: int) -> date:
    """Count Monday to Friday. No days from a weekend is the Monday after it."""
    weekday = day.weekday()
    position = min(weekday, 4 if count > 0 else 5) + count
    weeks, target = divmod(position, 5)
    return day + timedelta(days=7 * weeks + target - weekday)


def _formatted(day: date, pattern: str) -> str:
    parts = {"YYYY": f"{day.year:04}", "YY": f"{day.year % 100:02}", "MM": f"{day.month:02}"}
    parts |= {"DD": f"{day.day:02}", "M": str(day.month), "D": str(day.day)}
    if not re.fullmatch(r"(?:[^A-Z%]*(?:YYYY|YY|MM?(?!M)|DD?(?!D)))++[^A-Z%]*", pattern.upper()):
        raise TemplateError("a format is made of YYYY, YY, MM, M, DD and D, as in format('MM/DD/YYYY').")
    return re.sub("|".join(parts), lambda found: parts[found[0]], pattern.upper())
