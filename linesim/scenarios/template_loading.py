"""Reads the data of a golden or a persona. One with tags, PINs, a data file or hooks gets a template for each row.

Such a scenario is checked here with stand-ins for the values that only a call has, and filled in again for each call.
"""

import difflib
import re
from collections.abc import Iterable, Iterator, Mapping
from datetime import date
from typing import Any

from pydantic import Field, JsonValue
from rapidfuzz.distance import OSA

from linesim.scenarios.data_files import DataRow, read_data_file
from linesim.scenarios.expressions import (
    DATE_NAMES,
    TAG,
    Expression,
    TemplateError,
    parse,
    plain_name,
    show_tag,
    unescape_tags,
)
from linesim.scenarios.filling import ScenarioT, Template, TextField, map_texts, tags_in, with_template
from linesim.scenarios.golden import Golden
from linesim.scenarios.hooks import DataFile, Hooks
from linesim.scenarios.pins import pin_references, references_in
from linesim.userfiles.loaders import resolve_path
from linesim.userfiles.validation import Document, KeyPath, as_list, normalise_key

_HOOK_KEYS = frozenset(Hooks.model_fields)
_NEARLY_SAME = 0.8
_OPENING_NAME = re.compile(r"(?<!\\)\{\{ +(\w+)")


class _TemplateKeys(Hooks):
    """The keys that say how a scenario is filled in."""

    vars: dict[str, JsonValue] = Field(default={})
    data: DataFile | None = None


def read_scenarios(
    model: type[ScenarioT], data: dict[str, Any], document: Document, place: KeyPath = ()
) -> list[ScenarioT]:
    """Return one scenario for each row of the data file, or else one. Raise `FileError` for the first mistake."""
    own = _TemplateKeys.model_fields.keys() & model.model_fields.keys()
    rest = {key: value for key, value in data.items() if normalise_key(key) not in own}
    asked = {key: value for key, value in data.items() if key not in rest}
    for key in [key for key, value in asked.items() if value in (None, "")]:
        raise document.error((*place, key), f'"{key}" is empty. Fill it in, or take it out.')
    keys = document.read(_TemplateKeys, asked, place)
    has_values = keys.data or keys.model_fields_set & _HOOK_KEYS or pin_references(rest)
    if not (has_values or _has_tags_to_fill(rest, keys.vars)):
        return [document.read(model, map_texts(data, _unescaped), place)]
    for key_place in _keys_with_tags(data, place):
        cause = "a tag cannot stand in a key. Tags fill in only values."
        raise document.error(key_place, cause)
    names: dict[str, str] = {}
    for name in keys.vars:
        if (first := names.setdefault(plain_name(name), name)) != name:
            raise document.error((*place, "vars", name), f'"{first}" and "{name}" are one name. Rename one.')
    scenarios = []
    for row in _rows(keys, data, document, place):
        named = {key: _row_name(value, row) if _is_name(key) else value for key, value in rest.items()}
        template = Template(model, named, keys.vars, keys, document, place, row)
        variables = template.variables(date.today(), _language(rest))
        scenarios.append(with_template(template.fill(variables), template))
        template.expected_answers(variables)
        template.check_hooks(variables)
    if keys.setup is not None and keys.setup.returns is None:
        _refuse_misspelt_names(template, [*keys.vars, *(row.values if row else ()), *DATE_NAMES])
    return scenarios


def _keys_with_tags(value: Any, place: KeyPath) -> Iterator[KeyPath]:
    members = (
        value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    )
    for key, each in members:
        if TAG.search(str(key)):
            yield (*place, key)
        yield from _keys_with_tags(each, (*place, key))


def _is_one_slip(plain: str, known: str) -> bool:
    """Return whether a name differs from a known one by one letter, or by two letters that have changed places."""
    return len(plain) > 3 and not plain[-1].isdigit() and OSA.distance(plain, known) == 1


def _refuse_misspelt_names(template: Template[Any], known: list[str]) -> None:
    """An unknown name may be one that `setup` returns, but not if it is one slip away from a known name."""
    names = {plain_name(name): name for name in known}
    for leaf in _leaves(template.data):
        for expression in _expressions(tags_in(leaf.text)):
            plain = plain_name(written := expression.name.partition(".")[0])
            near = [name for each, name in names.items() if _is_one_slip(plain, each)]
            if near and plain not in names:
                fix = 'If setup returns it, list its names under "returns".'
                raise template.error(
                    leaf.place, f'there is no var "{written}". Did you mean "{near[0]}"? {fix}'
                )


