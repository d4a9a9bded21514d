"""Reads a promptfoo config as goldens, one for each prompt and test.

Its templates are filled in by a child process with limits on its time and memory. A template is a program, and
only a process can be stopped in the middle of any operation.
"""

import contextlib
import itertools
import json
import math
import os
import re
import signal
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from linesim.errors import LinesimError
from linesim.scenarios.documents import referenced_content, referenced_data
from linesim.userfiles.loaders import REFERENCE_PREFIX, is_reference, resolve_path, resolve_text
from linesim.userfiles.text import FileError
from linesim.userfiles.validation import Document, KeyPath, as_list

_MAX_CHARACTERS = 2_000_000
_MAX_TOTAL_CHARACTERS = 200_000_000
_MAX_VARIABLE_DEPTH = 20
_WORKER = Path(__file__).with_name("template_worker.py")
_TAG = re.compile(r"\{[{%#]")
_EXPRESSION = re.compile(r"\{\{-?\s*(\w+)\b[^{}]*\}\}")
_STATEMENT = re.compile(r"\{%[^{}%]*%\}")

_IGNORED_KEYS = {"description", "outputPath", "sharing", "metadata", "tags"}
_CONFIG_KEYS = {"prompts", "providers", "defaultTest", "tests", *_IGNORED_KEYS}
_TEST_KEYS = {"description", "vars", "assert", "threshold", "metadata"}
_DATA_SUFFIXES = (".json", ".yaml", ".yml")
_MAX_TESTS = 10_000
_UNSUPPORTED_FILE = re.compile(r"(?i)\.(py|[cm]?[jt]s|rb|go|sh|jsonl|csv)(:[\w.]+)?$")
_FILE_NAME = re.compile(
    r"(?i)[^\s{}]+\.(txt|md|j2|jinja2?|njk|prompt|jsonl?|ya?ml|csv|py|[cm]?[jt]s)(:[\w.]+)?"
)


def is_config(data: Any) -> bool:
    return isinstance(data, dict) and "input" not in data and bool({"prompts", "tests"} & set(data))


def goldens_of(document: Document) -> Iterator[tuple[KeyPath, dict[str, Any]]]:
    with contextlib.closing(_TemplateRenderer()) as renderer:
        yield from _goldens(document, renderer)


def prompt_reference(prompt: Any, folder: Path) -> Any:
    """Put file:// before a bare file name, which promptfoo takes as a prompt's file."""
    if not isinstance(prompt, str) or is_reference(prompt) or "://" in prompt:
        return prompt
    is_file = "." in prompt and not prompt.startswith("~") and os.path.isfile(resolve_path(prompt, folder))  # noqa: PTH113
    return REFERENCE_PREFIX + prompt if is_file or _FILE_NAME.fullmatch(prompt) else prompt


def _goldens(document: Document, renderer: "_TemplateRenderer") -> Iterator[tuple[KeyPath, dict[str, Any]]]:
    config, folder = document.data, document.path.parent
    _refuse_unknown_keys(config, _CONFIG_KEYS, document, ())
    prompts = [
        prompt for each in as_list(config.get("prompts", [])) for prompt in _read_prompts(each, document)
    ]
    if not prompts:
        raise document.error(("prompts",), 'a promptfoo config needs "prompts".')
    default = _read_test(
        referenced_data(config.get("defaultTest", {}), folder, "tests"), document, ("defaultTest",)
    )
    names: dict[str, int] = {}
    count = itertools.count(1)
    for place, test in _read_tests(config.get("tests") or [{}], document):
        variables = {**default["vars"], **test["vars"]}
        for chosen, (number, prompt) in itertools.product(
            _variable_combinations(variables, document, place), enumerate(prompts, 1)
        ):
            title = test.get("description") or document.path.stem
            name = (f"{title}, prompt {number}" if len(prompts) > 1 else str(title))[:180]
            names[name] = names.get(name, 0) + 1
            if next(count) > _MAX_TESTS:
                raise document.error(place, f"the config makes over {_MAX_TESTS:,} tests. Split it.")
            try:
                merged = default | test | {"assert": default["assert"] + test["assert"]}
                golden = _as_golden(prompt, renderer.resolve(chosen), merged, renderer)
            except LinesimError as error:
                raise document.error(place, str(error)) from None
            yield place, {"name": f"{name} {names[name]}" if names[name] > 1 else name, **golden}


