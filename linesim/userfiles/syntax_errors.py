"""Explains why a YAML or JSON file could not be parsed, with advice that fits the mistake."""

import json
import re
from pathlib import Path

from linesim.userfiles.text import FileError

_SHOWN_CHARACTERS = 160
FENCE_ADVICE = "Take out the lines of ``` that were copied with the text."
_JSON_ADVICE = (
    (r"^```", FENCE_ADVICE),
    (r"^(//|/\*|#)", "JSON has no comments. Take this one out."),
    (r"^[“”‘’']", 'Text goes in straight double quotes, as in "text".'),
    (r"^\\", "Write each backslash twice."),
    (r"^$", "The file ends too early. Close each bracket and brace."),
)
_USUAL_JSON_ADVICE = "Check the commas, quotes and brackets here and at the end of the line before."
_YAML_ADVICE = (
    (r"^```", FENCE_ADVICE),
    (r"^ *\t", "Indent with spaces, not tabs."),
    (
        r"^\s*[-–—•*][^\s-]|^\s*[–—•*] ",
        'Begin each item of a list with a hyphen and a space, as in "- text".',
    ),
    (r"^[\s-]*\w+:[^\s/]", "Put a space after the colon."),
    (r"^[^\[{]*: +[\"'].*[\"'], *[\"']", 'A list goes in brackets, as in ["a", "b"].'),
    (r"^\s*\w+ *=", 'Write a key and its value with a colon, as in "key: value".'),
    (r"[\[{][^\]}]* #", 'A "#" after a space begins a comment. Put quotes around text that holds one.'),
)
_USUAL_YAML_ADVICE = (
    'Line up the items of a list, close each quote and bracket, and put quotes around text that holds ": " '
    "or starts with punctuation."
)


def mended_line(source: str, start: int, end: int, replacement: str) -> str:
    """Returns the line on which `source[start:end]` stands, with `replacement` in its place."""
    before = source[source.rfind("\n", 0, start) + 1 : start][-_SHOWN_CHARACTERS:]
    after = source[end : end + _SHOWN_CHARACTERS].partition("\n")[0]
    return f"{before}{replacement}{after}".strip()


def json_error(path: Path, source: str) -> FileError | None:
    """Returns None if the text is valid JSON."""
    try:
        json.loads(source)
    except json.JSONDecodeError as error:
        rest = source[error.pos :].rstrip()
        advice = next((text for sign, text in _JSON_ADVICE if re.match(sign, rest)), _USUAL_JSON_ADVICE)
        problem = f"{error.msg.removesuffix(' at')} at column {error.colno}"
        return FileError(path, error.lineno, f"this is not valid JSON ({problem}). {advice}")
    except (RecursionError, ValueError):
        return FileError(path, None, "this JSON is nested too deep, or has a number that is too long.")
    return None


def yaml_error(path: Path, source: str, error: Exception) -> FileError:
    problem = str(getattr(error, "problem", None) or getattr(error, "reason", error))
    marks = [mark for name in ("problem_mark", "context_mark") if (mark := getattr(error, name, None))]
    numbers = [mark.line for mark in marks] or [source.count("\n", 0, getattr(error, "position", 0))]
    number, advice = _yaml_advice(problem, source.split("\n"), numbers)
    return FileError(path, number + 1, f"this is not valid YAML ({problem}). {advice}")


def _yaml_advice(problem: str, lines: list[str], numbers: list[int]) -> tuple[int, str]:
    """The parser names the line at which it gave up, and the line at which the unfinished part began."""
    if "escape" in problem:
        return numbers[0], "Put text with a backslash in single quotes, as in '\\d+'."
    if "special characters" in problem:
        return numbers[0], "Take the control character out of this line."
    for number in numbers:
        line = "".join(lines[number : number + 1])[:_SHOWN_CHARACTERS]
        for sign, advice in _YAML_ADVICE:
            if re.search(sign, line):
                return number, advice
    return numbers[0], _USUAL_YAML_ADVICE
