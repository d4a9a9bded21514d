"""Fills in the tags of a golden or a persona. How a value is written depends on the key that it stands under."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from typing import Any, Generic, Literal, TypeVar
from urllib.parse import quote

from linesim.language.markup import escape_marks
from linesim.language.spoken_dates import date_pattern, forbidden_date_pattern, say_date
from linesim.scenarios.data_files import DataRow
from linesim.scenarios.expressions import (
    TAG,
    SetupValueMissing,
    TemplateError,
    Variables,
    as_date,
    as_text,
    is_empty,
    plain_name,
    show_tag,
    split_at_tags,
    unescape_tags,
)
from linesim.scenarios.hooks import Hook, Hooks, Scenario, VerifyExpectation
from linesim.scenarios.pins import PinReference, pin_references, with_pins
from linesim.scenarios.unique import Pool, first_value
from linesim.userfiles.text import FileError
from linesim.userfiles.validation import Document, KeyPath, normalise_key

ScenarioT = TypeVar("ScenarioT", bound=Scenario)
Kind = Literal["speech", "prose", "term", "pattern", "field", "field pattern", "text", "fixed"]

PLACEHOLDER = "5555550100"
"""It stands for a value that `setup` has not returned yet. It is valid as words, keys, digits and a number."""
PIN_PLACEHOLDER = "5555550199"
"""It stands for a PIN, which is read from the environment only when a call is placed."""

_KINDS: dict[str, Kind] = {
    **dict.fromkeys(["input", "steps", "say", "interrupt", "backchannel", "aside", "variants"], "speech"),
    **dict.fromkeys(
        ["says", "says_any", "caller_says", "not", "key", "drop", "asked", "told", "transcript"], "term"
    ),
    **dict.fromkeys(["regex", "not_regex"], "pattern"),
    **dict.fromkeys(["play", "python"], "fixed"),
}
_PROSE_KEYS = {"goal", "facts", "about", "style", "accepts_when", "declines_when"}
_FILLED_KEYS = {*_PROSE_KEYS, "input", "when", "history", "expect", "assert", "caller_id", "parameters"}
_LIST_MATCHERS = ("$one_of", "$ordered", "$includes")
_VALUE_BRACKET = "\ue000"  # Until the whole line is known, this stands for a "[" that came from a value.


@dataclass(frozen=True)
class TextField:
    """One text of a golden or a persona, with its place in it."""

    text: str
    place: KeyPath
    kind: Kind
    forbids: bool
    """Whether it is something that the agent must not say."""


def map_texts(data: Mapping[str, Any], change: Callable[[TextField], Any]) -> dict[str, Any]:
    """Return a scenario's data with each text that has a `{{` replaced. Its vars and description are left alone."""

    def walk(value: Any, place: KeyPath, assertion: str) -> Any:
        if isinstance(value, dict):
            if normalise_key(place[0]) == "assert" and len(place) <= 2:
                assertion = next(
                    (str(value[key]).lower() for key in value if normalise_key(key) == "type"), ""
                )
            return {key: walk(each, (*place, key), assertion) for key, each in value.items()}
        if isinstance(value, list):
            return [walk(each, (*place, index), assertion) for index, each in enumerate(value)]
        if not isinstance(value, str) or not re.search(r"\{\\?\{", value):
            return value
        keys = [str(normalise_key(key)) for key in place if isinstance(key, str)]
        is_never = keys[-3:-1] == ["expect", "never"] and keys[-1] in ("says", "regex")
        forbids = keys[-1] in ("not", "not_regex") or is_never or assertion.startswith("not-")
        if (
            assertion.endswith(("-any", "-all")) and place[-1] == "value"
        ):  # A comma in a value must not split it.
            return walk(re.findall(r"(?:\{\{[^{}]*\}\}|[^,])+", value), place, assertion)
        changed = change(TextField(value, place, _kind(keys, assertion), forbids))
        return {"say": changed} if keys in (["input"], ["when", "steps"]) and changed == "cough" else changed

    return {
        key: value if normalise_key(key) in ("vars", "description") else walk(value, (key,), "")
        for key, value in data.items()
    }


def _kind(keys: list[str], assertion: str) -> Kind:
    if keys[0] not in _FILLED_KEYS or assertion.endswith("python"):
        return "fixed"
    if keys[0] in _PROSE_KEYS:
        return "prose"
    if keys[0] == "parameters" or "outcome" in keys or "args" in keys:
        return "field pattern" if keys[-1] == "$regex" else "field"
    if keys[0] == "assert":
        return "pattern" if assertion.endswith("regex") else "text"
    return _KINDS.get(keys[-1], "text")


