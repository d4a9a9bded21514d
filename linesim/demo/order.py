"""Taking an order, and the caller's second thoughts about it."""

import re
from typing import Any

from rapidfuzz import fuzz

from linesim.demo.hearing import Heard, count
from linesim.demo.menu import Dish, Mention, mentions
from linesim.demo.phrases import Say

_CHANGE = "make|change|switch|swap|replace|instead|rather"
_REMOVE = re.compile(r"\b(remove|cancel|drop|forget|without|skip|take off|no more|not want|not the)\b")
_MORE = re.compile(r"\b(add|another|more|extra)\b")
_BETWEEN = {"order", "orders", "portion", "portions", "of", "the", "more", "extra", "your"}
_WAYS = {
    "pickup": "pick ?up|pick (?:it|them|that) up|take ?(?:out|away)|carry ?out|collect(?:ion)?",
    "delivery": "deliver(?:y|ed)?",
}
_WAY_LIKENESS = 66  # low, because only two answers can be meant


class Order:
    tool = "place_order"
    done = Say.ORDERED

    def __init__(self) -> None:
        self._items: dict[Dish, int] = {}
        self._latest: Dish | None = None
        self._fulfillment: str | None = None

    def is_meant(self, heard: Heard) -> bool:
        return bool(heard.has("|".join(["order", *_WAYS.values()])) or mentions(heard.words))

    def take(self, heard: Heard, asked: str | None) -> list[str] | None:
        way = _fulfillment(heard, asked=asked == Say.PICKUP_OR_DELIVERY)
        self._fulfillment = way or self._fulfillment
        named = mentions(heard.words)
        if self._swap(heard, named) or self._add(heard, named) or self._recount(heard):
            self._items = {dish: quantity for dish, quantity in self._items.items() if quantity > 0}
            if self._latest not in self._items:
                self._latest = next(reversed(self._items), None)
            return self._listed() if self.question() else []
        return [] if way else None

    def question(self) -> str | None:
        if not self._items:
            return Say.WHICH_DISH
        return None if self._fulfillment else Say.PICKUP_OR_DELIVERY

    def read_back(self) -> list[str]:
        total = sum(dish.dollars * quantity for dish, quantity in self._items.items())
        return [*self._listed(), f"That's ${total}, for {self._fulfillment}."]

    def arguments(self) -> dict[str, Any]:
        items = [{"name": dish.name, "qty": quantity} for dish, quantity in self._items.items()]
        return {"fulfillment": self._fulfillment, "items": items}

    def _listed(self) -> list[str]:
        parts = [dish.spoken(quantity) for dish, quantity in self._items.items()]
        return [
            f"And {part}." if 0 < index == len(parts) - 1 else f"{part}." for index, part in enumerate(parts)
        ]

    def _swap(self, heard: Heard, named: list[Mention]) -> bool:
        """As in "make one of them kung pao", or "fried rice instead of the noodles"."""
        some = heard.has(r"(\d\d?|won) of (?:them|those|these|the)")
        if not named or not (heard.has(_CHANGE) or (some and not some[0].endswith("the"))):
            return False
        if len(named) == 2 and heard.has("instead of|rather than"):
            old, new = named[1].dish, named[0]
        elif len(named) == 2 and heard.has("change|switch|swap|replace|of the"):
            old, new = named[0].dish, named[1]
        elif len(named) == 1 and self._latest and (some or named[0].dish not in self._items):
            old, new = self._latest, named[0]
        else:
            return False
        if old not in self._items or old == new.dish:
            return False
        moved = min(count(some[1]) or 1, self._items[old]) if some else self._items[old]
        self._items[old] -= moved
        self._items[new.dish] = self._items.get(new.dish, 0) + ((not some and _quantity(heard, new)) or moved)
        self._latest = new.dish
        return True

    def _add(self, heard: Heard, named: list[Mention]) -> bool:
        """Naming a dish again corrects its number, unless the caller asks for more."""
        start = 0
        for mention in named:
            before = " ".join(heard.words[start : mention.start])
            had, quantity = self._items.get(mention.dish, 0), _quantity(heard, mention)
            if _REMOVE.search(before):
                self._items[mention.dish] = had - (quantity or had)
            elif _MORE.search(before):
                self._items[mention.dish] = had + (quantity or 1)
            else:
                after = re.match(r"(?:to )?(\d\d?)$", " ".join(heard.words[mention.stop :]))
                self._items[mention.dish] = quantity or (after and count(after[1])) or had or 1
            self._latest, start = mention.dish, mention.stop
        return bool(named)

    def _recount(self, heard: Heard) -> bool:
        """As in "make that three", or "no, fifteen"."""
        found = heard.has(
            r"(?:make (?:it|that)|change (?:it|that) to|i said|no|only|just) (\d\d?)(?! of| sec)"
        )
        found = found or heard.has(r"^(\d\d?)(?: not \d+| please)?$")
        if not found or not self._latest:
            return False
        self._items[self._latest] = int(found[1])
        return True


def _quantity(heard: Heard, mention: Mention) -> int | None:
    before = [word for word in heard.words[: mention.start] if word not in _BETWEEN]
    if not before:
        return None
    if before[-1].isdigit():
        return int(before[-1]) if len(before[-1]) <= 3 else None
    if before[-1] in ("couple", "dozen"):
        return 2 if before[-1] == "couple" else 12
    # "To" and "for" are numbers in "get to orange chickens", and not in "like to order" or "change it to".
    adjacent = heard.words[mention.start - 1] in (before[-1], "orders", "of", "more")
    preposition = heard.has("change|switch|swap|(ask|asked|(an|my|the) order) for")
    return count(before[-1]) if adjacent and not preposition else None


def _fulfillment(heard: Heard, *, asked: bool) -> str | None:
    for way, pattern in _WAYS.items():
        if heard.has(pattern) and not heard.has(f"(?:not|instead of) (?:for )?(?:{pattern})"):
            return way
    if asked and (answer := heard.has(r"for (\w+(?: \w+)?)")):
        letters = answer[1].replace(" ", "")
        return next((way for way in _WAYS if fuzz.ratio(letters, way) >= _WAY_LIKENESS), None)
    return None
