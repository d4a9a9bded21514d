"""The dishes, and how to find them in what a recogniser wrote."""

from dataclasses import dataclass
from typing import NamedTuple

from rapidfuzz import fuzz

_LIKENESS = 80
_LONGEST_NAME_WORDS = 3


@dataclass(frozen=True)
class Dish:
    name: str
    dollars: int
    one: str
    many: str
    also: tuple[str, ...] = ()
    """What else it is called, or is often taken for."""

    def spoken(self, quantity: int) -> str:
        return f"{quantity} {self.one if quantity == 1 else self.many}"


MENU = (
    Dish("orange_chicken", 12, "orange chicken", "orange chickens"),
    Dish(
        "kung_pao_chicken", 13, "kung pao chicken", "kung pao chickens", ("kung pao", "kung pow", "come pal")
    ),
    Dish("spring_rolls", 2, "spring roll", "spring rolls", ("egg rolls",)),
    Dish("fried_rice", 9, "fried rice", "fried rice", ("fry rice",)),
    Dish("beef_noodles", 14, "beef noodles", "beef noodles", ("noodles",)),
    Dish("pork_dumplings", 1, "pork dumpling", "pork dumplings", ("dumplings",)),
    Dish("wonton_soup", 6, "wonton soup", "wonton soups", ("wonton",)),
)


class Mention(NamedTuple):
    start: int
    stop: int
    dish: Dish


def mentions(words: list[str]) -> list[Mention]:
    """In the order spoken. Where two overlap, the closer match wins, and then the longer."""
    scored = [
        (score, stop - start, Mention(start, stop, dish))
        for start in range(len(words))
        for stop in range(start + 1, min(start + _LONGEST_NAME_WORDS, len(words)) + 1)
        for dish in MENU
        if (score := _likeness("".join(words[start:stop]), dish)) >= _LIKENESS
    ]
    kept: list[Mention] = []
    for *_, mention in sorted(scored, key=lambda each: each[:2], reverse=True):
        if all(mention.stop <= other.start or other.stop <= mention.start for other in kept):
            kept.append(mention)
    return sorted(kept, key=lambda mention: mention.start)


def _likeness(letters: str, dish: Dish) -> float:
    if not letters.isalpha():
        return 0
    return max(fuzz.ratio(letters, name.replace(" ", "")) for name in (dish.one, dish.many, *dish.also))
