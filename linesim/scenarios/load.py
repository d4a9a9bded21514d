"""Loads goldens in each of the forms that they may have, and selects among them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_args

from linesim.errors import LinesimError, suggest_name
from linesim.language.markup import escape_marks
from linesim.scenarios import pinecall, pipecat, promptfoo
from linesim.scenarios.composition import ComposedDocument, Origin, origin_of
from linesim.scenarios.defaults import refuse_test_data, with_folder_defaults
from linesim.scenarios.documents import load_documents, referenced_content, referenced_data, without_blanks
from linesim.scenarios.entry import Entry
from linesim.scenarios.expect import Expect
from linesim.scenarios.files import FolderDefaults, golden_files, is_named_defaults, no_goldens_error
from linesim.scenarios.filling import template_of
from linesim.scenarios.golden import Golden, HistoryMessage
from linesim.scenarios.pipecat_format import load_scenario_file
from linesim.scenarios.shared_steps import is_list_of_steps, with_rule_steps, with_shared_steps
from linesim.scenarios.step import Action
from linesim.scenarios.template_loading import (
    describe_unfilled_tag,
    describe_unfilled_variable,
    read_scenarios,
)
from linesim.userfiles.loaders import is_reference, resolve_path
from linesim.userfiles.patterns import search
from linesim.userfiles.text import FileError
from linesim.userfiles.validation import Document, KeyPath, as_list, normalise_key

_UNUSED_STEPS = (
    "If these are shared steps, no golden of this run includes them: keep them outside its folder."
)


@dataclass(frozen=True)
class LoadedGolden:
    """A golden, and the file and place where it is written."""

    golden: Golden
    document: Document
    place: KeyPath
    ignored_keys: tuple[str, ...] = ()
    """The file is in another tool's format, and these keys of it were left unused."""
    is_converted: bool = False

    def error(self, place: KeyPath, cause: str) -> FileError:
        return self.document.error((*self.place, *place), cause)

    @property
    def providers(self) -> list[Any]:
        """The providers of the promptfoo config that the golden came from."""
        data = self.document.data
        return promptfoo.providers_of(data) if promptfoo.is_config(data) else []

    def folder_of(self, key: str) -> Path:
        """Return the folder of the file that gives the key, which may be that of a folder's defaults."""
        return origin_of(self.document, (*self.place, key)).document.path.parent

    def path_of(self, written: str) -> Path:
        """Resolve a path in the golden, which is relative to the golden's file."""
        return resolve_path(written, self.document.path.parent)


def load_goldens(paths: Sequence[Path]) -> list[LoadedGolden]:
    """Load every golden in the files and folders. One error reports the first mistake of each file."""
    goldens: dict[str, LoadedGolden] = {}
    errors, defaults = [], FolderDefaults(paths)
    for file in golden_files(paths):
        try:
            for found in _load_file(file, defaults.of(file)):
                if (first := goldens.setdefault(found.golden.name.casefold(), found)) is not found:
                    taken = f'"{found.golden.name}" is already the name of a golden in {first.document.path}.'
                    raise found.error(("name",), f"{taken} Rename one.")
        except FileError as error:
            errors.append(str(error))
    if errors:
        raise LinesimError("\n".join(dict.fromkeys(errors)))
    if not goldens:
        raise no_goldens_error(", ".join(map(str, paths)))
    return list(goldens.values())


def ignored_key_warnings(goldens: Sequence[LoadedGolden]) -> list[str]:
    """Return a warning for each set of unused keys, with the first file that has it."""
    by_file: dict[Path, set[str]] = defaultdict(set)
    for found in goldens:
        by_file[found.document.path].update(found.ignored_keys)
    by_keys = defaultdict(list)
    for path, keys in by_file.items():
        by_keys[", ".join(f'"{key}"' for key in sorted(keys))].append(path)
    return [
        f"{first}{f' and {len(others)} more' if others else ''}: linesim ignores {names}, and uses its own settings"
        for names, (first, *others) in by_keys.items()
        if names
    ]


def defaults_warnings(goldens: Sequence[LoadedGolden]) -> list[str]:
    """Return a warning for each golden that its writer may have meant to be a folder's defaults."""
    return [
        f"{found.document.path} has steps, so it is a golden, and gives no defaults to the others"
        for found in goldens
        if is_named_defaults(found.document.path) and found.golden.name == found.document.path.stem
    ]


