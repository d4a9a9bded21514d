"""Reads a promptfoo config as goldens, one for each prompt and test. It runs none of the config's code."""

import contextlib
import difflib
import itertools
import json
import math
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from linesim.errors import LinesimError
from linesim.scenarios.documents import referenced_content, referenced_data
from linesim.scenarios.entry import Entry
from linesim.scenarios.promptfoo_assertions import convert_assertions
from linesim.scenarios.promptfoo_tests import (
    MAX_TESTS,
    TEST_KEYS,
    PromptfooTest,
    matching_files,
    read_tests,
    refuse_unknown_keys,
)
from linesim.scenarios.templates import TemplateRenderer, names_in
from linesim.userfiles.loaders import REFERENCE_PREFIX, is_reference, resolve_path, resolve_text
from linesim.userfiles.text import FileError
from linesim.userfiles.validation import Document, as_list

_USED_KEYS = {
    "prompts",
    "providers",
    "targets",
    "defaultTest",
    "tests",
    "scenarios",
    "assertionTemplates",
    "extensions",
}
_DESCRIBING_KEYS = {"description", "outputPath", "sharing", "metadata", "tags", "$schema"}
_FLAGS_THAT_CHANGE_TESTS = (
    "prompts",
    "providers",
    "tests",
    "vars",
    "var",
    "assertions",
    "promptPrefix",
    "promptSuffix",
)
_USED_OPTIONS = {
    "prefix",
    "suffix",
    "disableVarExpansion",
    "disableDefaultAsserts",
    "transform",
    "postprocess",
    "rubricPrompt",
}
_IGNORED_OPTIONS = {"provider", "factuality", "runSerially", "disableConversationVar"}
_DEFAULT_PROMPT = "{{prompt}}"
_SCRIPT = re.compile(r"(?i)\.(py|[cm]?[jt]s)(:[\w.]+)?$")
_MEDIA = re.compile(r"(?i)\.(png|jpe?g|gif|webp|bmp|pdf|mp[34]|wav|ogg|m4a|webm)$")
_UNSUPPORTED_FILE = re.compile(r"(?i)\.(py|[cm]?[jt]s|rb|go|sh|jsonl|csv)(:[\w.]+)?$")
_FILE_NAME = re.compile(
    r"(?i)[^\s{}]+\.(txt|md|j2|jinja2?|njk|prompt|jsonl?|ya?ml|csv|py|[cm]?[jt]s)(:[\w.]+)?"
)


def is_config(data: Any) -> bool:
    return isinstance(data, dict) and "input" not in data and bool({"prompts", "tests"} & set(data))


def providers_of(config: dict[str, Any]) -> list[Any]:
    return list(as_list(config.get("providers") or config.get("targets") or []))


def entries_of(document: Document) -> Iterator[Entry]:
    with contextlib.closing(TemplateRenderer()) as renderer:
        yield from _entries(document, renderer)


def prompt_reference(prompt: Any, folder: Path) -> Any:
    """Put file:// before a bare file name, which promptfoo takes as a prompt's file."""
    if not isinstance(prompt, str) or is_reference(prompt) or "://" in prompt:
        return prompt
    is_file = "." in prompt and not prompt.startswith("~") and os.path.isfile(resolve_path(prompt, folder))  # noqa: PTH113
    return REFERENCE_PREFIX + prompt if is_file or _FILE_NAME.fullmatch(prompt) else prompt


def labelled_prompt_files(config: dict[str, Any], folder: Path) -> list[str]:
    """Return the files of a config whose `prompts` map each file to a label. Any other form of them gives none."""
    prompts = config.get("prompts")
    files = [prompt_reference(name, folder) for name in prompts] if isinstance(prompts, dict) else []
    return files if all(map(is_reference, files)) else []


