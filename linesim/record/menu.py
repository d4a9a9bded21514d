"""The tree of a keypad menu, as `linesim explore` found it."""

from collections.abc import Iterator
from typing import Literal

from pydantic import Field

from linesim.record.call import Verdict
from linesim.record.stored import StoredModel

MenuOutcome = Literal[
    "menu", "loop", "data", "question", "message", "ending", "transfer",
    "dead_end", "unknown", "not_pressed", "unexplored",
]  # fmt: skip
"""What a key led to. `data` asks for digits or a recording, and `question` asks the caller to speak. After a `message`
the agent stays on the line, and after an `ending` it hangs up. `unknown` is a failure or a doubt of linesim's own."""

_VERDICTS: dict[MenuOutcome, Verdict] = {
    "dead_end": "broken",
    "unknown": "not_judged",
    "unexplored": "not_judged",
    "not_pressed": "skipped",
}


class MenuNode(StoredModel):
    """The greeting, or one choice of a menu and what it led to."""

    keys: str = ""
    """The keys that lead here from the greeting, one character each."""
    label: str = ""
    """The words with which the menu offered the last of those keys."""
    outcome: MenuOutcome = "unexplored"
    reason: str = ""
    text: str = ""
    """What the agent said here."""
    call: str | None = None
    at_ms: int | None = None
    """When the agent's words begin in that call's recording."""
    length_ms: int = 0
    longest_pause_ms: int = 0
    transferred_to: str | None = None
    unread: int = 0
    """How many more choices the menu seemed to offer, whose keys could not be made out."""
    choices: list["MenuNode"] = Field(default=[])

    @property
    def verdict(self) -> Verdict:
        return _VERDICTS.get(self.outcome, "not_judged" if self.unread else "held")

    @property
    def name(self) -> str:
        return "-".join(self.keys) or "the greeting"

    @property
    def menu_name(self) -> str:
        return f"the menu at {self.name}" if self.keys else "the first menu"

    def walk(self) -> Iterator["MenuNode"]:
        """Yield the node, and then all that are under it, depth first."""
        yield self
        for choice in self.choices:
            yield from choice.walk()

    def path_to(self, keys: str) -> list["MenuNode"]:
        """Return the nodes from this one down to the one that the keys lead to."""
        return [node for node in self.walk() if keys.startswith(node.keys)]
