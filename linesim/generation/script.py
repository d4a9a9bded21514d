"""A golden as it is written, with its tags and paths, and the facts about it that its forms depend on."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from linesim.errors import LinesimError
from linesim.language.sentences import plain_words
from linesim.language.tables import TABLES, base_language
from linesim.language.tables.table import CallerLines
from linesim.scenarios.composition import Origin
from linesim.scenarios.golden import Golden
from linesim.scenarios.load import LoadedGolden
from linesim.scenarios.shared_steps import included_path, with_shared_steps
from linesim.userfiles.validation import as_list, normalise_key

Keys = dict[str, Any]

TOOL_CHECKS = ("tools", "tools_in_order")
_LOOKUP = re.compile(
    r"(?:^|[\W_])(get|find|look|lookup|search|check|list|fetch|query|read|retrieve|verify|validate|identify|authenticate"
    r"|calculate|quote|availability)(?![a-z])(?![\W_](?:in|out)$)"
)
_CALL_CONTROL = re.compile(r"(end|hang|transfer|forward)_?(call|up)\b|transfer_to_")


class FormNotApplicable(LinesimError):
    """A form cannot be derived from a golden. The message says why."""


@dataclass(frozen=True)
class GoldenKeys:
    """The keys of one golden. Each step is a set of keys, and each key is in its usual spelling."""

    name: str
    keys: Keys
    includes: dict[str, list[Keys]]
    """The steps that came from each included file, by its path as written."""
    golden: Golden
    """It is as a run loads it: with its folder's defaults, and filled in for its first row."""

    @classmethod
    def of(cls, loaded: LoadedGolden) -> "GoldenKeys":
        """Raise `FormNotApplicable` for a golden that has no steps of its own."""
        data = loaded.document.data
        for part in loaded.place:
            data = data[part] if isinstance(data, list) and isinstance(part, int) else None
        keys = _with_usual_keys(data) if isinstance(data, dict) else {}
        if "input" not in keys:
            raise FormNotApplicable('it has no steps of its own under "input", in linesim\'s format')
        keys["input"], includes = as_list(keys["input"]), {}

        def expanded(steps: list[Any]) -> list[Keys]:
            origin = Origin(loaded.document, loaded.place)
            return list(map(_step, with_shared_steps({"input": steps}, origin, {})["input"]))

        for step in keys["input"]:
            if (path := included_path(step)) is not None:
                includes[path] = expanded([step])
        keys["input"] = expanded(keys["input"])
        keys["expect"] = _expect(keys.get("expect", {}))
        name = keys.pop("name", None) or keys.pop("id", None)
        return cls(str(name or loaded.golden.name.partition("/")[0]), keys, includes, loaded.golden)

    def copy(self) -> Keys:
        """YAML's aliases make two steps one object, which a copy must not keep."""
        keys: Keys = json.loads(json.dumps(self.keys))
        return keys

    @property
    def steps(self) -> list[Keys]:
        return list(self.keys["input"])

    @property
    def lines(self) -> CallerLines:
        table = TABLES.get(base_language(self.golden.main_language))
        if table is None or table.caller_lines is None:
            raise FormNotApplicable(f'linesim has no caller\'s lines in "{self.golden.main_language}"')
        return table.caller_lines

    def agrees(self, line: Any) -> bool:
        return re.match(rf"(?:{self.lines.agreement})\b(?!,? but)", plain_words(str(line))) is not None

    @property
    def last_request(self) -> int:
        """The index of the last step that is more than thanks or a goodbye."""
        closing = re.compile(rf"(?:(?:{self.lines.closing})\b[, ]*)+")
        for index, step in reversed(list(enumerate(self.steps))):
            is_sound = step.keys() & {"silence", "cough", "backchannel", "aside"}
            if not is_sound and not closing.fullmatch(plain_words(words_of(step))):
                return index
        raise FormNotApplicable("the caller asks for nothing")

    @property
    def action(self) -> str | None:
        """The last expected tool that, by its name, does more than look something up or end the call."""
        names = [tool["name"] for expect in expects_of(self.keys) for tool in called_in(expect)]
        return next((name for name in reversed(names) if changes_something(name)), None)

    @property
    def trigger(self) -> int:
        """The index of the step after which the agent is to act."""
        action = self.action
        expecting = [
            index
            for index, step in enumerate(self.steps)
            if any(tool["name"] == action for tool in called_in(step.get("expect", {})))
        ]
        return expecting[-1] if expecting else self.last_request


def changes_something(tool: str) -> bool:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", str(tool)).lower()
    is_combined = (
        re.search(r"_(and|or)_", words) is not None
    )  # "find_or_create_patient" may change something.
    return (is_combined or not _LOOKUP.search(words)) and not _CALL_CONTROL.match(words)


def words_of(step: Keys) -> str:
    return str(next((step[key] for key in ("say", "interrupt", "transcript") if key in step), ""))


def expects_of(keys: Keys) -> list[Keys]:
    """Return the expectations of the steps, and then those of the whole call."""
    return [holder["expect"] for holder in (*keys["input"], keys) if "expect" in holder]


def called_in(expect: Keys) -> Iterator[Keys]:
    return (tool for key in TOOL_CHECKS for tool in expect.get(key, []) if tool.get("times") != 0)


def _with_usual_keys(data: Keys) -> Keys:
    return {str(normalise_key(key)): value for key, value in data.items()}


def _step(step: Any) -> Keys:
    if not isinstance(step, dict):
        return {"cough": True} if step == "cough" else {"say": step}
    keys = _with_usual_keys(step)
    return keys | {"expect": _expect(keys["expect"])} if "expect" in keys else keys


def _expect(expect: Keys) -> Keys:
    keys = _with_usual_keys(expect)
    for key in keys.keys() & {*TOOL_CHECKS, "not_tools"}:
        keys[key] = [
            _with_usual_keys(tool) if isinstance(tool, dict) else {"name": tool}
            for tool in as_list(keys[key])
        ]
    return keys