def _entries(document: Document, renderer: TemplateRenderer) -> Iterator[Entry]:
    config = document.data
    ignored = _ignored_keys(document)
    written = labelled_prompt_files(config, document.path.parent) or config.get("prompts")
    prompts = [
        (prompt, isinstance(each, dict) and bool(each.get("config")))
        for each in as_list(written or _DEFAULT_PROMPT)
        for prompt in _read_prompts(each, document)
    ]
    names: dict[str, int] = {}
    count = itertools.count(1)
    printed = names_in(json.dumps(prompts))
    for test in read_tests(document, printed):
        if not written and "prompt" not in test.variables:
            raise test.error('a promptfoo config needs "prompts", or a var "prompt" in each test.')
        _refuse_lost_expectation(test, printed)
        assertions, ignored_in_assertions = convert_assertions(test, config)
        ignored_options = [f"options.{key}" for key in test.options if key in _IGNORED_OPTIONS]
        for chosen, (number, (prompt, has_config)) in itertools.product(
            _variable_combinations(test, document.path.parent), enumerate(prompts, 1)
        ):
            title = test.settings.get("description") or test.settings.get("name") or document.path.stem
            name = (f"{title}, prompt {number}" if len(prompts) > 1 else str(title))[:180]
            names[name] = names.get(name, 0) + 1
            if next(count) > MAX_TESTS:
                raise test.error(f"the config makes over {MAX_TESTS:,} tests. Split it.")
            try:
                golden = _as_golden(prompt, renderer.resolve(chosen), test, assertions, renderer)
            except LinesimError as error:
                raise test.error(str(error)) from None
            golden["name"] = f"{name} {names[name]}" if names[name] > 1 else name
            if setup := _unsupported_setup(test, config) + (["prompts.config"] if has_config else []):
                golden["unsupported_setup"] = setup
            yield Entry(test.place, golden, (*ignored, *ignored_options, *ignored_in_assertions))


def _ignored_keys(document: Document) -> list[str]:
    """List the config's keys that change no verdict. Refuse one that was probably meant to give tests or checks."""
    config = document.data
    if "redteam" in config and not config.get("tests"):
        fix = "Run `promptfoo redteam generate`, and give linesim the file that it writes."
        raise document.error(("redteam",), f'only promptfoo can make the tests of "redteam". {fix}')
    flags = config.get("commandLineOptions")
    for flag in _FLAGS_THAT_CHANGE_TESTS:
        if isinstance(flags, dict) and flag in flags:
            cause = f'"{flag}" in "commandLineOptions" is not supported. Give it in the config itself.'
            raise document.error(("commandLineOptions", flag), cause)
    ignored = [key for key in config if key not in _USED_KEYS | _DESCRIBING_KEYS]
    for key in ignored:
        if meant := difflib.get_close_matches(key.lower(), _USED_KEYS | TEST_KEYS, n=1, cutoff=0.75):
            fix = f'Did you mean "{meant[0]}"?' if meant[0] in _USED_KEYS else f'"{meant[0]}" goes in a test.'
            raise document.error((key,), f'unknown key "{key}". {fix}')
    return ignored


def _refuse_lost_expectation(test: PromptfooTest, printed: list[str]) -> None:
    """Refuse a row of a table that would pass unchecked because `__expected` has lost its underscores."""
    if not test.assertions and test.source[0].path.suffix.lower() in (".csv", ".tsv"):
        for name, value in test.variables.items():
            if (
                value
                and re.fullmatch(r"(?i)expected[ _-]?\d*", name)
                and name.lower() not in map(str.lower, printed)
            ):
                raise test.error(
                    f'nothing uses the column "{name}". To check the reply by it, call it "__expected".'
                )


def _unsupported_setup(test: PromptfooTest, config: dict[str, Any]) -> list[str]:
    """List the keys with which promptfoo would send another prompt than linesim does, or get another reply."""
    setup = ["extensions"] if config.get("extensions") else []
    setup += [key for key in ("provider", "providerOutput") if test.settings.get(key)]
    return setup + [f"options.{key}" for key in test.options if key not in _USED_OPTIONS | _IGNORED_OPTIONS]


