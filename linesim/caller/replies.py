"""Decides during a call whether the agent's reply asks for a repeat, or for an answer that the golden has ready."""

import re
from collections.abc import Sequence

from linesim.language.words import contains, words
from linesim.scenarios.golden import ConditionalAnswer

_ASKS_AGAIN = re.compile(
    r"\b(pardon|come again|1 more time|once more|(you|please) repeat|say (that |it |this )?again|what was that"
    r"|(did|could|can) not (quite )?(catch|get|hear|understand)|missed that|trouble (hearing|understanding)"
    r"|breaking up)\b|^(i am )?(sorry|excuse me)( (how|what|which|when|where|who|was that|did you say)\b|$)"
)


def asks_again(reply: str) -> bool:
    """Return whether an English reply asks the caller to repeat."""
    return _ASKS_AGAIN.search(" ".join(word.text for word in words(reply))) is not None


class WhenRules:
    """A golden's `when` rules, each of which may be used only so often."""

    def __init__(self, rules: Sequence[ConditionalAnswer], language: str) -> None:
        self._rules, self._language = rules, language
        self._left = [rule.times for rule in rules]

    def take(self, reply: str) -> int | None:
        """Return the index of the rule that answers the reply, and count one use of it."""
        for index, rule in enumerate(self._rules):
            spellings = (spelling for term in rule.asked for spelling in term)
            if self._left[index] and any(contains(reply, spelling, self._language) for spelling in spellings):
                self._left[index] -= 1
                return index
        return None