def unfilled_tag_warnings(goldens: Sequence[LoadedGolden]) -> list[str]:
    """Return a warning for the first golden whose braces stay text, although they may be meant as a tag."""
    for found in (each for each in goldens if not each.is_converted and template_of(each.golden) is None):
        if warning := describe_unfilled_tag(found.golden, found.document, found.place):
            return [warning]
    for found in (each for each in goldens if not each.is_converted):
        if warning := describe_unfilled_variable(found.golden, found.document, found.place):
            return [warning]
    return []


def select_goldens(
    goldens: list[LoadedGolden],
    grep: str | None,
    tags: Sequence[str],
    most: int | None,
    exclude_tags: Sequence[str] = (),
) -> list[LoadedGolden]:
    """Refuse a pattern or a tag that matches no golden, since what it was meant to choose would go unchecked."""
    check_tags(goldens, [*tags, *exclude_tags])
    try:
        named = [found for found in goldens if search(grep or "", found.golden.name, ignore_case=True)]
    except ValueError as error:
        raise LinesimError(f"--grep {error}") from None
    if not named:
        hint = suggest_name(grep or "", [found.golden.name for found in goldens])
        raise LinesimError(f'None of the {len(goldens)} goldens matches --grep "{grep}". {hint}')
    if not any(fits_tags(found.golden, tags) for found in named):
        raise LinesimError(f"None of the {len(goldens)} goldens matches both --grep and --tag.")
    if not (chosen := [found for found in named if fits_tags(found.golden, tags, exclude_tags)]):
        raise LinesimError("--exclude-tag leaves out every golden that was chosen. Exclude fewer tags.")
    return chosen[:most]


def fits_tags(golden: Golden, tags: Sequence[str], exclude_tags: Sequence[str] = ()) -> bool:
    """Return whether the golden has one of `tags`, if there are any, and none of `exclude_tags`."""
    own = set(map(str.casefold, golden.tags))
    is_wanted = not tags or not own.isdisjoint(map(str.casefold, tags))
    return is_wanted and own.isdisjoint(map(str.casefold, exclude_tags))


def check_tags(goldens: Sequence[LoadedGolden], tags: Sequence[str]) -> None:
    """Raise `LinesimError`, with the nearest tag, for the first of `tags` that no golden has."""
    known = {tag.casefold(): tag for found in goldens for tag in found.golden.tags}
    for tag in tags:
        if tag.casefold() not in known:
            hint = "Give each tag by itself." if "," in tag else suggest_name(tag, known.values())
            raise LinesimError(f'None of the {len(goldens)} goldens has the tag "{tag}". {hint}')


def _load_file(path: Path, defaults: Sequence[Document]) -> list[LoadedGolden]:
    if (scenarios := load_scenario_file(path)) is not None:
        entries = [(scenarios, entry) for entry in pipecat.entries_of(scenarios)]
    else:
        entries = [(document, entry) for document in load_documents(path) for entry in _entries(document)]
    if not entries:
        raise FileError(path, None, 'holds no golden. Write one, with its steps under "input", or remove it.')
    found = []
    for number, (document, (place, data, ignored_keys)) in enumerate(entries, 1):
        if number == 1 and _holds_only_steps(document):
            raise document.error(
                place, f'a golden is a set of keys, with its steps under "input". {_UNUSED_STEPS}'
            )
        if not isinstance(data, dict):
            raise document.error(place, 'a golden is a set of keys, with its steps under "input".')
        if not {"name", "id"} & set(map(normalise_key, data)):
            data = {"name": path.stem if len(entries) == 1 else f"{path.stem}-{number}", **data}
        data = _plain_golden(pinecall.converted(without_blanks(data)), document, place, path.parent)
        own, origins = Origin(document, place), dict[KeyPath, Origin]()
        data = with_folder_defaults(with_shared_steps(data, own, origins), own, defaults, origins)
        data = with_rule_steps(data, own, origins)
        document = ComposedDocument.of(document, origins)
        is_converted = scenarios is not None or promptfoo.is_config(own.document.data)
        if is_converted:
            refuse_test_data(defaults, path)
        # Another tool's templates have been filled in by its own rules, and are not filled in twice.
        goldens = (
            [document.read(Golden, data, place)]
            if is_converted
            else read_scenarios(Golden, data, document, place)
        )
        for golden in goldens:
            _refuse_unknown_steps(golden, document, place)
        found += [LoadedGolden(golden, document, place, ignored_keys, is_converted) for golden in goldens]
    return found


