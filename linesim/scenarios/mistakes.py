"""Finds values that YAML reads without complaint, but not as their writer meant them.

Each is refused with its line corrected. These checks need the file's text, so stored records never pass through them.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass

from linesim.scenarios.expect import Expect
from linesim.userfiles.loaders import corrected_line, is_json
from linesim.userfiles.text import FileError
from linesim.userfiles.validation import Document, KeyPath, Scalar, normalise_key

SPOKEN_KEYS = frozenset(
    {"input", "steps", "say", "interrupt", "backchannel", "aside", "transcript", "variants"}
    | {"content", "text", "message", "user", "caller", "customer", "human", "assistant", "agent", "bot"}
)
TERM_KEYS = frozenset({"says", "says_any", "caller_says", "not", "key", "drop", "asked", "told"})
PATTERN_KEYS = frozenset({"regex", "not_regex"})
STRUCTURE_KEYS = frozenset({"outcome", "args"})
_TOOL_KEYS = frozenset({"tools", "tools_in_order", "not_tools", "tool"})
_NAME_KEYS = _TOOL_KEYS | {"tags", "language", "ids", "retrieval", "python"}
_EXACT_KEYS = (
    STRUCTURE_KEYS | PATTERN_KEYS | {"value", "tags", "ids", "retrieval", "transferred_to", "transfer"}
)
_PROSE_KEYS = frozenset(
    {"rubric", "goal", "about", "style", "accepts_when", "declines_when", "facts", "vars"}
    | {"parameters", "prompts", "raw", "system", "developer"}
)
_TEXT_KEYS = SPOKEN_KEYS | TERM_KEYS | STRUCTURE_KEYS | _PROSE_KEYS | PATTERN_KEYS | {"value", "play", "dtmf"}
_KEYS_OF_FREE_DATA = STRUCTURE_KEYS | {
    *("setup", "teardown", "verify"),
    *("facts", "vars", "parameters", "value", "providers", "metadata", "line"),
    *("targets", "options", "state", "memory", "events"),  # Other tools' formats have these.
}

_AFTER_VALUE = re.compile(r"([ \t]+)#(.*)")
_WORD_BEFORE_SIGN = re.compile(
    r"(?i)\b(press(ed|ing)?|dial(led|ed)?|hit|enter|type|the|a|my|your|our|by|with|then|and|or|is|was"
    r"|combo|item|order|table|room|flat|apt|apartment|suite|unit|ticket|invoice|account|phone|card|case|ext)$"
)
_WORD_AFTER_SIGN = re.compile(
    r"(?i) +(\d+(?![a-z\d])|(key|sign|symbol|button|is|was|one|two|three|four|five|six|seven|eight|nine|ten"
    r"|eleven|twelve|[a-z]+teen|(twen|thir|for|fif|six|seven|eigh|nine)ty)\b)"
)
_SEPARATOR = re.compile(r"\s*(?:,(?!\d)|(?<!\d),|[;|，、；])\s*|\s+/\s+|(?<=”)\s*(?=“)")
_SLASHED_WORDS = re.compile(r"(?i)[a-z]{3,}(/[a-z]{3,})+")
_OR = re.compile(r"(?i)\s+(?:and/or|n?or)\s+")
_AND_OR = re.compile(r"(?i)\s+(?:and/or|n?or|and|[&+])\s+")
_INTERJECTION = re.compile(
    r"(?i)(yes|yeah|no|hello|hi|thanks|thank you|sorry|ok|okay|sure|well|oh|great|please),"
)
_CURLY_QUOTATION = re.compile("[“„«]([^“”»\n]*)[”“»]")
_BULLET = re.compile(r"[-–—•*]\s*(?=\S)")
_WILDCARD = re.compile(r"\.[*+]|\\[bdsw]|\x08|\w\*$|^\*\w|\w\|\w|^/.+/i?$|^\^|\(\?")
_KEY_IN_STEP = re.compile(
    r"(?i)(say|play|interrupt|backchannel|cough|aside|dtmf|silence|hangup|expect|pause|wait)\s*[:=：]\s*(.*)"
)
_ACTION_IN_STEP = re.compile(
    r"(?i)(dtmf)[\s:=]+([\d*#][\d*#a-d -]*)|(silence)[\s:=]+(\d[\d.,]* ?[a-z]*)"
    r"|(play)[\s:=]+(\S+\.(?:wav|mp3|flac|ogg|m4a))|(include)[\s:=]+(\S+\.(?:ya?ml|json))"
)
_WRAPPED_COLUMN = 60
"""A line that is longer than this was probably wrapped, and its next line continues it."""
_MAX_BARE_SECONDS = 30


@dataclass(frozen=True)
class KeyedScalar:
    """A scalar, with the key of a golden, a persona or a promptfoo config that it belongs to."""

    scalar: Scalar
    key: str
    source: str
    in_json: bool

    @property
    def text(self) -> str:
        return self.scalar.text

    @property
    def is_in_rule(self) -> bool:
        """Whether it is a part of a rule under `never` or `must`."""
        return not {"never", "must"}.isdisjoint(self._keys[-3:-1])

    @property
    def read_as(self) -> str:
        """The key whose value this one is read like. An event of a rule may forbid words, or list alternatives."""
        if not self.is_in_rule or self.key not in ("says", "caller_says", "tool"):
            return self.key
        if self.key == "tool":
            return "not_tools"
        return {"never": "not", "must": "says"}.get(self._keys[-2], "says_any")

    @property
    def _keys(self) -> list[str]:
        return [str(normalise_key(part)) for part in self.scalar.path if isinstance(part, str)]

    @property
    def is_bare(self) -> bool:
        return not self.scalar.style

    @property
    def is_item(self) -> bool:
        return isinstance(self.scalar.path[-1], int)

    def corrected(self, replacement: str, end: int | None = None) -> str:
        return corrected_line(self.source, self.scalar.start, end or self.scalar.end, replacement)

    def as_list(self, items: list[str]) -> str:
        listed = ", ".join(map(_quoted, items))
        if self.scalar.path[-1] == "name" or (self.is_item and not self.scalar.in_brackets):
            return f"{self.key}: [{listed}]"
        return self.corrected(listed if self.is_item else f"[{listed}]")


def values_of(document: Document, under: str) -> Iterator[KeyedScalar]:
    """`under` is the key in another file whose value this document is, or else empty."""
    fixture_outcomes = set(_fixture_outcomes(document))
    for scalar in document.scalars:
        if not scalar.path:
            continue
        path = tuple(map(normalise_key, scalar.path))
        keys = [under, *(part for part in path if isinstance(part, str))]
        key = next((key for key in keys if key in _KEYS_OF_FREE_DATA), keys[-1])
        if not under and fixture_outcomes & {path[:1], path[:2]}:
            key = "outcome"
        elif key == "name" and keys[-2] in _TOOL_KEYS:
            key = keys[-2]
        elif _is_plugin_setting(keys):
            continue
        yield KeyedScalar(scalar, key, document.source, is_json(document.path))


def refuse_mistakes(document: Document, values: list[KeyedScalar]) -> None:
    for index, value in enumerate(values):
        cause = (
            _text_in_comment(value)
            or _number_split_at_comma(values, index)
            or _quotation_split_at_comma(value)
            or _lines_joined(value)
            or _list_without_brackets(value)
            or _step_without_space(value)
            or _cannot_match(value)
            or _time_without_unit(value)
        )
        if cause:
            raise FileError(document.path, document.source.count("\n", 0, value.scalar.start) + 1, cause)


def _fixture_outcomes(document: Document) -> Iterator[KeyPath]:
    """All of a replay fixture's "expect" is an outcome, so the keys in it are the user's own."""
    is_list = isinstance(document.data, list)
    for index, golden in enumerate(document.data if is_list else [document.data]):
        if isinstance(golden, dict) and {"transcript", "input"} & set(map(normalise_key, golden)) == {
            "transcript"
        }:
            yield (index, "expect") if is_list else ("expect",)


def _is_plugin_setting(keys: list[str]) -> bool:
    """The keys in a plugin judge's settings mean what the plugin says, even if a golden has keys of those names."""
    return keys[:2] == ["", "expect"] and len(keys) > 2 and keys[2] not in Expect.own_keys()


