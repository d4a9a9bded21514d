"""An event's facts, read with care: they come from a file or a daemon, perhaps damaged or of another release."""

from typing import Any

from linesim.record.call import Verdict
from linesim.reports.text import STYLES, one_line

MOST_CHARACTERS = 2000
_LARGEST = 1e12


class Facts:
    """What is missing, or of the wrong type, reads as None or as empty. Text is made safe for a terminal."""

    def __init__(self, facts: object) -> None:
        self._facts: dict[str, Any] = facts if isinstance(facts, dict) else {}

    def text(self, name: str) -> str | None:
        value = self._facts.get(name)
        if not isinstance(value, str):
            return None
        return one_line(value[:MOST_CHARACTERS]) + "…" * (len(value) > MOST_CHARACTERS)

    def number(self, name: str) -> float | None:
        value = self._facts.get(name)
        return value if _is_number(value) else None

    def whole(self, name: str) -> int | None:
        return None if (value := self.number(name)) is None else round(value)

    def wholes(self, name: str) -> list[int]:
        return [round(value) for value in self._list(name) if _is_number(value)]

    def each(self, name: str) -> list["Facts"]:
        return [Facts(value) for value in self._list(name)]

    def flag(self, name: str, default: bool = False) -> bool:
        return bool(self._facts.get(name, default))

    def verdict(self) -> Verdict:
        """One that is not known is never taken for held."""
        return found if (found := self.text("verdict")) in STYLES else "not_judged"

    def _list(self, name: str) -> list[Any]:
        value = self._facts.get(name)
        return value if isinstance(value, list) else []


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and abs(value) < _LARGEST