@dataclass(frozen=True, eq=False)
class Template(Generic[ScenarioT]):
    """A golden or a persona as it is written, for one row of its data file if it has one."""

    model: type[ScenarioT]
    data: Mapping[str, Any]
    """Its keys and values, without its vars, its data file and its hooks."""
    vars: Mapping[str, Any]
    hooks: Hooks
    document: Document
    place: KeyPath
    row: DataRow | None = None

    @cached_property
    def pins(self) -> list[PinReference]:
        return pin_references(self.data)

    def variables(
        self,
        today: date,
        language: str,
        draw: Callable[[str, Pool], Any] = first_value,
        returned: Mapping[str, Any] | None = None,
    ) -> Variables:
        """`returned` is what `setup` gave, or None if it has not run yet."""
        setup, given = self.hooks.setup, {**(self.row.values if self.row else {}), **(returned or {})}
        awaited = setup.returns if setup is not None and returned is None else ()
        return Variables(self.vars, given, today, language, draw, awaited)

    def fill(self, variables: Variables, pins: Mapping[str, str | None] | None = None) -> ScenarioT:
        """Raise `FileError` for a tag that cannot be filled in, and for a value that does not suit its key.

        Without `pins`, a placeholder stands for each PIN.
        """
        known = self.known(variables)
        pins = {each.name: PIN_PLACEHOLDER for each in self.pins} if pins is None else pins
        data = map_texts(with_pins(self.data, pins), lambda leaf: self._fill_leaf(leaf, variables))
        try:
            return self.document.read(self.model, data | {"vars": known}, self.place)
        except FileError as error:
            raise self._for_row(error) from None

    def known(self, variables: Variables) -> dict[str, Any]:
        try:
            return variables.known()
        except TemplateError as error:
            raise self._tag_error(("vars",), error) from error

    def expected_answers(self, variables: Variables) -> list[Any]:
        """Return what each `verify` expects, filled in."""
        answers = []
        for index, verify in enumerate(self.hooks.verify):
            place = ("verify", index, "expect")

            def fill(leaf: TextField, place: KeyPath = place) -> Any:
                return self._fill_leaf(
                    TextField(leaf.text, (*place, *leaf.place[2:]), leaf.kind, False), variables
                )

            filled = map_texts({"expect": {"outcome": verify.expect}}, fill)
            self.document.read(VerifyExpectation, filled, (*self.place, *place[:-1]))
            answers.append(filled["expect"]["outcome"])
        return answers

    def request(self, hook: Hook, variables: Variables, expand: Callable[[str], str]) -> dict[str, Any]:
        """Return the `url`, `headers` and `json` of a hook's request.

        `expand` fills in each ${NAME}, and is given only the text around the tags. Raise `SetupValueMissing` if the
        request needs a value that `setup` has not returned.
        """
        place = next(place for place, each in self.hooks.by_place() if each is hook)

        def joined(text: str, write: Callable[[str], str]) -> str:
            return "".join(
                expand(unescape_tags(literal)) + ("" if source is None else write(source))
                for literal, source in split_at_tags(text)
            )

        def in_url(source: str) -> str:
            if not (text := as_text(variables.evaluate(source))).strip(". "):
                raise TemplateError(
                    f"{show_tag(source)} is empty or only dots, which would make this another URL."
                )
            return quote(text, safe="", errors="replace")

        def in_header(source: str) -> str:
            if not re.fullmatch("[ -~]*", text := as_text(variables.required(source))):
                raise TemplateError(f"{show_tag(source)} has a character that a header cannot hold.")
            return text

        def in_body(value: Any) -> Any:
            if isinstance(value, dict):
                return {key: in_body(each) for key, each in value.items()}
            if isinstance(value, list):
                return [in_body(each) for each in value]
            if not isinstance(value, str):
                return value
            whole = TAG.fullmatch(value)
            return (
                variables.evaluate(whole[1])
                if whole
                else joined(value, lambda tag: as_text(variables.evaluate(tag)))
            )

        parts: dict[str, Callable[[], Any]] = {
            "url": lambda: joined(hook.url or "", in_url),
            "headers": lambda: {name: joined(value, in_header) for name, value in hook.headers.items()},
            "body": lambda: in_body(hook.body),
        }
        request = {}
        for key, fill in parts.items():
            try:
                request["json" if key == "body" else key] = fill()
            except TemplateError as error:
                raise self._tag_error((*place, key), error) from error
        return request

    def check_hooks(self, variables: Variables) -> None:
        """Fill in each request as far as it is known, to find its mistakes and to draw its unique values."""
        variables = variables.for_hook(PLACEHOLDER)
        for place, hook in self.hooks.by_place():
            try:
                self.request(hook, variables, str)
            except SetupValueMissing as awaited:
                if hook is self.hooks.setup:
                    raise self.error(place, variables.describe_unknown(str(awaited))) from None

    def error(self, place: KeyPath, cause: str) -> FileError:
        return self._for_row(self.document.error((*self.place, *place), cause))

    def _tag_error(self, place: KeyPath, error: TemplateError) -> FileError:
        return self.error(error.place or place, str(error))

    def _for_row(self, error: FileError) -> FileError:
        if self.row is not None:
            error.args = (f"{error} This is for the row at {self.row.path}:{self.row.line}.",)
        return error

    def _fill_leaf(self, leaf: TextField, variables: Variables) -> Any:
        try:
            return _filled(leaf, variables)
        except TemplateError as error:
            raise self._tag_error(leaf.place, error) from error


