"""An agent's prompt, and the rules that a model finds in it. A rule counts only if it quotes the prompt."""

import re
from dataclasses import dataclass
from pathlib import Path

import regex

from linesim.config.secrets import Secrets
from linesim.userfiles.text import FileError, read_text

MAX_RULES = 100

_MAX_CHARACTERS = 100_000
_MIN_QUOTED_WORDS, _MAX_QUOTED_WORDS = 2, 120
_WORD = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]|[\p{L}\p{M}\p{N}]+")
_SENTENCE = re.compile(r"\S.*?(?:[.!?](?=\s+[^\sa-z])|[。।]|$)", re.MULTILINE)
_WRITTEN_SECRET = re.compile(
    r"\b((?:sk|pk|rk|ghp|xox[a-z])[-_][\w-]{16,})"
    r"|(?i:bearer |(?:key|token|secret|password)[\"']?(?: is | ?[:=] ?))[\"'`]?"
    r"((?=[^\s\"'`]{0,200}\d)[^\s\"'`]{8,}(?<![.,;]))"
)


@dataclass(frozen=True)
class PromptPassage:
    """A part of the prompt, in the prompt's own spelling."""

    start: int
    end: int
    line: int
    text: str


class Prompt:
    """The text of an agent's prompt."""

    def __init__(self, text: str) -> None:
        self.text = text
        self._matches = list(_WORD.finditer(text))
        self._words = [match[0].casefold() for match in self._matches]

    @classmethod
    def load(cls, path: Path, secrets: Secrets) -> "Prompt":
        """Read the prompt without its secrets, so that neither a model nor a draft can get one."""
        text = read_text(path)
        if len(text) > _MAX_CHARACTERS:
            raise FileError(path, None, f"has over {_MAX_CHARACTERS:,} characters. Give one part at a time.")
        if not _WORD.search(text):
            raise FileError(path, None, "has no words. Give the file that holds the agent's prompt.")
        register_written_secrets(text, secrets)
        return cls(secrets.redact(text))

    def find(self, quotation: str) -> PromptPassage | None:
        """Return the passage that has exactly these words. Letter case, spacing and punctuation may differ."""
        words = [word.casefold() for word in _WORD.findall(quotation)]
        if not _MIN_QUOTED_WORDS <= len(words) <= _MAX_QUOTED_WORDS:
            return None
        for at, word in enumerate(self._words):
            if word == words[0] and self._words[at : at + len(words)] == words:
                start, end = self._matches[at].start(), self._matches[at + len(words) - 1].end()
                # The sign of "$5" or "10%" is no word, and belongs to the rule.
                start -= len(regex.findall(r"\p{Sc}", self.text[max(start - 1, 0) : start]))
                return self._passage(start, end + len(regex.findall(r"[\p{Sc}%]", self.text[end : end + 1])))
        return None

    def unquoted(self, rules: list[PromptPassage]) -> list[PromptPassage]:
        """Return the sentences of which the rules quote half or less. Headings and single words are left out."""
        quoted = {at for rule in rules for at in range(rule.start, rule.end)}
        return [
            self._passage(*found.span())
            for found in _SENTENCE.finditer(self.text)
            if len(starts := [found.start() + word.start() for word in _WORD.finditer(found[0])]) > 1
            and not found[0].startswith("#")
            and 2 * len(quoted.intersection(starts)) <= len(starts)
        ]

    def _passage(self, start: int, end: int) -> PromptPassage:
        return PromptPassage(
            start, end, self.text.count("\n", 0, start) + 1, " ".join(self.text[start:end].split())
        )


def register_written_secrets(text: str, secrets: Secrets) -> None:
    """Register whatever the text itself presents as a key, a token or a password."""
    for found in _WRITTEN_SECRET.finditer(text):
        secrets.register(found[1] or found[2])