def _quoted(text: str) -> str:
    return f"'{text}'" if "\\" in text and "'" not in text else json.dumps(text, ensure_ascii=False)


def _text_in_comment(value: KeyedScalar) -> str | None:
    found = _AFTER_VALUE.match(value.source, value.scalar.end)
    if not (found and value.is_bare and value.key in _TEXT_KEYS) or _is_comment(value, found[1], found[2]):
        return None
    rest = re.split(r"\s{2,}# ", found[0].lstrip())[0].rstrip()
    whole = _quoted(f"{value.text} {rest}".strip())
    line = value.corrected(whole if value.text else f" {whole}", found.end(1) + len(rest))
    return (
        f'"#" begins a comment, so "{rest}" would be lost. Write: {line}\n'
        '  If it is a comment, put two spaces before the "#" and one after it, or quote the text before it.'
    )


def _is_comment(value: KeyedScalar, gap: str, comment: str) -> bool:
    if value.key == "dtmf":
        if re.fullmatch(r"[\d*# -]*", re.split(r"\s{2,}# ", comment)[0]):
            return gap != " " and comment.startswith(" ")
        return bool(value.text)
    if not value.text:
        return not comment[:1].strip()
    if value.key in STRUCTURE_KEYS and re.fullmatch(r"[-\d.]+|true|false|null", value.text):
        return True
    if comment[:1].isdigit():
        return False
    if gap != " " or value.text.endswith((".", "?", "!")):
        return True
    is_spaced = comment.startswith(" ") and bool(comment.strip())
    return is_spaced and not _WORD_BEFORE_SIGN.search(value.text) and not _WORD_AFTER_SIGN.match(comment)


