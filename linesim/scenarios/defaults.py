"""Lays a golden over its folders' defaults, and over the `[budgets]` and `[expect]` of linesim.toml.

Checks add up, tables merge by key, and other values are replaced.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from linesim.errors import suggest_name
from linesim.scenarios.composition import Origin, rebased_path
from linesim.scenarios.documents import without_blanks
from linesim.scenarios.expect import STORED, Budgets, Expect
from linesim.scenarios.golden import Golden
from linesim.scenarios.hooks import Hooks
from linesim.scenarios.skipping import parse_skipped, skippable_in_project
from linesim.userfiles.validation import Document, KeyPath, as_list, normalise_key

SKIP_KEY = "skip_defaults"

_ONLY_FOR_ONE_GOLDEN = frozenset(
    {"name", "id", "input", "history", "audio", "pickup", "replays", "assert", "threshold", "send_as_chat"}
    | {"unsupported_checks", "unsupported_setup", "voicemail", "screener", "own_expect", SKIP_KEY}
)
_ADDED_CHECKS = (
    *("says", "not", "regex", "not_regex", "rubric", "tools", "not_tools", "python"),
    *("never", "must", "rules"),
)
_PROHIBITIONS = ("not", "not_regex", "never", "not_tools", "not_transferred", "rules")
_ADDED = {("tags",), ("when",), ("verify",), *(("expect", key) for key in _ADDED_CHECKS)}
_TABLES_OF_NAMES = {("vars",), ("parameters",), ("facts",), ("expect", "outcome")}


class _Written(NamedTuple):
    value: Any
    origin: Origin


def golden_keys() -> set[str]:
    return {field.alias or name for name, field in Golden.model_fields.items()}


def check_defaults(defaults: Document) -> None:
    """Refuse a key that defaults cannot have. Values are validated in each golden, once its tags are filled in."""
    allowed = golden_keys() - _ONLY_FOR_ONE_GOLDEN
    for key, value in defaults.data.items():
        if (name := normalise_key(key)) in _ONLY_FOR_ONE_GOLDEN:
            raise defaults.error(
                (key,), f'"{key}" belongs to one golden, so defaults cannot have it. Move it.'
            )
        if name not in allowed:
            is_check = name in Expect.own_keys()
            hint = 'Indent it under "expect".' if is_check else suggest_name(key, allowed)
            raise defaults.error((key,), f'unknown key "{key}". {hint}')
        if name == "expect" and not (isinstance(value, dict) and value):
            raise defaults.error((key,), '"expect" should be a set of keys and values.')


def refuse_test_data(defaults: Sequence[Document], file: Path) -> None:
    """Refuse tags, data and hooks in the defaults of a file in another tool's format, which never fills them in."""
    for document in defaults:
        for scalar in document.scalars:
            if "{{" in scalar.text or normalise_key(scalar.path[0]) in ("data", *Hooks.model_fields):
                cause = (
                    f"{file} is in another tool's format, which takes no tags, data or hooks from defaults."
                )
                raise document.error(scalar.path, f"{cause} Move that file out of this folder.")


def with_folder_defaults(
    data: dict[str, Any], golden: Origin, defaults: Sequence[Document], origins: dict[KeyPath, Origin]
) -> dict[str, Any]:
    """Return the golden with the `defaults`, which come nearest first, and add to `origins` what came from them."""
    layers = [_Written(_for_golden(each, golden), Origin(each, ())) for each in defaults]
    if (key := next((key for key in data if normalise_key(key) == SKIP_KEY), None)) is not None:
        layers = _without_skipped(layers, data[key], golden.inner(key))
    if not layers:
        return data
    merged: dict[str, Any] = _merge([_Written(data, golden), *layers], (), golden.place, origins)
    return merged


def with_budgets(expect: Expect, budgets: Budgets) -> Expect:
    """Return the expectations with the project's budgets, wherever they set none of their own."""
    return _laid_over(expect, as_given(budgets))


def with_project_expect(golden: Golden, project: Expect) -> Golden:
    """Return the golden with the project's `[expect]`, in the place of any that it had been given before.

    An agent that nobody answers can do nothing, and one that reaches only a machine can only do what is forbidden.
    """
    golden = without_project_expect(golden)
    if golden.skip_defaults is True or golden.pickup in ("busy", "no-answer"):
        return golden
    table = _without({"expect": as_given(project)}, set(golden.skip_defaults or ()), set()).get("expect", {})
    if golden.pickup != "hello" and not golden.all_steps:
        table = {key: value for key, value in table.items() if key in _PROHIBITIONS}
    own = golden.expect
    if own.transferred_to is not None or own.not_transferred:  # Either contradicts the project's other one.
        table = {
            key: value for key, value in table.items() if key not in ("transferred_to", "not_transferred")
        }
    if not table:
        return golden
    return golden.model_copy(update={"expect": _laid_over(own, table), "own_expect": as_given(own)})


def without_project_expect(golden: Golden) -> Golden:
    """Return the golden with only the expectations that it had before `with_project_expect`."""
    if golden.own_expect is None:
        return golden
    own = Expect.model_validate(golden.own_expect, context=STORED)
    return golden.model_copy(update={"expect": own, "own_expect": None})