def template_of(scenario: ScenarioT) -> Template[ScenarioT] | None:
    """Return the template of a loaded golden or persona, if it has tags, PINs, a data file or hooks."""
    template: Template[ScenarioT] | None = scenario._template
    return template


def with_template(scenario: ScenarioT, template: Template[ScenarioT]) -> ScenarioT:
    copy = scenario.model_copy()
    copy._template = template
    return copy


def tags_in(data: Any) -> Iterator[str]:
    if isinstance(data, str):
        yield from TAG.findall(data)
    elif isinstance(data, dict | list):
        for each in data.values() if isinstance(data, dict) else data:
            yield from tags_in(each)


def only_named(values: Mapping[str, Any], names: set[str]) -> dict[str, Any]:
    """Return the values whose plain names are among `names`."""
    return {name: value for name, value in values.items() if plain_name(name) in names}


def _filled(leaf: TextField, variables: Variables) -> Any:
    if leaf.kind == "fixed":
        if TAG.search(leaf.text):
            raise TemplateError(
                "a tag cannot stand here. Tags fill in what is said and expected, never a path."
            )
        return unescape_tags(leaf.text)
    if leaf.kind == "field" and (whole := TAG.fullmatch(leaf.text.strip())):
        return _whole_field(leaf, whole[1], variables)
    text, is_pattern = "", leaf.kind in ("pattern", "field pattern")
    for literal, source in split_at_tags(leaf.text):
        text += literal if is_pattern else unescape_tags(literal)
        if source is not None:
            is_in_mark = (
                re.search(r"(?i)(?<!\\)\[\s*(spell|digits|pause)\b[^\[\]]*$", text[-500:]) is not None
            )
            text += _written(_value(leaf, source, variables), leaf, variables, is_in_mark)
    return _with_value_brackets(text) if leaf.kind == "speech" else text


def _value(leaf: TextField, source: str, variables: Variables) -> Any:
    try:
        value = variables.required(source)
    except SetupValueMissing:
        return PLACEHOLDER
    if is_empty(value) and leaf.kind not in ("speech", "prose"):
        raise TemplateError(f"{show_tag(source)} is empty, so nothing would be checked. Give it a value.")
    return value


def _whole_field(leaf: TextField, source: str, variables: Variables) -> Any:
    """A tag that is all of a field keeps the type of its value."""
    value = _value(leaf, source, variables)
    if value is PLACEHOLDER:
        if leaf.place[-1] in _LIST_MATCHERS:
            return [value]
        is_whole = normalise_key(leaf.place[-1]) in ("outcome", "args", "parameters")
        return {"value": value} if is_whole else value
    if _has_matcher(value):
        raise TemplateError(
            f'{show_tag(source)} has a key that begins with "$". A value cannot be a matcher.'
        )
    return value


def _has_matcher(value: Any) -> bool:
    if isinstance(value, dict):
        return any(key.startswith("$") or _has_matcher(each) for key, each in value.items())
    return isinstance(value, list) and any(map(_has_matcher, value))


def _written(value: Any, leaf: TextField, variables: Variables, is_in_mark: bool) -> str:
    text, kind = as_text(value), leaf.kind
    if kind in ("speech", "prose") and is_in_mark:
        return re.sub(r"[\[\]]", " ", text)
    if (day := as_date(value)) is not None and kind in ("speech", "prose", "term", "pattern"):
        text = say_date(day, variables.today, variables.language)
        if kind == "pattern":
            pattern_of = forbidden_date_pattern if leaf.forbids else date_pattern
            return pattern_of(day, variables.today, variables.language)
    if kind in ("pattern", "field pattern"):
        return re.escape(text)
    if kind == "prose":  # A persona says these words in lines of its own, where an escape would be lost.
        return text if escape_marks(text) == text else text.replace("[", "(").replace("]", ")")
    if kind == "speech":
        return re.sub(r"\\$", r"\\ ", text.replace("[", _VALUE_BRACKET))
    return text


def _with_value_brackets(line: str) -> str:
    """Restore each "[" that came from a value, escaped if it would begin a mark."""
    first, *rest = line.split(_VALUE_BRACKET)
    return first + "".join(
        f"\\[{part}" if escape_marks(f"[{part}").startswith("\\") else f"[{part}" for part in rest
    )