def _number_split_at_comma(values: list[KeyedScalar], index: int) -> str | None:
    """In brackets, `$1,250` is the two items `$1` and `250`."""
    first = last = values[index]
    if not (first.scalar.in_brackets and first.is_item and first.key in _TEXT_KEYS) or first.in_json:
        return None
    for each in values[index + 1 : index + 6]:
        touches = each.is_bare and last.is_bare and each.scalar.start == last.scalar.end + 1
        if not (touches and last.text[-1:].isdigit() and each.text[:1].isdigit()):
            break
        last = each
    whole = first.source[first.scalar.start : last.scalar.end]
    is_amount = re.search(r"[$€£¥₹]\s?\d+,\d+(?![\d,]*[$€£¥₹])|\d,\d+\s?[€£%]|\d,0\d\d\b", whole)
    is_grouped = re.search(r"(?<!\d)\d{1,3},\d{3}(?!\d)|\d,\d\d? [^\W\d]", whole)
    takes_numbers = first.key in STRUCTURE_KEYS | {"vars"}
    if (
        last is first
        or "$range" in first.scalar.path
        or not (is_amount or (is_grouped and not takes_numbers))
    ):
        return None
    return (
        f"the comma splits {whole} into separate items. Write: {first.corrected(_quoted(whole), last.scalar.end)}\n"
        "  If they are separate items, put a space after the comma."
    )


def _quotation_split_at_comma(value: KeyedScalar) -> str | None:
    if not (value.is_bare and value.scalar.in_brackets and value.key in _TEXT_KEYS):
        return None
    found = _CURLY_QUOTATION.match(value.source, value.scalar.start)
    if found is None or found.end() <= value.scalar.end:
        return None
    line = value.corrected(_quoted(found[1]), found.end())
    return f"typographic quotes do not keep a comma from splitting the text. Write: {line}"