def _refuse_unknown_keys(data: dict[str, Any], known: set[str], document: Document, place: KeyPath) -> None:
    if (key := next((key for key in data if key not in known), None)) is not None:
        raise document.error((*place, key), f'promptfoo\'s "{key}" is not supported. Take it out.')


def _read_prompts(prompt: Any, document: Document) -> list[Any]:
    """Return the prompts of one entry. Each is a template, or a list of messages that are templates."""
    folder = document.path.parent
    if isinstance(prompt, dict):
        _refuse_unknown_keys(prompt, {"id", "raw", "label"}, document, ("prompts",))
        prompt = prompt.get("raw") or prompt_reference(prompt.get("id"), folder)
    else:
        prompt = prompt_reference(prompt, folder)
    if not isinstance(prompt, str) or (is_reference(prompt) and _UNSUPPORTED_FILE.search(prompt)):
        raise document.error(("prompts",), "a prompt is text, or file:// and a file of text or of messages.")
    if is_reference(prompt) and prompt.lower().endswith(_DATA_SUFFIXES[1:]):
        return [referenced_data(prompt, folder, "prompts")]
    content = resolve_text(prompt, folder)
    if not is_reference(prompt):
        return [content]
    parts = [content] if prompt.lower().endswith((".md", ".j2")) else re.split(r"(?m)^ *--- *$", content)
    return [part.strip() for part in parts if part.strip()] or [""]


def _read_tests(tests: Any, document: Document) -> Iterator[tuple[KeyPath, dict[str, Any]]]:
    for index, entry in enumerate(as_list(tests)):
        if is_reference(entry) and not entry.lower().endswith(_DATA_SUFFIXES):
            raise document.error(("tests", index), "tests in a file must be YAML or JSON.")
        for test in as_list(referenced_data(entry, document.path.parent, "tests")):
            yield ("tests", index), _read_test(test, document, ("tests", index))


def _read_test(test: Any, document: Document, place: KeyPath) -> dict[str, Any]:
    folder = document.path.parent
    variables = referenced_data(test.get("vars") or {}, folder, "vars") if isinstance(test, dict) else None
    if not isinstance(variables, dict):
        raise document.error(place, 'a test is a set of keys, and so are its "vars".')
    _refuse_unknown_keys(test, _TEST_KEYS, document, place)
    return {**test, "vars": variables, "assert": as_list(test.get("assert") or [])}


def _variable_combinations(
    variables: dict[str, Any], document: Document, place: KeyPath
) -> Iterator[dict[str, Any]]:
    """As in promptfoo, a list of strings makes a test of each."""
    lists = []
    for value in variables.values():
        is_choice = isinstance(value, list) and value and all(isinstance(item, str) for item in value)
        lists.append(value if is_choice else [value])
    if math.prod(map(len, lists)) > _MAX_TESTS:
        raise document.error(place, f"the lists in these vars make over {_MAX_TESTS:,} tests. Shorten them.")
    for values in itertools.product(*lists):
        yield {
            name: _load_variable(value, document.path.parent)
            for name, value in zip(variables, values, strict=True)
        }


def _load_variable(value: Any, folder: Path) -> Any:
    if not is_reference(value):
        return value
    if resolve_path(value, folder).suffix.lower() in (".py", ".js"):
        raise FileError(
            resolve_path(value, folder), None, "a var that is computed by a script is not supported."
        )
    return referenced_content(value, folder, "vars")


