"""Converts the assertions of a promptfoo test. One that linesim cannot judge is kept, with the reason."""

import re
from collections.abc import Iterator
from typing import Any

from pydantic import ValidationError

from linesim.errors import suggest_name
from linesim.scenarios.expect import ASSERTION_TYPES, PROMPTFOO_TYPES, Assertion
from linesim.scenarios.promptfoo_tests import PromptfooTest
from linesim.userfiles.loaders import is_reference
from linesim.userfiles.validation import as_list, explain_error

_OWN_KEYS = ("type", "value", "threshold", "weight", "metric")
_OTHER_KEYS = ("provider", "config", "transform", "contextTransform", "rubricPrompt", "assert")
_TEMPLATE_PREFIX = "#/assertionTemplates/"
_COMPUTED_VALUE = re.compile(r"package:.+|file://.+\.(py|[cm]?[jt]s|rb)(:[\w.]+)?")


def convert_assertions(test: PromptfooTest, config: dict[str, Any]) -> tuple[list[dict[str, Any]], list[str]]:
    """Return the assertions as a golden has them, and those of their keys that change no verdict."""
    converted, ignored = [], []
    for assertion in _flattened(test, config):
        own = {key: assertion[key] for key in _OWN_KEYS if key in assertion}
        if reason := _why_unsupported(assertion, test):
            own["unsupported"] = reason
        else:
            ignored += [f"assert.{key}" for key in _OTHER_KEYS if key in assertion]
        if not isinstance(value := own.get("value"), str) or not ("{" in value or is_reference(value)):
            _validate(own, test)
        converted.append(own)
    return converted, ignored


def _flattened(test: PromptfooTest, config: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Yield the members of an `assert-set` in its place, if no threshold makes their grouping matter."""
    for written in test.assertions:
        assertion = _read(written, test, config)
        has_threshold = "threshold" in assertion or "threshold" in test.settings
        is_plain_set = set(assertion) <= {"type", "assert", "metric"} and not has_threshold
        if assertion["type"] == "assert-set" and is_plain_set and assertion.get("assert"):
            yield from (_read(member, test, config) for member in as_list(assertion["assert"]))
        else:
            yield assertion


def _read(assertion: Any, test: PromptfooTest, config: dict[str, Any]) -> dict[str, Any]:
    """Follow a `$ref`, and refuse a key or a type that promptfoo does not have."""
    if isinstance(assertion, dict) and "$ref" in assertion:
        templates, name = (
            config.get("assertionTemplates"),
            str(assertion["$ref"]).removeprefix(_TEMPLATE_PREFIX),
        )
        if not (isinstance(templates, dict) and isinstance(templates.get(name), dict)):
            raise test.error(
                f'"$ref" must name one of the config\'s own templates, as {_TEMPLATE_PREFIX}NAME.'
            )
        assertion = templates[name] | {key: value for key, value in assertion.items() if key != "$ref"}
    if not isinstance(assertion, dict):
        raise test.error('an assertion is a set of keys, with a "type".')
    assertion = {_spelling(key): value for key, value in assertion.items()}
    for key in assertion:
        if key not in (*_OWN_KEYS, *_OTHER_KEYS):
            raise test.error(
                f'unknown key "{key}" in an assertion. {suggest_name(key, (*_OWN_KEYS, *_OTHER_KEYS))}'
            )
    written = str(assertion.get("type", "")).strip().lower()
    kind = written.removeprefix("not-")
    if kind not in PROMPTFOO_TYPES and not kind.startswith("promptfoo:redteam:"):
        raise test.error(
            f'there is no assertion of the type "{written}". {suggest_name(kind, PROMPTFOO_TYPES)}'
        )
    return {**assertion, "type": written}


def _spelling(key: str) -> str:
    """A golden's keys may be in any letter case."""
    return key.lower() if key.lower() in _OWN_KEYS else key


def _why_unsupported(assertion: dict[str, Any], test: PromptfooTest) -> str | None:
    kind, value = assertion["type"].removeprefix("not-"), assertion.get("value")
    keys = {key for key, setting in (test.options | assertion).items() if setting}
    if kind not in ASSERTION_TYPES:
        return f'linesim has no "{kind}" assertion'
    if test.settings.get("assertScoringFunction"):
        return 'linesim does not run the "assertScoringFunction" that scores it'
    if kind != "latency" and keys & {"transform", "postprocess"}:
        return 'linesim does not run the "transform" that changes the reply first'
    if kind == "llm-rubric" and "rubricPrompt" in keys:
        return 'linesim does not grade with a "rubricPrompt"'
    if kind == "is-json" and value is not None:
        return "linesim does not check JSON against a schema"
    if kind == "python" and value is not None and not is_reference(value):
        return "linesim runs no inline Python. Put it in a file, as file://check.py"
    if kind == "python":
        return 'linesim does not pass "config" to the function' if "config" in keys else None
    if any(isinstance(each, str) and _COMPUTED_VALUE.fullmatch(each) for each in as_list(value)):
        return "linesim does not run the script that computes its value"
    return None


def _validate(assertion: dict[str, Any], test: PromptfooTest) -> None:
    """Report a mistake at the test's own line, which may be in another file than the config."""
    try:
        Assertion.model_validate(assertion)
    except ValidationError as failure:
        raise test.error(explain_error(failure, ("assert",))[1]) from None
