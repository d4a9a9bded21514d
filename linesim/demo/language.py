"""The demo agent's fixed prompts, and its reading of what the caller said."""

import re
from enum import StrEnum

from linesim.language.words import words

_SOUNDS_LIKE = {"won": 1, "to": 2, "too": 2, "tree": 3, "free": 3, "for": 4, "fore": 4, "ate": 8}
_SHORT_ANSWER_WORDS = 5
_BACKCHANNEL = "^((m+|h+m+|m+h+m+|uh|huh|um|ah|oh|okay|yeah|right|sure|i see|thanks|thank you) ?)*$"
_INTERRUPTION = (
    "no|wait|weight|stop|sorry|excuse me|(hold|hang) on|(just )?(a|1) (moment|seconds?|sec|minutes?)|please"
)


class Prompt(StrEnum):
    """The sentences that are synthesised before the first call. Every reply opens with one, so it starts at once."""

    WELCOME = "Golden Dragon, how can I help?"
    HOURS = "We open at eleven, and we close at ten."
    PARDON = "Sorry, I didn't catch that."
    AGAIN = "Could you say it again?"
    CHOICES = "I can take an order, or book a table."
    GO_ON = "Sure, go ahead."
    ANYTHING_ELSE = "Anything else?"
    STILL_THERE = "Are you still there?"
    NO_PROBLEM = "No problem."
    GOODBYE = "Thanks for calling, goodbye."

    NOTED = "All right."
    READING_BACK = "Let me check that."
    IS_THAT_RIGHT = "Is that right?"
    WHAT_TO_CHANGE = "What should I change?"

    HOW_MANY_PEOPLE = "For how many people?"
    WHICH_DAY = "Which day would you like?"
    WHAT_TIME = "What time would you like?"
    WHAT_NAME = "What name is it under?"
    CLOSED_THEN = "We are closed at that time."
    BOOKED = "Your table is booked."

    WHICH_DISH = "What would you like to order?"
    PICKUP_OR_DELIVERY = "Is that for pickup or delivery?"
    ORDERED = "Your order is placed."

    WHAT_NUMBER = "What is your phone number?"
    WILL_CALL = "We will call you back."

    SPECIALS = "We have three specials today."
    FIRST_SPECIAL = "The first is roast duck with plum sauce."
    SECOND_SPECIAL = "The second is steamed fish with ginger."
    THIRD_SPECIAL = "And the last is a hot and sour soup."
    OFFER = "Would you like to buy a gift card?"
    SOLD = "Your gift card will be at the counter."


class CallerText:
    """One thing that the caller said, as a recogniser wrote it, perhaps with errors and stray words."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.words = [word.text for word in words(text)]
        # This is in lower case, with numbers in figures, contractions written out and no punctuation.
        self.plain = " ".join(self.words)

    def has(self, pattern: str) -> re.Match[str] | None:
        """Search for the pattern as whole words."""
        return re.search(rf"(?<!\S)(?:{pattern})(?!\S)", self.plain)

    @property
    def is_short(self) -> bool:
        return len(self.words) <= _SHORT_ANSWER_WORDS

    @property
    def is_backchannel(self) -> bool:
        return bool(self.has(_BACKCHANNEL))

    @property
    def only_interrupts(self) -> bool:
        """Return whether the caller only asks the agent to stop. A bare "no" is an answer instead."""
        return bool(self.has(f"^(({_INTERRUPTION}) ?)+$")) and self.plain != "no"

    @property
    def refuses(self) -> bool:
        return bool(self.has("no(?! problem)|nope|nah|not|wrong|incorrect"))

    @property
    def agrees(self) -> bool:
        agreement = "yes|yeah|yep|yup|correct|right|sure|okay|perfect|sounds good|go ahead|please do"
        return bool(self.has(agreement)) and not self.refuses and not self.has("but|wait|actually")


def small_number(word: str) -> int | None:
    """Return the number that a word stands for, or sounds like, where a small number is expected."""
    if word.isdigit():
        return (int(word) or None) if len(word) <= 2 else None
    return _SOUNDS_LIKE.get(word)
