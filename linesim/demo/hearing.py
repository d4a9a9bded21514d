"""One thing that the caller said, as a recogniser wrote it down: perhaps with errors and stray words."""

import re

from linesim.speech.words import words

_SOUNDS_LIKE = {"won": 1, "to": 2, "too": 2, "tree": 3, "free": 3, "for": 4, "fore": 4, "ate": 8}
_SHORT_ANSWER_WORDS = 5
_MURMUR = "^((m+|h+m+|m+h+m+|uh|huh|um|ah|oh|okay|yeah|right|sure|i see|thanks|thank you) ?)*$"
_CUT_IN = "no|wait|weight|stop|sorry|excuse me|(hold|hang) on|(just )?(a|1) (moment|second|sec|minute)|please"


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
    def is_murmur(self) -> bool:
        return bool(self.has(_MURMUR))

    @property
    def only_cuts_in(self) -> bool:
        """It asks for the floor, and says nothing yet. A bare "no" is an answer."""
        return bool(self.has(f"^(({_CUT_IN}) ?)+$")) and self.plain != "no"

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
