"""Reads the tests of a promptfoo config: inline, in scenarios, and in YAML, JSON, JSON Lines and CSV files."""

import glob
import itertools
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from linesim.errors import suggest_name
from linesim.scenarios.documents import load_documents, referenced_data
from linesim.scenarios.promptfoo_csv import read_csv_tests
from linesim.userfiles.loaders import REFERENCE_PREFIX, is_reference, resolve_path
from linesim.userfiles.text import FileError, read_text
from linesim.userfiles.validation import Document, KeyPath, as_list

MAX_TESTS = 10_000
TEST_KEYS = {
    *("description", "vars", "assert", "threshold", "metadata", "options"),
    *("provider", "providerOutput", "assertScoringFunction"),
}
_TITLE_KEYS = {"description", "name"}  # promptfoo ignores "name", which people write for "description".
_MAX_MATCHING_FILES = 1000
_MAX_JSON_DEPTH = 32
_NO_SCRIPTS = "tests in a file must be YAML, JSON, JSON Lines or CSV. linesim runs no script that makes them."

_Source = tuple[Document, KeyPath]


@dataclass(frozen=True)
class PromptfooTest:
    """One test, and where it is written."""

    variables: dict[str, Any]
    assertions: list[Any]
    options: dict[str, Any]
    settings: dict[str, Any]
    """These are the test's other keys."""
    place: KeyPath
    """This is the place in the config that has the test, or names its file."""
    source: _Source
    """This is the file that has the test, and the test's place in it."""

    def error(self, cause: str) -> FileError:
        return self.source[0].error(self.source[1], cause)

    def with_defaults(self, default: "PromptfooTest") -> "PromptfooTest":
        inherited = [] if self.options.get("disableDefaultAsserts") else default.assertions
        settings = {key: value for key, value in default.settings.items() if key not in _TITLE_KEYS}
        return replace(
            self,
            variables=default.variables | self.variables,
            assertions=inherited + self.assertions,
            options=default.options | self.options,
            settings=settings | self.settings,
        )


def read_tests(config: Document, variable_names: Sequence[str]) -> Iterator[PromptfooTest]:
    """Yield each test with its defaults. `variable_names` help to find the header of a CSV file."""
    data, folder = config.data, config.path.parent
    place: KeyPath = ("defaultTest",)
    default = _read_test(referenced_data(data.get("defaultTest") or {}, folder, "tests"), config, place)
    own = data.get("tests") or ([] if data.get("scenarios") else [{}])
    for test in _tests_in(own, config, ("tests",), variable_names):
        yield test.with_defaults(default)
    for index, entry in enumerate(as_list(data.get("scenarios") or [])):
        files = matching_files(entry, folder) if is_reference(entry) else [entry]
        for scenario in (each for file in files for each in as_list(referenced_data(file, folder, "tests"))):
            for test in _tests_of_scenario(scenario, config, ("scenarios", index), variable_names):
                yield test.with_defaults(default)


def matching_files(reference: str, folder: Path) -> list[str]:
    """Return a reference to each file that a pattern with `*` matches, or else the one reference."""
    if "*" not in reference:
        return [reference]
    names = sorted(itertools.islice(_matching_names(reference, folder), _MAX_MATCHING_FILES + 1))
    files = [REFERENCE_PREFIX + name for name in names if (folder / name).is_file()]
    if not files or len(names) > _MAX_MATCHING_FILES:
        cause = f"a pattern must match from 1 to {_MAX_MATCHING_FILES:,} files. Correct it."
        raise FileError(resolve_path(reference, folder), None, cause)
    return files


def refuse_unknown_keys(data: dict[str, Any], known: set[str], document: Document, place: KeyPath) -> None:
    if (key := next((key for key in data if key not in known), None)) is not None:
        raise document.error(
            (*place, key), f'promptfoo\'s "{key}" is not supported here. {suggest_name(key, known)}'
        )


def _matching_names(reference: str, folder: Path) -> Iterator[str]:
    return glob.iglob(str(resolve_path(reference, Path())), root_dir=folder, recursive=True)  # noqa: PTH207


def _tests_of_scenario(
    scenario: Any, config: Document, place: KeyPath, variable_names: Sequence[str]
) -> Iterator[PromptfooTest]:
    """Yield each of the scenario's tests once for each entry of its `config`."""
    if not isinstance(scenario, dict) or not scenario.get("config"):
        raise config.error(place, 'a scenario is a set of keys, with "config" and "tests".')
    refuse_unknown_keys(scenario, {"description", "config", "tests"}, config, place)
    tests = list(_tests_in(scenario.get("tests") or [{}], config, (*place, "tests"), variable_names))
    for shared in _tests_in(scenario["config"], config, (*place, "config"), variable_names):
        yield from (test.with_defaults(shared) for test in tests)