def _lines_joined(value: KeyedScalar) -> str | None:
    """YAML joins lines into one text unless each begins with a hyphen and a space, at the same depth."""
    takes_list = value.key in TERM_KEYS | _NAME_KEYS
    is_block = value.scalar.style == "|" and takes_list
    is_folded = value.scalar.style == ">" and takes_list
    if not (takes_list or value.key in {"input", "steps", "variants", "rubric", *PATTERN_KEYS}) or not (
        value.is_bare or is_block or is_folded
    ):
        return None
    start = value.scalar.start
    before = value.source[max(start - _WRAPPED_COLUMN, 0) : start].rpartition("\n")[2]
    typed = value.text if is_block else value.source[start : value.scalar.end]
    lines = [line.strip() for line in typed.split("\n") if line.strip()]
    if is_folded:
        del lines[0]  # This line has only the ">".
    if not lines:
        return None
    is_wrapped = not is_block and len(before) + len(lines[0]) > _WRAPPED_COLUMN
    lacks_space = not before.strip() and re.match(r"-[^\d\s]|[–—•]", lines[0])
    has_items = any(map(_BULLET.match, lines[1:])) or (takes_list and len(lines) > 1)
    if not (lacks_space or (has_items and not is_wrapped)):
        return None
    items = "".join(
        f"\n    - {_BULLET.sub('', line, 1) if _BULLET.match(line) else line}" for line in lines[:20]
    )
    return (
        f'"{value.key}" would get the one text {_quoted(value.text[:200])}. Begin each item with a hyphen and a '
        f"space, one right below the other:{items}"
    )


def _list_without_brackets(value: KeyedScalar) -> str | None:
    if value.key not in TERM_KEYS | _NAME_KEYS:
        return None
    items = _names_in(value) if value.key in _NAME_KEYS else _terms_in(value)
    if len(items := [item.strip("“”‘’()[]\"' ") for item in items if item]) < 2:
        return None
    if value.key == "tool":
        return f'"tool" takes one name, and would get {_quoted(value.text)}. Write a rule for each tool.'
    cause = f'"{value.key}" would get the one item {_quoted(value.text)}. For a list, write: {value.as_list(items)}'
    if value.key in _TOOL_KEYS and _SEPARATOR.search(value.text):
        return cause
    return f"{cause}\n  If it is one item, write: {value.as_list([value.text])}"


def _names_in(value: KeyedScalar) -> list[str]:
    """A tool's name never holds a comma. Any other name may, if it is in quotes."""
    if not (value.key in _TOOL_KEYS or value.is_bare or (value.in_json and not value.is_item)):
        return [value.text]
    is_loose = value.is_bare and value.scalar.path[-1] != "name"
    names = re.split(r"\s*[,;|，、]\s*", value.text)
    if value.read_as == "not_tools" and is_loose and len(names) == 1:
        return _AND_OR.sub(" ", value.text).split()
    return names


def _terms_in(value: KeyedScalar) -> list[str]:
    """Split text that is probably a list. A forbidden term gets the least benefit of the doubt."""
    text = value.text
    if re.fullmatch(r"\{\{[^{}]*\}\}", text):
        return [text]
    if all(isinstance(part, int) for part in value.scalar.path[-2:]):
        return [text]  # It is one spelling in a list of spellings.
    terms = text.split("/") if _SLASHED_WORDS.fullmatch(text) else _SEPARATOR.split(text)
    is_sentence = text.endswith((".", "?", "!")) or _INTERJECTION.match(text)
    if not is_sentence and (conjunction := _conjunction_of_list(value)):
        terms = [part for term in terms for part in conjunction.split(f" {term}") if part]
    is_terse = not is_sentence and all(len(term.split()) <= 2 for term in terms)
    if value.read_as not in ("not", "says_any", "asked"):
        is_name_or_date = re.search(r"[A-Z\d]", text)
        is_list = (value.is_bare or value.in_json) and is_terse and not (value.is_item or is_name_or_date)
    elif value.is_bare:
        is_list = is_terse or not value.is_item
    else:
        is_list = is_terse and not value.is_item and (value.in_json or value.read_as == "not")
    return terms if is_list else [text]


