"""A promptfoo config, read as goldens: one for each prompt and test."""

import itertools
import json
import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from linesim.errors import LinesimError
from linesim.scenarios.templates import render
from linesim.userfiles.document import Document, Place
from linesim.userfiles.references import data_of, is_reference, path_of, text_of
from linesim.userfiles.text import FileError
from linesim.userfiles.values import listed

_CONFIG_KEYS = {
    "description",
    "prompts",
    "providers",
    "defaultTest",
    "tests",
    "outputPath",
    "sharing",
    "metadata",
    "tags",
}
_TEST_KEYS = {"description", "vars", "assert", "threshold", "metadata"}
_DATA = (".json", ".yaml", ".yml")
_MOST_TESTS = 10_000


def is_config(data: Any) -> bool:
    return isinstance(data, dict) and "input" not in data and bool({"prompts", "tests"} & set(data))


def goldens_of(document: Document) -> Iterator[tuple[Place, dict[str, Any]]]:
    config, folder = document.data, document.path.parent
    _refuse_others(config, _CONFIG_KEYS, document, ())
    prompts = [prompt for each in listed(config.get("prompts", [])) for prompt in _prompts(each, document)]
    if not prompts:
        raise document.error(("prompts",), 'a promptfoo config needs "prompts".')
    default = _test(data_of(config.get("defaultTest", {}), folder), document, ("defaultTest",))
    names: dict[str, int] = {}
    count = itertools.count(1)
    for place, test in _tests(config.get("tests") or [{}], document):
        variables = {**default["vars"], **test["vars"]}
        for chosen, (number, prompt) in itertools.product(
            _choices(variables, document, place), enumerate(prompts, 1)
        ):
            name = (
                f"{test.get('description') or document.path.stem}{f', prompt {number}' * (len(prompts) > 1)}"[
                    :180
                ]
            )
            names[name] = names.get(name, 0) + 1
            if next(count) > _MOST_TESTS:
                raise document.error(place, f"the config makes over {_MOST_TESTS:,} tests. Split it.")
            try:
                golden = _golden(
                    prompt, chosen, default | test | {"assert": default["assert"] + test["assert"]}
                )
            except LinesimError as error:
                raise document.error(place, str(error)) from None
            yield place, {"name": name + f" {names[name]}" * (names[name] > 1), **golden}


def _refuse_others(data: dict[str, Any], known: set[str], document: Document, place: Place) -> None:
    if (key := next((key for key in data if key not in known), None)) is not None:
        raise document.error((*place, key), f'promptfoo\'s "{key}" is not supported. Take it out.')


def _prompts(prompt: Any, document: Document) -> list[Any]:
    """Each is a template, or a list of messages that are."""
    if isinstance(prompt, dict):
        prompt = prompt.get("raw") or prompt.get("id")
    if not isinstance(prompt, str) or re.fullmatch(r"file://.*\.(py|js)(:\w+)?", prompt):
        raise document.error(("prompts",), "a prompt is text, or file:// and a file of text or of messages.")
    if is_reference(prompt) and prompt.lower().endswith(_DATA[1:]):
        return [data_of(prompt, document.path.parent)]
    content = text_of(prompt, document.path.parent)
    return [part.strip() for part in content.split("\n---\n")] if is_reference(prompt) else [content]


def _tests(tests: Any, document: Document) -> Iterator[tuple[Place, dict[str, Any]]]:
    for index, entry in enumerate(listed(tests)):
        if is_reference(entry) and not entry.lower().endswith(_DATA):
            raise document.error(("tests", index), "tests in a file must be YAML or JSON.")
        for test in listed(data_of(entry, document.path.parent)):
            yield ("tests", index), _test(test, document, ("tests", index))


def _test(test: Any, document: Document, place: Place) -> dict[str, Any]:
    variables = data_of(test.get("vars") or {}, document.path.parent) if isinstance(test, dict) else None
    if not isinstance(variables, dict):
        raise document.error(place, 'a test is a set of keys, and so are its "vars".')
    _refuse_others(test, _TEST_KEYS, document, place)
    return {**test, "vars": variables, "assert": listed(test.get("assert") or [])}


def _choices(variables: dict[str, Any], document: Document, place: Place) -> Iterator[dict[str, Any]]:
    """As in promptfoo, a list of strings makes a test of each."""
    lists = [
        value
        if isinstance(value, list) and value and all(isinstance(item, str) for item in value)
        else [value]
        for value in variables.values()
    ]
    if math.prod(map(len, lists)) > _MOST_TESTS:
        raise document.error(place, f"the lists in these vars make over {_MOST_TESTS:,} tests. Shorten them.")
    for values in itertools.product(*lists):
        yield {
            name: _loaded(value, document.path.parent) for name, value in zip(variables, values, strict=True)
        }


def _loaded(value: Any, folder: Path) -> Any:
    if not is_reference(value):
        return value
    if path_of(value, folder).suffix.lower() in (".py", ".js"):
        raise FileError(path_of(value, folder), None, "a var that is computed by a script is not supported.")
    return data_of(value, folder) if value.lower().endswith(_DATA) else text_of(value, folder).strip()


def _golden(prompt: Any, variables: dict[str, Any], test: dict[str, Any]) -> dict[str, Any]:
    assertions = [
        each | {"value": _rendered(each["value"], variables)}
        if isinstance(each, dict) and "value" in each
        else each
        for each in test["assert"]
    ]
    optional = {"assert": assertions, "threshold": test.get("threshold"), "vars": variables}
    return {
        "history": _messages(prompt, variables),
        **{key: value for key, value in optional.items() if value},
    }


def _messages(prompt: Any, variables: dict[str, Any]) -> Any:
    if isinstance(prompt, str) and prompt.lstrip().startswith("[") and '"role"' in prompt:
        try:
            return _rendered(json.loads(prompt), variables)
        except ValueError:  # the template is JSON only once its loops have run
            try:
                return json.loads(_rendered(prompt, variables))
            except ValueError as error:
                raise LinesimError(
                    f"the prompt is not JSON once it is filled in ({error}). Use | dump on its vars."
                ) from None
    return (
        [{"role": "user", "content": _rendered(prompt, variables)}]
        if isinstance(prompt, str)
        else _rendered(prompt, variables)
    )


def _rendered(template: Any, variables: dict[str, Any]) -> Any:
    if isinstance(template, list):
        return [_rendered(item, variables) for item in template]
    if isinstance(template, dict):
        return {key: _rendered(value, variables) for key, value in template.items()}
    return render(template, variables) if isinstance(template, str) and "{" in template else template
