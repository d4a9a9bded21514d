"""Replaces each `include` step of a golden with the steps of the file that it names."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from linesim.scenarios.composition import ComposedDocument, Origin, origin_of, rebased_path
from linesim.scenarios.documents import load_documents
from linesim.scenarios.includes import IncludeLimits
from linesim.scenarios.step import MAX_STEPS
from linesim.userfiles.validation import Document, KeyPath, as_list, normalise_key

INCLUDE_KEY = "include"


def included_path(step: Any) -> Any:
    """Return the value of a step's `include`, or None if it is an ordinary step."""
    keys = [key for key in step if normalise_key(key) == INCLUDE_KEY] if isinstance(step, dict) else []
    return (step[keys[0]] or "") if keys else None


def with_shared_steps(data: dict[str, Any], golden: Origin, origins: dict[KeyPath, Origin]) -> dict[str, Any]:
    """Return the golden with its included steps, and add to `origins` where each step is written."""
    key = _key_of(data, "input")
    if key is None or all(included_path(step) is None for step in as_list(data[key])):
        return data
    expander = _Expander(golden.document.path)
    return {**data, key: expander.expand(data[key], golden.inner(key), (*golden.place, key), origins)}


def with_rule_steps(data: dict[str, Any], golden: Origin, origins: dict[KeyPath, Origin]) -> dict[str, Any]:
    """Return the golden with the included steps of its `when` rules, which may be those of a folder's defaults."""
    if (key := _key_of(data, "when")) is None or not isinstance(data[key], dict | list):
        return data
    document, expander = ComposedDocument.of(golden.document, origins), _Expander(golden.document.path)
    rules = list(as_list(data[key]))
    for index, rule in enumerate(rules):
        if not isinstance(rule, dict):
            continue
        place = (*golden.place, key, index)
        where, steps = origin_of(document, place), _key_of(rule, "steps")
        if steps is not None and rule[steps]:
            rules[index] = rule | {
                steps: expander.expand(rule[steps], where.inner(steps), (*place, steps), origins)
            }
        elif steps is None and (include := _key_of(rule, INCLUDE_KEY)) is not None:
            included = expander.expand({include: rule[include]}, where, (*place, "steps"), origins)
            rules[index] = {name: rule[name] for name in rule if name != include} | {"steps": included}
        else:
            rules[index] = expander.with_own_recording(rule, where.document.path)
    return {**data, key: rules}


def _key_of(data: dict[str, Any], name: str) -> str | None:
    return next((key for key in data if normalise_key(key) == name), None)


class _Expander:
    def __init__(self, golden_file: Path) -> None:
        self._golden_file, self._limits = golden_file, IncludeLimits(golden_file)

    def expand(
        self, written: Any, where: Origin, place: KeyPath, origins: dict[KeyPath, Origin]
    ) -> list[Any]:
        """Return a list of steps without includes, and add to `origins` where each one under `place` is written."""
        steps: list[Any] = []
        for step, origin in self._steps(written, where, (where.document.path,)):
            if len(steps) == MAX_STEPS:
                raise where.error(f"with its includes, this has over {MAX_STEPS} steps. Split the golden.")
            origins[(*place, len(steps))] = origin
            steps.append(step)
        return steps

    def _steps(self, written: Any, where: Origin, files: tuple[Path, ...]) -> Iterator[tuple[Any, Origin]]:
        """`files` are the golden's file and those that have been included on the way to these steps."""
        for index, step in enumerate(as_list(written)):
            origin = where.inner(index)
            if included_path(step) is not None:
                document = self._read(step, origin, files)
                yield from self._steps(document.data, Origin(document, ()), (*files, document.path))
            else:
                yield self.with_own_recording(step, files[-1]), origin

    def _read(self, step: dict[str, Any], origin: Origin, files: tuple[Path, ...]) -> Document:
        written = included_path(step)
        if not isinstance(written, str) or not written.strip():
            raise origin.error('"include" takes the path of one file, as in "include: shared/identify.yaml".')
        if len(step) > 1:
            other = next((key for key in step if normalise_key(key) != INCLUDE_KEY), INCLUDE_KEY)
            raise origin.inner(other).error(
                f'"{other}" cannot go with "include". Put it on a step in {written}.'
            )
        try:
            path = self._limits.admit(written.strip(), files[-1], len(files))
        except ValueError as error:
            raise origin.error(f"include {written[:200]}: {error}") from None
        if path.resolve() in [file.resolve() for file in files]:
            cycle = ", which includes ".join(file.name for file in (*files, path))
            raise origin.error(f"the includes go in a circle: {cycle}. Take one out.")
        documents = load_documents(path, "input")
        if len(documents) != 1 or not is_list_of_steps(documents[0].data):
            raise origin.error(
                f'include {written[:200]}: the file must hold one list of steps and nothing else, as under "input".'
            )
        return documents[0]

    def with_own_recording(self, step: Any, file: Path) -> Any:
        """Return a step that `file` has, with its recording as a path from the golden's file."""
        if not isinstance(step, dict) or file == self._golden_file:
            return step
        return {
            key: rebased_path(value, file, self._golden_file)
            if normalise_key(key) == "play" and isinstance(value, str) and value.strip()
            else value
            for key, value in step.items()
        }


def is_list_of_steps(data: Any) -> bool:
    """Return whether the data is a list that has items, none of which is a golden."""
    if not (isinstance(data, list) and data):
        return False
    keys = {normalise_key(key) for item in data if isinstance(item, dict) for key in item}
    return keys.isdisjoint({"input", "history", "name", "id", "pickup", "when"})