def as_given(expect: Budgets) -> dict[str, Any]:
    """Return as plain data the keys that were given a value, even if that value is the key's default."""
    given = expect.model_dump(mode="json", by_alias=True, exclude_unset=True)
    own_keys = Expect.own_keys()
    return {key: value for key, value in given.items() if key not in own_keys or value not in (None, [], {})}


def _laid_over(expect: Expect, defaults: dict[str, Any]) -> Expect:
    """Both have been validated, so no error can need the place where a value is written."""
    if not defaults:
        return expect
    origin = Origin(Document(Path(), {}, {}), ())
    layers = [_Written(as_given(expect), origin), _Written(defaults, origin)]
    return Expect.model_validate(_merge(layers, ("expect",), (), {}), context=STORED)


def _for_golden(defaults: Document, golden: Origin) -> dict[str, Any]:
    """Return the defaults without their own description, and with `data` as a path from the golden's file."""

    def rebased(value: Any) -> Any:
        if isinstance(value, dict):
            return {
                key: rebased(each) if normalise_key(key) == "file" else each for key, each in value.items()
            }
        is_path = isinstance(value, str) and value.strip()
        return rebased_path(value, defaults.path, golden.document.path) if is_path else value

    return {
        key: rebased(value) if normalise_key(key) == "data" else value
        for key, value in without_blanks(defaults.data).items()
        if normalise_key(key) != "description"
    }


def _without_skipped(layers: list[_Written], skipped: Any, origin: Origin) -> list[_Written]:
    """Take out what a golden names. Any key of `expect` may be named, since linesim.toml may have it."""
    try:
        names = parse_skipped(skipped)
    except ValueError as error:
        raise origin.error(f'"{SKIP_KEY}": {error}') from None
    if isinstance(names, bool):
        return [] if names else layers
    known = skippable_in_project()
    layers = [_Written(_without(layer.value, set(names), known), layer.origin) for layer in layers]
    for name in sorted(set(names) - known):
        raise origin.error(f'"{SKIP_KEY}": the defaults have no "{name}". {suggest_name(name, known)}')
    return layers


def _without(table: dict[str, Any], names: set[str], seen: set[str]) -> dict[str, Any]:
    """Take out the named keys, at the top or under "expect", and the named ready-made rules. Add each key to `seen`."""
    kept: dict[str, Any] = {}
    for key, value in table.items():
        seen.add(name := str(normalise_key(key)))
        if name in names:
            continue
        if name == "expect" and isinstance(value, dict):
            kept[key] = _without(value, names, seen)
        elif name != "rules" or not value:
            kept[key] = value
        elif rules := [rule for rule in as_list(value) if normalise_key(str(rule)) not in names]:
            kept[key] = rules
    return kept


def _merge(layers: list[_Written], keys: KeyPath, place: KeyPath, origins: dict[KeyPath, Origin]) -> Any:
    """Return the value at `keys` of the golden, which is at `place`. A value that cannot be merged is kept alone.

    Validation then refuses it at its own line, so that a blank never switches a folder's check off.
    """
    at = (*place, *keys)
    origins[at] = layers[0].origin
    if len(layers) == 1:
        return layers[0].value
    # The keys under "greeting" are those of "expect", and merge in the same way.
    like = ("expect", *keys[2:]) if keys[:2] == ("expect", "greeting") else keys
    if like in _ADDED:
        if blank := next((each for each in layers if each.value in (None, "", [])), None):
            origins[at] = blank.origin
            return blank.value if keys[0] in ("expect", "verify") else _added(layers, at, origins)
        return _added(layers, at, origins)
    is_table = like in {(), ("expect",), *_TABLES_OF_NAMES}
    has_settings = like[:1] == ("expect",) and len(like) == 2 and like[1] != "retrieval"
    if is_table and (wrong := next((each for each in layers if not isinstance(each.value, dict)), None)):
        origins[at] = wrong.origin
        return wrong.value
    if is_table or (has_settings and all(isinstance(each.value, dict) for each in layers)):
        return _merged_table(layers, keys, place, origins)
    return layers[0].value


def _added(layers: list[_Written], at: KeyPath, origins: dict[KeyPath, Origin]) -> list[Any]:
    items: list[Any] = []
    for value, origin in layers:
        for index, item in enumerate(as_list(value)):
            if item not in items:
                origins[(*at, len(items))] = origin.inner(index)
                items.append(item)
    return items


def _merged_table(
    layers: list[_Written], keys: KeyPath, place: KeyPath, origins: dict[KeyPath, Origin]
) -> dict[str, Any]:
    """Each key keeps its nearest spelling. The defaults' keys come first, so that a golden's vars may use theirs."""
    by_name: dict[str | int, list[_Written]] = {}
    for value, origin in reversed(layers):
        seen = set()
        for key, inner in value.items():
            if (name := normalise_key(key)) in seen:
                raise origin.inner(key).error(f'"{name}" is given twice. Keep one.')
            seen.add(name)
            by_name.setdefault(name, []).insert(0, _Written(inner, origin.inner(key)))
    return {
        str(written[0].origin.place[-1]): _merge(written, (*keys, name), place, origins)
        for name, written in by_name.items()
    }
