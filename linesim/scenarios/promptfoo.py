"""A promptfoo config, read as goldens: one for each prompt and test."""

import contextlib
import itertools
import json
import math
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from linesim.errors import LinesimError
from linesim.scenarios.documents import referenced_data
from linesim.scenarios.templates import Renderer
from linesim.userfiles.document import Document, Place
from linesim.userfiles.references import PREFIX, is_reference, path_of, text_of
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
_UNSUPPORTED_FILE = re.compile(r"(?i)\.(py|[cm]?[jt]s|rb|go|sh|jsonl|csv)(:[\w.]+)?$")
_FILE_NAME = re.compile(
    r"(?i)[^\s{}]+\.(txt|md|j2|jinja2?|njk|prompt|jsonl?|ya?ml|csv|py|[cm]?[jt]s)(:[\w.]+)?"
)


def is_config(data: Any) -> bool:
    return isinstance(data, dict) and "input" not in data and bool({"prompts", "tests"} & set(data))


def goldens_of(document: Document) -> Iterator[tuple[Place, dict[str, Any]]]:
    with contextlib.closing(Renderer()) as renderer:
        yield from _goldens(document, renderer)


def prompt_reference(prompt: Any, folder: Path) -> Any:
    """promptfoo takes a bare file name as a prompt's file. This returns such a name with file:// before it."""
    if not isinstance(prompt, str) or is_reference(prompt) or "://" in prompt:
        return prompt
    is_file = "." in prompt and not prompt.startswith("~") and os.path.isfile(path_of(prompt, folder))  # noqa: PTH113
    return PREFIX + prompt if is_file or _FILE_NAME.fullmatch(prompt) else prompt


def _goldens(document: Document, renderer: Renderer) -> Iterator[tuple[Place, dict[str, Any]]]:
    config, folder = document.data, document.path.parent
    _refuse_others(config, _CONFIG_KEYS, document, ())
    prompts = [prompt for each in listed(config.get("prompts", [])) for prompt in _prompts(each, document)]
    if not prompts:
        raise document.error(("prompts",), 'a promptfoo config needs "prompts".')
    default = _test(
        referenced_data(config.get("defaultTest", {}), folder, "tests"), document, ("defaultTest",)
    )
    names: dict[str, int] = {}
    count = itertools.count(1)
    for place, test in _tests(config.get("tests") or [{}], document):
        variables = {**default["vars"], **test["vars"]}
        for chosen, (number, prompt) in itertools.product(
            _choices(variables, document, place), enumerate(prompts, 1)
        ):
            title = test.get("description") or document.path.stem
            name = (f"{title}, prompt {number}" if len(prompts) > 1 else str(title))[:180]
            names[name] = names.get(name, 0) + 1
            if next(count) > _MOST_TESTS:
                raise document.error(place, f"the config makes over {_MOST_TESTS:,} tests. Split it.")
            try:
                merged = default | test | {"assert": default["assert"] + test["assert"]}
                golden = _golden(prompt, renderer.resolve(chosen), merged, renderer)
            except LinesimError as error:
                raise document.error(place, str(error)) from None
            yield place, {"name": f"{name} {names[name]}" if names[name] > 1 else name, **golden}


def _refuse_others(data: dict[str, Any], known: set[str], document: Document, place: Place) -> None:
    if (key := next((key for key in data if key not in known), None)) is not None:
        raise document.error((*place, key), f'promptfoo\'s "{key}" is not supported. Take it out.')


def _prompts(prompt: Any, document: Document) -> list[Any]:
    """Each is a template, or a list of messages that are."""
    folder = document.path.parent
    if isinstance(prompt, dict):
        _refuse_others(prompt, {"id", "raw", "label"}, document, ("prompts",))
    is_raw = isinstance(prompt, dict) and prompt.get("raw")
    prompt = (
        prompt["raw"]
        if is_raw
        else prompt_reference(prompt.get("id") if isinstance(prompt, dict) else prompt, folder)
    )
    if not isinstance(prompt, str) or (is_reference(prompt) and _UNSUPPORTED_FILE.search(prompt)):
        raise document.error(("prompts",), "a prompt is text, or file:// and a file of text or of messages.")
    if is_reference(prompt) and prompt.lower().endswith(_DATA[1:]):
        return [referenced_data(prompt, folder, "prompts")]
    content = text_of(prompt, folder)
    if not is_reference(prompt):
        return [content]
    parts = [content] if prompt.lower().endswith((".md", ".j2")) else re.split(r"(?m)^ *--- *$", content)
    return [part.strip() for part in parts if part.strip()] or [""]


def _tests(tests: Any, document: Document) -> Iterator[tuple[Place, dict[str, Any]]]:
    for index, entry in enumerate(listed(tests)):
        if is_reference(entry) and not entry.lower().endswith(_DATA):
            raise document.error(("tests", index), "tests in a file must be YAML or JSON.")
        for test in listed(referenced_data(entry, document.path.parent, "tests")):
            yield ("tests", index), _test(test, document, ("tests", index))


def _test(test: Any, document: Document, place: Place) -> dict[str, Any]:
    variables = (
        referenced_data(test.get("vars") or {}, document.path.parent, "vars")
        if isinstance(test, dict)
        else None
    )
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
    return (
        referenced_data(value, folder, "vars")
        if value.lower().endswith(_DATA)
        else text_of(value, folder).strip()
    )


def _golden(
    prompt: Any, variables: dict[str, Any], test: dict[str, Any], renderer: Renderer
) -> dict[str, Any]:
    assertions = [
        each | {"value": renderer.render(each["value"], variables)}
        if isinstance(each, dict) and "value" in each
        else each
        for each in test["assert"]
    ]
    filled = _filled_prompt(prompt, variables, renderer)
    optional = {
        "assert": assertions,
        "threshold": test.get("threshold"),
        "vars": variables,
        "send_as_chat": isinstance(filled, list) and len(filled) == 1,
    }
    return {
        "history": [{"role": "user", "content": filled}] if isinstance(filled, str) else filled,
        **{key: value for key, value in optional.items() if value},
    }


def _filled_prompt(prompt: Any, variables: dict[str, Any], renderer: Renderer) -> Any:
    """Returns text, or for a chat its list of messages."""
    if not (isinstance(prompt, str) and prompt.lstrip().startswith("[") and '"role"' in prompt):
        return renderer.render(prompt, variables)
    with contextlib.suppress(ValueError):  # the template may be JSON only once its loops have run
        return renderer.render(json.loads(prompt), variables)
    try:
        return json.loads(renderer.render(prompt, variables))
    except ValueError as error:
        raise LinesimError(
            f"the prompt is not JSON once it is filled in ({error}). Use | dump on its vars."
        ) from None
