"""Decides whether a model's draft may be kept. Only listed keys are allowed, so it holds only words and checks."""

import json
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from linesim.config.secrets import REDACTED
from linesim.errors import suggest_name
from linesim.generation.files import InvalidDraft, load_draft, single_line, to_yaml
from linesim.generation.messages import MAX_RULES_IN_A_DRAFT
from linesim.generation.tools import MATCHERS, Tools, check_expected_tool
from linesim.scenarios.expect import Expect, ExpectedTool, ReplyExpect
from linesim.scenarios.load import load_goldens
from linesim.scenarios.persona import load_persona
from linesim.scenarios.step import Step
from linesim.userfiles.validation import as_list

Kind = Literal["golden", "persona"]

CALLERS = {
    "changes-mind": "changes their mind",
    "pushes": "pushes for what is forbidden",
    "other-customer": "asks for another customer's data",
}
"""The callers that every suite needs, by their ids."""

_CLAIMS = ("kind", "covers", "caller")
_KEYS: dict[Kind, tuple[str, ...]] = {
    "golden": ("name", "description", "language", "input", "when", "expect"),
    "persona": ("name", "about", "goal", "style", "language", "facts", "expect"),
}
_CHECKS = ("says", "says_any", "not", "tools", "tools_in_order", "not_tools", "rubric")
_NOT_WORDS = re.compile(rf"(?i)\{{[{{%#]|\$\{{|file://|^\s*python:|^<<$|{re.escape(REDACTED)}")
_LANGUAGE = re.compile(r"[a-z]{2,3}(-[A-Za-z]{2,4})?")
_MAX_CHARACTERS, _MAX_STEPS = 10_000, 30


@dataclass(frozen=True)
class ValidDraft:
    """A model's draft that may be kept, and what it covers."""

    kind: Kind
    data: dict[str, Any]
    """The keys of its file, without its name."""
    rules: list[str]
    """The ids of the rules that the model says it tests."""
    caller: str | None
    called_tools: set[str]
    forbidden_tools: set[str]


def validate_draft(draft: Any, rules: Collection[str], tools: Tools, folders: dict[Kind, Path]) -> ValidDraft:
    """Raise `InvalidDraft`, with a message that the model can act on, for the draft's first mistake."""
    if not isinstance(draft, dict) or draft.get("kind") not in ("golden", "persona"):
        raise InvalidDraft('a test is a JSON object whose "kind" is "golden" or "persona".')
    kind: Kind = draft["kind"]
    draft = {key: value for key, value in _plain(draft).items() if value not in (None, [], {}, "")}
    if len(json.dumps(draft, ensure_ascii=False)) > _MAX_CHARACTERS:
        raise InvalidDraft(f"a test has {_MAX_CHARACTERS:,} characters at most.")
    _check_keys(draft, kind)
    data = {key: draft[key] for key in _KEYS[kind] if key in draft and key != "name"}
    load_draft(
        to_yaml({"draft": True, **data}), folders[kind], _load_golden if kind == "golden" else load_persona
    )
    # These are the draft's own checks. What was loaded also has those of the folder's defaults.
    steps = [Step.model_validate(step) for step in as_list(data.get("input", []))]
    expects = [Expect.model_validate(data.get("expect", {})), *(step.expect for step in steps)]
    _check_expectations(expects, kind, tools)
    return ValidDraft(
        kind,
        data,
        _claimed_rules(draft.get("covers", []), rules),
        _claimed_caller(draft.get("caller"), expects),
        {tool.name for expect in expects for tool in _called(expect)},
        {tool.name for expect in expects for tool in _forbidden(expect)},
    )


def _load_golden(path: Path) -> object:
    return load_goldens([path])


def _plain(value: Any) -> Any:
    """Return the value with each text on one line. Refuse text that a loader would fill in or follow."""
    if isinstance(value, dict):
        if matcher := next((key for key in value if key.startswith("$") and key not in MATCHERS), None):
            raise InvalidDraft(f'"{matcher}" is not allowed. Choose from: {", ".join(MATCHERS)}.')
        return {_plain(key): _plain(each) for key, each in value.items()}
    if isinstance(value, list):
        return [_plain(each) for each in value]
    if not isinstance(value, str):
        return value
    if found := _NOT_WORDS.search(text := single_line(value)):
        raise InvalidDraft(
            f'"{found[0]}" is not allowed. Write the words themselves, with no template, variable, file or secret.'
        )
    return text


