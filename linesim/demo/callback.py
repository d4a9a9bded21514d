"""Taking a phone number to call back."""

from typing import Any

from linesim.demo.hearing import Heard
from linesim.demo.phrases import Say

_NUMBER = r"\d(?: ?\d){6,14}"
_DIGITS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
_SIGNS = {"*": "star", "#": "pound"}


def spelt(keys: str) -> str:
    return " ".join(_DIGITS[int(key)] if key.isdigit() else _SIGNS.get(key, key) for key in keys)


class Callback:
    tool = "request_callback"
    done = Say.WILL_CALL

    def __init__(self) -> None:
        self._phone = ""

    def is_meant(self, heard: Heard) -> bool:
        return bool(
            heard.has(r"callback|(call|ring|phone) (\w+ )?back|(call|reach) me (at|on)|(my|phone) number")
        )

    def take(self, heard: Heard, asked: str | None) -> list[str] | None:
        if not (number := heard.has(_NUMBER)):
            return None
        self._phone = number[0].replace(" ", "")
        return []

    def question(self) -> str | None:
        return None if self._phone else Say.WHAT_NUMBER

    def read_back(self) -> list[str]:
        last_two_groups = 7 if len(self._phone) <= 10 else 8
        groups = self._phone[:-last_two_groups], self._phone[-last_two_groups:-4], self._phone[-4:]
        spoken = ", ".join(spelt(group) for group in groups if group)
        return [f"Your number is {spoken}."]

    def arguments(self) -> dict[str, Any]:
        return {"phone": self._phone}
