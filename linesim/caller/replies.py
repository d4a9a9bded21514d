"""Decides during a call whether the agent's reply asks for an answer that the golden has ready."""

from collections.abc import Sequence

from linesim.language.words import contains
from linesim.scenarios.when import WhenRule


class WhenRules:
    """A golden's `when` rules, each of which may be used only so often."""

    def __init__(self, rules: Sequence[WhenRule], language: str) -> None:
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