def _read_prompts(prompt: Any, document: Document) -> list[Any]:
    """Return the prompts of one entry. Each is a template, or a list of messages that are templates."""
    folder = document.path.parent
    if isinstance(prompt, dict):
        refuse_unknown_keys(prompt, {"id", "raw", "label", "config"}, document, ("prompts",))
        prompt = prompt.get("raw") or prompt_reference(prompt.get("id"), folder)
    else:
        prompt = prompt_reference(prompt, folder)
    if not isinstance(prompt, str) or (is_reference(prompt) and _UNSUPPORTED_FILE.search(prompt)):
        raise document.error(("prompts",), "a prompt is text, or file:// and a file of text or of messages.")
    if not is_reference(prompt):
        return [prompt]
    return [each for file in matching_files(prompt, folder) for each in _prompts_in(file, folder)]


def _prompts_in(reference: str, folder: Path) -> list[Any]:
    if reference.lower().endswith((".yaml", ".yml")):
        return [referenced_data(reference, folder, "prompts")]
    content = resolve_text(reference, folder)
    parts = [content] if reference.lower().endswith((".md", ".j2")) else re.split(r"(?m)^ *--- *$", content)
    return [part.strip() for part in parts if part.strip()] or [""]


def _variable_combinations(test: PromptfooTest, folder: Path) -> Iterator[dict[str, Any]]:
    """As in promptfoo, a list of strings makes a test of each, and so does a pattern of files."""
    lists: list[list[Any]] = []
    for value in test.variables.values():
        is_choice = isinstance(value, list) and value and all(isinstance(item, str) for item in value)
        if is_reference(value):
            lists.append(matching_files(value, folder))
        else:
            lists.append(value if is_choice and not test.options.get("disableVarExpansion") else [value])
    if math.prod(map(len, lists)) > MAX_TESTS:
        raise test.error(f"the lists in these vars make over {MAX_TESTS:,} tests. Shorten them.")
    for values in itertools.product(*lists):
        yield {
            name: _load_variable(value, folder) for name, value in zip(test.variables, values, strict=True)
        }


def _load_variable(value: Any, folder: Path) -> Any:
    if not is_reference(value):
        return value
    if _SCRIPT.search(value):
        raise FileError(
            resolve_path(value, folder), None, "a var that is computed by a script is not supported."
        )
    if _MEDIA.search(value):
        raise FileError(
            resolve_path(value, folder), None, "a var must be text or data, and not a PDF or other media."
        )
    return referenced_content(value, folder, "vars")


def _as_golden(
    prompt: Any,
    variables: dict[str, Any],
    test: PromptfooTest,
    assertions: list[dict[str, Any]],
    renderer: TemplateRenderer,
) -> dict[str, Any]:
    filled = _filled_prompt(prompt, variables, renderer)
    prefix, suffix = (str(test.options.get(key) or "") for key in ("prefix", "suffix"))
    if prefix or suffix:
        if not isinstance(filled, str):
            raise LinesimError(
                '"prefix" and "suffix" go only with a prompt that is text, and not with a chat.'
            )
        filled = renderer.render(prefix, variables) + filled + renderer.render(suffix, variables)
    optional = {
        "assert": [
            each | {"value": renderer.render(each["value"], variables)}
            if "value" in each and "unsupported" not in each
            else each
            for each in assertions
        ],
        "threshold": test.settings.get("threshold"),
        "vars": variables,
        "send_as_chat": isinstance(filled, list) and len(filled) == 1,
    }
    return {
        "history": [{"role": "user", "content": filled}]
        if isinstance(filled, str)
        else _text_messages(filled),
        **{key: value for key, value in optional.items() if value},
    }


def _text_messages(messages: Any) -> Any:
    """Join the content of each message that is written as a list of parts."""
    if not isinstance(messages, list):
        return messages
    return [
        each | {"content": "\n".join(map(_text_of, each["content"]))}
        if isinstance(each, dict) and isinstance(each.get("content"), list)
        else each
        for each in messages
    ]


def _text_of(part: Any) -> str:
    if not (isinstance(part, dict) and isinstance(part.get("text"), str)):
        raise LinesimError(
            "a message has a part that is not text, such as an image. linesim sends only text."
        )
    return str(part["text"])


def _filled_prompt(prompt: Any, variables: dict[str, Any], renderer: TemplateRenderer) -> Any:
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