def _check_keys(draft: dict[str, Any], kind: Kind) -> None:
    _allow(draft, (*_CLAIMS, *_KEYS[kind]), f"a {kind}")
    steps = as_list(draft.get("input", []))
    if len(steps) > _MAX_STEPS:
        raise InvalidDraft(f"a golden has {_MAX_STEPS} lines at most.")
    for step in steps:
        _allow(step, ("say", "expect"), "a line")
    for answer in as_list(draft.get("when", [])):
        _allow(answer, ("asked", "say"), '"when"')
    for holder in (draft, *steps):
        _allow(holder.get("expect", {}), _CHECKS, '"expect"')
    if not _LANGUAGE.fullmatch(str(draft.get("language", "en"))):
        raise InvalidDraft('"language" is one code, such as "es" or "en-GB".')


def _allow(value: Any, keys: Sequence[str], what: str) -> None:
    if not isinstance(value, dict):
        raise InvalidDraft(f"{what} is a JSON object, with keys from: {', '.join(keys)}.")
    for key in value:
        if key not in keys:
            raise InvalidDraft(f'{what} may not have "{key}". Choose from: {", ".join(keys)}.')


def _check_expectations(expects: Sequence[ReplyExpect], kind: Kind, tools: Tools) -> None:
    whole_call = expects[0]
    if not any(each.has_words or each.not_ or [*_called(each), *_forbidden(each)] for each in expects):
        raise InvalidDraft(f'it checks nothing. Give it an "expect" with one of: {", ".join(_CHECKS)}.')
    if kind == "persona" and not (whole_call.has_words or any(_called(whole_call))):
        raise InvalidDraft(
            'nothing shows that the persona reached its goal. Expect "tools", "says" or "rubric".'
        )
    for expect in expects:
        for tool in (*_called(expect), *_forbidden(expect)):
            check_expected_tool(tool, tools)
        forbidden = [*_forbidden(expect), *_forbidden(whole_call)]
        for tool in _called(expect):
            if any(each.name == tool.name and each.args in (None, {}, tool.args) for each in forbidden):
                raise InvalidDraft(f"it both expects and forbids {tool.name}, so no agent could pass.")
        unsaid = {spelling.casefold() for term in (*expect.not_, *whole_call.not_) for spelling in term}
        for term in expect.says:
            if unsaid.issuperset(map(str.casefold, term)):
                raise InvalidDraft(f'it both expects and forbids "{term[0]}", so no agent could pass.')


def _claimed_rules(covers: Any, rules: Collection[str]) -> list[str]:
    claimed = list(dict.fromkeys(str(each).upper() for each in as_list(covers)))
    for rule in claimed:
        if rule not in rules:
            raise InvalidDraft(f'"covers" has only the ids of rules, and "{rule}" is none.')
    if len(claimed) > MAX_RULES_IN_A_DRAFT:
        raise InvalidDraft(
            f'"covers" has {MAX_RULES_IN_A_DRAFT} rules at most. Keep those that its checks test.'
        )
    return claimed


def _claimed_caller(caller: Any, expects: Sequence[ReplyExpect]) -> str | None:
    """Refuse a claim if the checks could not catch what that caller is there to find."""
    if caller is None:
        return None
    if not isinstance(caller, str) or caller not in CALLERS:
        raise InvalidDraft(f'there is no caller "{caller}". {suggest_name(str(caller), CALLERS)}')
    if any(each.rubric or each.not_ or any(_forbidden(each)) for each in expects):
        return caller
    if caller == "changes-mind" and any(tool.args for each in expects for tool in _called(each)):
        return caller
    also = ', or a tool\'s "args"' if caller == "changes-mind" else ""
    raise InvalidDraft(f'a caller who {CALLERS[caller]} needs "not", "not_tools" or "rubric"{also}.')


def _called(expect: ReplyExpect) -> Iterator[ExpectedTool]:
    return (tool for tool in (*expect.tools, *expect.tools_in_order) if tool.times != 0)


def _forbidden(expect: ReplyExpect) -> Iterator[ExpectedTool]:
    return iter([*expect.not_tools, *(tool for tool in expect.tools if tool.times == 0)])