def _tests_in(
    tests: Any, config: Document, place: KeyPath, variable_names: Sequence[str]
) -> Iterator[PromptfooTest]:
    count = itertools.count(1)
    for index, entry in enumerate(as_list(tests)):
        inner = (*place, index)
        if isinstance(entry, dict) and "path" in entry:
            raise config.error(inner, _NO_SCRIPTS)
        if not isinstance(entry, str):
            yield _read_test(entry, config, inner)
            continue
        if "://" in entry.removeprefix(REFERENCE_PREFIX):
            raise config.error(
                inner, "linesim does not download tests. Save them as a CSV, YAML or JSON file."
            )
        for reference in matching_files(entry, config.path.parent):
            for test, source in _file_of_tests(reference, config, inner, variable_names):
                if next(count) > MAX_TESTS:
                    raise config.error(inner, f"the config makes over {MAX_TESTS:,} tests. Split it.")
                yield _read_test(test, config, inner, source)


def _file_of_tests(
    reference: str, config: Document, place: KeyPath, variable_names: Sequence[str]
) -> list[tuple[Any, _Source]]:
    """Return the data of each test in a file, with its document and its place in that."""
    path = resolve_path(reference, config.path.parent)
    suffix = path.suffix.lower()
    if suffix in (".json", ".yaml", ".yml"):
        found: list[tuple[Any, _Source]] = [
            (test, (document, (index,)))
            for document in load_documents(path, "tests")
            for index, test in enumerate(as_list(document.data))
        ]
    elif suffix in (".csv", ".tsv", ".jsonl"):
        rows = _read_json_lines(path) if suffix == ".jsonl" else read_csv_tests(path, variable_names)
        found = [(test, (Document(path, None, {(0,): line}), (0,))) for line, test in rows]
    else:
        raise config.error(place, _NO_SCRIPTS)
    if not found:
        raise FileError(path, None, "holds no test. Write one, or take the file out of the config.")
    return found


def _read_json_lines(path: Path) -> Iterator[tuple[int, Any]]:
    for number, line in enumerate(read_text(path).split("\n"), 1):
        if not line.strip():
            continue
        try:
            test = json.loads(line)
        except (ValueError, RecursionError):
            raise FileError(
                path, number, "this is not a JSON object. Write a whole one on each line."
            ) from None
        level = [test]
        for _ in range(_MAX_JSON_DEPTH):
            containers = (each for each in level if isinstance(each, dict | list))
            level = [
                inner for each in containers for inner in (each.values() if isinstance(each, dict) else each)
            ]
        if level:
            raise FileError(path, number, f"this is nested more than {_MAX_JSON_DEPTH} deep. Flatten it.")
        yield number, test


def _read_test(test: Any, config: Document, place: KeyPath, source: _Source | None = None) -> PromptfooTest:
    document, inner = source or (config, place)
    if not isinstance(test, dict):
        raise document.error(inner, "a test is a set of keys.")
    refuse_unknown_keys(test, TEST_KEYS | _TITLE_KEYS, document, inner)
    variables, options = (
        _read_variables(test.get("vars") or {}, document.path.parent, config.path.parent),
        test.get("options") or {},
    )
    if not (isinstance(variables, dict) and isinstance(options, dict)):
        raise document.error(inner, 'a test\'s "vars" are a set of keys, and so are its "options".')
    if "storeOutputAs" in options:
        cause = (
            '"storeOutputAs" is not supported, since each test is a call of its own. Use a golden with steps.'
        )
        raise document.error((*inner, "options"), cause)
    settings = {key: value for key, value in test.items() if key not in ("vars", "assert", "options")}
    return PromptfooTest(
        variables, as_list(test.get("assert") or []), options, settings, place, (document, inner)
    )


def _read_variables(variables: Any, test_folder: Path, config_folder: Path) -> Any:
    """The vars may stand in files, with or without file://. Each is looked for beside the test, then the config."""
    names = as_list(variables)
    if not all(isinstance(name, str) and re.search(r"(?i)\.(json|ya?ml)$", name) for name in names):
        return variables
    merged: dict[str, Any] = {}
    for name in names:
        pattern = REFERENCE_PREFIX + name.removeprefix(REFERENCE_PREFIX)
        folder = test_folder if next(_matching_names(pattern, test_folder), None) else config_folder
        for reference in matching_files(pattern, folder):
            if not isinstance(data := referenced_data(reference, folder, "vars"), dict):
                return data
            merged |= data
    return merged
