"""TOML, with the line of each key."""

import re
import tomllib
from pathlib import Path

from linesim.userfiles.document import Document, Place, plain_key
from linesim.userfiles.syntax_errors import FENCE_ADVICE
from linesim.userfiles.text import FileError, read_text

_KEY = re.compile(r'"([^"]*)"|\'([^\']*)\'|([\w-]+)')
_ADVICE = (
    (
        "Unescaped|hex value|Escaped",
        "Text with a backslash goes in single quotes, as in 'C:\\certs\\ca.pem'.",
    ),
    ("twice|overwrite|Duplicate|redefine", "This key or table is given twice. Keep one."),
    ("Expected '='", 'A setting is written as key = "value", and a comment begins with #.'),
    ("table declaration", 'A table is written as [agents.shop], or as [agents."my shop"] if it has a space.'),
    (
        "Unclosed|Unterminated|Illegal character",
        "Close each quote and bracket, and put commas between items.",
    ),
)
_USUAL_ADVICE = (
    'Text and values with units go in straight quotes, as in "2s". true and false are in lower case.'
)


def load_toml(path: Path) -> Document:
    text = re.sub(r"(?m)^[^\"'\n]+", lambda bare: bare[0].replace("\xa0", " "), read_text(path))
    try:
        return Document(path, tomllib.loads(text), _lines(text))
    except RecursionError:
        raise FileError(path, None, "this is nested too deep. Flatten it.") from None
    except ValueError as error:
        cause, _, where = str(error).partition(" (at ")
        line = re.match(r"line (\d+)", where)
        raise FileError(
            path,
            int(line[1]) if line else text.count("\n") + 1,
            f"this is not valid TOML ({cause}). {_advice(cause, text)}",
        ) from None


def _advice(cause: str, text: str) -> str:
    if text.lstrip().startswith("```"):
        return FENCE_ADVICE
    return next((advice for pattern, advice in _ADVICE if re.search(pattern, cause)), _USUAL_ADVICE)


def _lines(text: str) -> dict[Place, int]:
    """tomllib keeps no positions. Reading headers and keys again is close enough for an error message."""
    lines: dict[Place, int] = {}
    table: Place = ()
    for number, line in enumerate(text.split("\n"), 1):
        if header := re.match(r"\s*\[+([^\]]+)\]", line):
            place = table = _place(header[1])
        elif key := re.match(r"([^#=]+)=", line):
            place = table + _place(key[1])
        else:
            continue
        for length in range(1, min(len(place), 8) + 1):
            lines.setdefault(place[:length], number)
    return lines


def _place(dotted: str) -> Place:
    return tuple(plain_key("".join(parts)) for parts in _KEY.findall(dotted))