def describe_unfilled_tag(golden: Golden, document: Document, place: KeyPath) -> str | None:
    """Describe a tag that was left as text in a golden with no template, if it may have been meant to be filled in."""
    names = set(map(plain_name, [*golden.vars, *DATE_NAMES]))
    for leaf in _leaves(golden.model_dump(mode="json", by_alias=True, exclude_defaults=True)):
        for found in TAG.finditer(leaf.text):
            if leaf.place[0] == "history" or f"\\{found[0]}" in document.source:
                continue
            for expression in _expressions([found[1]]):
                if plain_name(expression.name) in names:
                    fix = f"To fill it in, write it with spaces: {show_tag(found[1])}"
                elif leaf.forbids:
                    continue
                else:
                    fix = "To fill it in, give it a value under vars"
                return str(document.error((*place, *leaf.place), f"{found[0][:80]} stays text. {fix}"))
    return None


def describe_unfilled_variable(golden: Golden, document: Document, place: KeyPath) -> str | None:
    """Describe a `${NAME}` that the caller will read out as it is, if it may have been meant to be filled in."""
    for each in references_in(golden.model_dump(mode="json", by_alias=True, exclude_defaults=True)):
        if each.is_spoken and each.name.isupper():
            written = f"${{{each.name}}}"
            cause = (
                f"{written} stays text. To say secret digits from the environment, write [digits {written}]"
            )
            return str(document.error((*place, *each.place), cause))
    return None


def _has_tags_to_fill(data: Mapping[str, Any], variables: Mapping[str, Any]) -> bool:
    """Braces stay text in a golden that shows no sign of using tags, since they may be what it tests.

    `not: ["{{name}}"]`, with no spaces, checks that the agent does not read out its own template. A misspelt
    var is a sign of using tags even there, since that check could never fail.
    """
    own = list(map(plain_name, variables))
    names = [*own, *map(plain_name, DATE_NAMES)]

    def is_misspelt(expression: Expression) -> bool:
        root = plain_name(expression.name.partition(".")[0])
        is_close = bool(difflib.get_close_matches(root, own, 1, _NEARLY_SAME))
        return root not in names and (is_close or any(_is_one_slip(root, each) for each in own))

    def is_known(expression: Expression) -> bool:
        root = plain_name(expression.name.partition(".")[0])
        is_function = expression.arguments is not None
        return is_function or bool(difflib.get_close_matches(root, names, 1, _NEARLY_SAME))

    if any(is_known(each) for each in _expressions(tags_in(dict(variables)))):
        return True
    for leaf in _leaves(data):
        is_history = normalise_key(leaf.place[0]) == "history"
        may_be_text = leaf.forbids or is_history
        # This also finds a tag that cannot be parsed, such as one with an unknown filter or a missing brace.
        if any(plain_name(name) in own for name in _OPENING_NAME.findall(leaf.text)):
            return True
        for source in TAG.findall(leaf.text):
            is_spaced = source != source.strip()
            if not is_history and any(map(is_misspelt, _expressions([source]))):
                return True
            if may_be_text and not is_spaced:
                continue
            if source.strip().lower().startswith(("unique_", "today ", "today+", "today-")):
                return True
            if any(is_known(each) or (variables and is_spaced) for each in _expressions([source])):
                return True
    return False


def _leaves(data: Mapping[str, Any]) -> list[TextField]:
    leaves: list[TextField] = []
    map_texts(data, leaves.append)
    return [leaf for leaf in leaves if leaf.kind != "fixed"]


def _expressions(sources: Iterable[str]) -> Iterator[Expression]:
    for source in sources:
        try:
            yield parse(source)
        except TemplateError:
            continue


def _unescaped(leaf: TextField) -> str:
    return leaf.text if leaf.kind in ("pattern", "field pattern") else unescape_tags(leaf.text)


def _rows(keys: _TemplateKeys, data: Mapping[str, Any], document: Document, place: KeyPath) -> list[Any]:
    if keys.data is None:
        return [None]
    path = resolve_path(keys.data.file, document.path.parent)
    if path.suffix.lower() not in (".csv", ".tsv"):
        raise document.error(
            (*place, "data"), '"data" should name a .csv or .tsv file. Save the table as CSV.'
        )
    if not path.is_file():
        cause = f"there is no data file at {path}. A path is relative to the file that has it."
        raise document.error((*place, "data"), cause)
    used = [each.name for each in _expressions(tags_in(dict(data)))]
    return read_data_file(path, keys.data, used, _language(data))


def _is_name(key: str) -> bool:
    return normalise_key(key) in ("name", "id")


def _row_name(name: Any, row: DataRow | None) -> Any:
    return name if row is None or isinstance(name, dict | list) else f"{name}/{row.name}"


def _language(data: Mapping[str, Any]) -> str:
    listed: list[Any] = next(
        (as_list(value) for key, value in data.items() if normalise_key(key) == "language"), []
    )
    return str(listed[0]) if listed else "en"