def _conjunction_of_list(value: KeyedScalar) -> re.Pattern[str] | None:
    """Return the words that would make this value a list. An item such as "fish and chips" is one term."""
    if not (value.is_bare or value.in_json):
        return None
    if value.read_as == "not":
        return _OR if value.is_item else _AND_OR
    return _OR if value.read_as == "says_any" and not value.is_item else None


def _step_without_space(value: KeyedScalar) -> str | None:
    """A step such as `dtmf:1` is text to YAML, and would be spoken."""
    if value.key not in ("input", "steps"):
        return None
    if found := _ACTION_IN_STEP.fullmatch(value.text):
        key, argument = filter(None, found.groups())
    elif value.is_bare and (found := _KEY_IN_STEP.fullmatch(value.text)):
        key, argument = found.groups()
    elif value.is_bare and value.text in ("silence", "dtmf"):
        key, argument = value.text, "4s" if value.text == "silence" else "1"
    else:
        return None
    key = "silence" if key.lower() in ("pause", "wait") else key.lower()
    if value.in_json:
        step, spoken = json.dumps({key: argument}), json.dumps({"say": value.text})
    else:
        step = f"{key}: {_quoted(argument) if (key == 'dtmf' and '#' in argument) or '*' in argument else argument}"
        spoken = f"say: {_quoted(value.text)}"
        if value.scalar.in_brackets or not value.is_item:
            step, spoken = f"{{{step}}}", f"{{{spoken}}}"
    return (
        f"the caller would speak {_quoted(value.text)} as words. Write: {value.corrected(step)}\n"
        f"  To have it spoken, write: {value.corrected(spoken)}"
    )


def _cannot_match(value: KeyedScalar) -> str | None:
    text = value.text
    if value.key in _EXACT_KEYS and value.is_bare and re.fullmatch("[“„‘«].*[”“’»]", text):
        return f"typographic quotes are read as a part of the text. Write: {value.corrected(_quoted(text[1:-1]))}"
    if value.key in _EXACT_KEYS and "\b" in text:
        pattern = text.replace("\b", "\\b")
        line = value.corrected(json.dumps(pattern) if value.in_json else _quoted(pattern))
        return f"in double quotes, \\b is a backspace. Write: {line}"
    if value.key == "expect" and value.is_bare and re.match(r"\w+:\S", text):
        return f"a colon needs a space after it. Write: {value.corrected(text.replace(':', ': ', 1))}"
    if value.read_as == "not" and _WILDCARD.search(re.sub(r"\{\{[^{}]*\}\}", " ", text)):
        return (
            f'"{value.key}" takes words, so the pattern {_quoted(text)} would never match as one. List each wording, '
            f'or use "{"regex" if value.is_in_rule else "not_regex"}".'
        )
    if value.read_as == "not_tools" and (
        found := re.fullmatch(r"name:(.+)|-(\w.*)|(.+)\(.*\)|(.+)[.,;]", text)
    ):
        name = next(filter(None, found.groups()))
        return f"no tool is named {_quoted(text)}. Give its name alone: {value.corrected(_quoted(name))}"
    if value.read_as == "not_tools" and "*" in text:
        return f'"{value.key}" takes whole names, so {_quoted(text)} would never match. List each tool.'
    return None


def _time_without_unit(value: KeyedScalar) -> str | None:
    keys = ("within",) if value.is_in_rule else ("after", "wait_for")
    if value.key not in keys or not re.fullmatch(r"\d+([.,]\d+)?", value.text):
        return None
    if not 0 < float(value.text.replace(",", ".")) <= _MAX_BARE_SECONDS:
        return None
    seconds = _quoted(f"{value.text}s") if value.in_json else f"{value.text}s"
    return f"a number with no unit is in milliseconds. For seconds, write: {value.corrected(seconds)}"