def _refuse_unknown_steps(golden: Golden, document: Document, place: KeyPath) -> None:
    """Refuse a rule that names a step which the golden lacks, since it could never apply."""
    for key, rules in (("never", golden.expect.never), ("must", golden.expect.must)):
        for index, rule in enumerate(rules):
            for name, anchor in (("before", rule.before), ("after", rule.after)):
                if anchor is not None and (anchor.step or 0) > len(golden.input):
                    cause = f'"{golden.name}" has no step {anchor.step} under "input". Steps count from 1.'
                    raise document.error((*place, "expect", key, index, name, "step"), cause)


def _holds_only_steps(document: Document) -> bool:
    if not is_list_of_steps(document.data):
        return False
    first = document.data[0]
    return not isinstance(first, dict) or not {*get_args(Action), "include"}.isdisjoint(
        map(normalise_key, first)
    )


def _entries(document: Document) -> Iterator[Entry]:
    if promptfoo.is_config(document.data):
        yield from promptfoo.entries_of(document)
    elif isinstance(document.data, list):
        yield from (Entry((index,), data) for index, data in enumerate(document.data))
    else:
        yield Entry((), document.data)


def _plain_golden(data: dict[str, Any], document: Document, place: KeyPath, folder: Path) -> dict[str, Any]:
    """Turn a fixture, a history without steps, and file:// values into the keys of a plain golden."""
    keys = {normalise_key(key): key for key in data}
    if "assert" in keys:
        assertions = [_with_file_content(each, folder) for each in as_list(data[keys["assert"]])]
        data = {**data, keys["assert"]: assertions}
    if "history" in keys:
        history = referenced_data(data[keys["history"]], folder, "history")
        history = history.get("messages", history) if isinstance(history, dict) else history
        data = {**data, keys["history"]: history}
        if "input" not in keys and isinstance(history, list) and history:
            last_place = (*place, "history", len(history) - 1)
            data |= _last_message_as_step(history, keys["history"], document, last_place)
    elif "transcript" in keys and "input" not in keys:
        data = _from_fixture(data, keys, document, place)
    return data


def _with_file_content(assertion: Any, folder: Path) -> Any:
    """Replace a file:// value with the file's content, except in a Python assertion, which runs the file."""
    if (
        not isinstance(assertion, dict)
        or "unsupported" in assertion
        or not is_reference(assertion.get("value"))
    ):
        return assertion
    value: str = assertion["value"]
    if str(assertion.get("type")).endswith("python"):
        if not resolve_path(value.partition(".py:")[0].removesuffix(".py") + ".py", folder).is_file():
            raise FileError(
                resolve_path(value, folder), None, "there is no such file for the Python assertion."
            )
        return assertion
    return assertion | {"value": referenced_content(value, folder, "value")}


def _last_message_as_step(history: list[Any], key: str, document: Document, place: KeyPath) -> dict[str, Any]:
    last = document.read(HistoryMessage, history[-1], place)
    if last.role != "user":
        raise document.error(place, 'a history with no "input" ends with the caller, so that a reply is due.')
    return {key: history[:-1], "input": [{"say": escape_marks(last.content)}]}


def _from_fixture(
    data: dict[str, Any], keys: dict[str | int, str], document: Document, place: KeyPath
) -> dict[str, Any]:
    """Convert a fixture, which has what a real caller said and the outcome that should have come of it."""
    rest = {key: value for key, value in data.items() if normalise_key(key) not in ("transcript", "expect")}
    outcome, transcript = data.get(keys.get("expect", "")), data[keys["transcript"]]
    if not isinstance(outcome, dict):
        raise document.error(
            (*place, "expect"), 'a fixture needs "expect": the outcome, as a set of keys and values.'
        )
    for key in outcome:
        if normalise_key(key) in Expect.own_keys():
            problem = f'"{key}" is a judge, but all of a fixture\'s "expect" is its outcome.'
            fix = 'To use judges, write "input" for "transcript".'
            raise document.error((*place, "expect", key), f"{problem} {fix}")
    from linesim.scenarios.fixtures import caller_lines  # Its patterns are slow to compile.

    try:
        steps = [{"say": said} for said in caller_lines(transcript, document.path)]
    except ValueError as error:
        raise document.error((*place, "transcript"), str(error)) from None
    return {**rest, "input": steps, "expect": {"outcome": outcome}, "replies": False}
