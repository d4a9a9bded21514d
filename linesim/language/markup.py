"""The marks `[spell Reyes]` and `[digits 4111]`, which tell the caller how to read a part of its line."""

import re

from linesim.language.dictation import read_code, read_letters
from linesim.language.spoken import name_day_first_dates
from linesim.language.tables import base_language

MAX_MARK_LENGTH = 100

_OPENING = r"\[\s{0,9}(spell|digits)(?![\w-]):?"
_MARK = re.compile(rf"(?<!\\){_OPENING}([^\[\]]*)(\]?)", re.IGNORECASE)
_ANY_OPENING = rf"{_OPENING}|\[\s*pause"
_ESCAPE = re.compile(rf"\\(?={_ANY_OPENING})", re.IGNORECASE)
_DIGITS = re.compile(r"[\d\s()+*#./-]*")
_EXAMPLES = {"spell": "[spell Reyes]", "digits": "[digits 4111]"}


def validate_marks(text: str) -> str:
    """Return the text, or raise `ValueError` if one of its marks is malformed."""
    for mark in _MARK.finditer(text):
        if problem := _problem(mark):
            raise ValueError(problem)
    return text


def escape_marks(text: str) -> str:
    """Put a backslash before whatever looks like a mark, so that it stays text."""
    return re.sub(rf"(?i)(?={_ANY_OPENING})", r"\\", text)


def plain_text(text: str) -> str:
    """Return the text as it would be typed in a chat: "R-E-Y-E-S" for spelled letters, and "4111" for digits."""
    return _ESCAPE.sub("", _MARK.sub(lambda mark: mark[0] if _problem(mark) else _plain(mark), text))


def read_marks(text: str, language: str) -> str:
    """Return the text with each mark replaced by the words that a voice must say for it.

    A voice does not know the call's region, so a date that the region reads day first gets its month's name here.
    """

    def read(mark: re.Match[str]) -> str:
        if _problem(mark):
            return mark[0]
        reader = read_letters if mark[1].lower() == "spell" else read_code
        before, after = _neighbours(mark)
        said = reader(mark[2].strip(), base_language(language))
        return f"{' ' if before.isalnum() else ''}{said}{', ' if after.isalnum() or after == '[' else ''}"

    text = _MARK.sub(read, re.sub(rf"(?i)(?<=\]) (?={_OPENING})", ", ", text))
    return name_day_first_dates(_ESCAPE.sub("", text), language)


def split_words(text: str) -> list[str]:
    """Split the text at spaces, but keep each mark whole."""
    return [word[0] for word in re.finditer(rf"(?i)(?:{_MARK.pattern}|\S)+", text)]


def marks_in(text: str) -> dict[str, str]:
    """Return each well-formed mark of the text, under its plain form."""
    return {plain_text(mark[0]): mark[0] for mark in _MARK.finditer(text) if not _problem(mark)}


def with_marks(text: str, marks: dict[str, str]) -> str:
    """Put the marks back wherever the text has one of their plain forms."""
    if not marks:
        return text
    forms = "|".join(map(re.escape, sorted(marks, key=len, reverse=True)))
    return re.sub(
        rf"(?<![\w$€£-])(?<!\d[.,:])(?:{forms})(?![\w-]|[.,:]\d)", lambda form: marks[form[0]], text
    )


def _problem(mark: re.Match[str]) -> str | None:
    kind, content = mark[1].lower(), mark[2].strip()
    example = _EXAMPLES[kind]
    if not mark[3]:
        return f'"[{kind}" is not closed. End it with "]" before any other "[", as in {example}.'
    if not any(map(str.isalnum, content)):
        return f"[{kind}] has nothing to read. Write it as in {example}."
    if len(content) > MAX_MARK_LENGTH:
        return f"[{kind}] holds {MAX_MARK_LENGTH} characters at most. Split it."
    if kind == "digits" and not _DIGITS.fullmatch(content):
        return f'[digits] holds digits, and "{content}" has more than that. For letters, use [spell].'
    return None


def _plain(mark: re.Match[str]) -> str:
    """Only a name is written letter by letter. An ID or a part of an address is typed as it is."""
    content = " ".join(mark[2].split())
    if mark[1].lower() == "digits" or re.search(r"[\d@._/]", content) or "@" in _neighbours(mark):
        return content
    return re.sub(r"(?<=\w)(?=\w)", "-", content.upper())


def _neighbours(mark: re.Match[str]) -> tuple[str, str]:
    return mark.string[max(0, mark.start() - 1) : mark.start()], mark.string[mark.end() : mark.end() + 1]
