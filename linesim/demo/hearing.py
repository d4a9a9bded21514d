"""One thing that the caller said, as a recogniser wrote it down: perhaps with errors and stray words."""

import re

from linesim.speech.words import words

_SOUNDS_LIKE = {"won": 1, "to": 2, "too": 2, "tree": 3, "free": 3, "for": 4, "fore": 4, "ate": 8}
_SHORT_ANSWER_WORDS = 5


class Heard:
    def __init__(self, text: str) -> None:
        self.text = text
        self.words = [word.text for word in words(text)]
        self.plain = " ".join(self.words)
        """Lower case, with numbers in figures, contractions written out and no punctuation."""

    def has(self, pattern: str) -> re.Match[str] | None:
        """Finds whole words."""
        return re.search(rf"(?<!\S)(?:{pattern})(?!\S)", self.plain)

    @property
    def is_short(self) -> bool:
        return len(self.words) <= _SHORT_ANSWER_WORDS

    @property
    def refuses(self) -> bool:
        return bool(self.has("no(?! problem)|nope|nah|not|wrong|incorrect"))

    @property
    def agrees(self) -> bool:
        agreement = "yes|yeah|yep|yup|correct|right|sure|okay|perfect|sounds good|go ahead|please do"
        return bool(self.has(agreement)) and not self.refuses and not self.has("but|wait|actually")


def count(word: str) -> int | None:
    """The number that a word stands for, in a place where a small number is due."""
    if word.isdigit():
        return (int(word) or None) if len(word) <= 2 else None
    return _SOUNDS_LIKE.get(word)