def _as_golden(
    prompt: Any, variables: dict[str, Any], test: dict[str, Any], renderer: "_TemplateRenderer"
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


def _filled_prompt(prompt: Any, variables: dict[str, Any], renderer: "_TemplateRenderer") -> Any:
    """Return text, or for a chat its list of messages."""
    if not (isinstance(prompt, str) and prompt.lstrip().startswith("[") and '"role"' in prompt):
        return renderer.render(prompt, variables)
    with contextlib.suppress(ValueError):  # The template may be JSON only once its loops have run.
        return renderer.render(json.loads(prompt), variables)
    try:
        return json.loads(renderer.render(prompt, variables))
    except ValueError as error:
        raise LinesimError(
            f"the prompt is not JSON once it is filled in ({error}). Use | dump on its vars."
        ) from None


class _TemplateRenderer:
    """Renders the templates of one config. The process starts with the first template that needs it."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[str] | None = None
        self._characters = 0

    def close(self) -> None:
        if self._process is not None:
            with contextlib.suppress(BrokenPipeError), self._process:
                self._process.kill()

    def render(self, template: Any, variables: dict[str, Any]) -> Any:
        """Fill in every text in `template`, which may be a list or a mapping."""
        if isinstance(template, list):
            return [self.render(item, variables) for item in template]
        if isinstance(template, dict):
            return {key: self.render(value, variables) for key, value in template.items()}
        if not isinstance(template, str) or not _TAG.search(template):
            return template
        text = self._ask(template, variables)
        self._characters += len(text)
        if self._characters > _MAX_TOTAL_CHARACTERS:
            raise LinesimError(
                f"the templates make over {_MAX_TOTAL_CHARACTERS:,} characters. Split the config."
            )
        return text

    def resolve(self, variables: dict[str, Any]) -> dict[str, Any]:
        """Fill in the vars that name other vars. Braces around any other name stay text, as in promptfoo."""
        resolved: dict[str, Any] = {}

        def value_of(name: str, chain: tuple[str, ...]) -> Any:
            if name in chain or len(chain) > _MAX_VARIABLE_DEPTH:
                names = " -> ".join((*chain, name))
                raise LinesimError(f"the vars name each other in a circle, or too deeply ({names}).")
            if name not in resolved:
                value = variables[name]
                template = _as_template(value, variables) if isinstance(value, str) else None
                if template is not None:
                    used = {
                        other: value_of(other, (*chain, name))
                        for other in _variables_named_in(value, variables)
                    }
                    value = self.render(template, used)
                resolved[name] = value
            return resolved[name]

        return {name: value_of(name, ()) for name in variables}

    def _ask(self, template: str, variables: dict[str, Any]) -> str:
        process = self._process = self._process or subprocess.Popen(
            [sys.executable, "-P", _WORKER, str(_MAX_CHARACTERS)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            text=True,
        )
        assert process.stdin is not None and process.stdout is not None
        used = {name: value for name, value in variables.items() if name in template}
        with contextlib.suppress(BrokenPipeError):
            print(json.dumps([template, used]), file=process.stdin, flush=True)
        if not (line := process.stdout.readline()).endswith("\n"):
            if process.wait() == -signal.SIGPROF:
                raise LinesimError("the template takes too long to fill in. Use smaller loops and numbers.")
            raise LinesimError(f"the process that fills in templates ended with status {process.returncode}.")
        answer = json.loads(line)
        if "error" in answer:
            raise LinesimError(f"the template cannot be filled in: {answer['error']}.")
        return str(answer["text"])


def _variables_named_in(value: str, variables: dict[str, Any]) -> list[str]:
    """List the vars that the tags in a var's value mention."""
    tags = [found[0] for found in _EXPRESSION.finditer(value) if found[1] in variables]
    code = re.sub(r"\"[^\"]*\"|'[^']*'|[.|]\s*\w+", " ", " ".join(tags + _STATEMENT.findall(value)))
    return [name for name in dict.fromkeys(re.findall(r"\w+", code)) if name in variables]


def _as_template(value: str, variables: dict[str, Any]) -> str | None:
    """Return None for a value that names no var. In any other, escape the braces that name none."""
    if not _variables_named_in(value, variables):
        return None
    if _STATEMENT.search(value):
        return value

    def escaped(found: re.Match[str]) -> str:
        return found[0] if found[1] in variables else f"{{{{ {found[0]!r} }}}}"

    return re.sub(f"{_EXPRESSION.pattern}|{_TAG.pattern}", escaped, value)
