"""The tasks that the demo agent carries out: booking a table, taking a number to call back, and taking an order."""

import re
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from rapidfuzz import fuzz

from linesim.demo.language import CallerText, Prompt, small_number

_OPENS, _CLOSES = "11:00", "22:00"
_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_DAYS = {day: day for day in (*_WEEKDAYS, "today", "tomorrow")} | {"tonight": "today"}
_DAY_SIMILARITY = 82

_BOOKING_QUESTIONS = {
    "party_size": Prompt.HOW_MANY_PEOPLE,
    "day": Prompt.WHICH_DAY,
    "time": Prompt.WHAT_TIME,
    "name": Prompt.WHAT_NAME,
}
_PEOPLE = "people|persons?|guests?|adults|of us"
# "Seven thirty" and "7:30" arrive as 730, and "7.30" as 7.3.
_CLOCK = r"(?P<hour>[01]?\d|2[0-3])(?P<minute>[0-5]\d|\.[0-5]\d?)?(?: (?P<half>[ap]m))?"
_BOOKING_CHANGE = "make (?:it|that)|change (?:it|that) to"
_NAME_CUE = r"(?i)\b(?:under(?: the name(?: of)?)?|name(?: is|'s| of| to)?|this is)\b[,:]? "
_ANSWER_CUE = r"(?i)^\W*(?:(?:yes|sure|oh|um|uh|it's|it is|that's|i'm|i am|for)\b\W*)*"
_NOT_NAMES = re.compile(
    r"a|an|and|at|for|on|the|is|it|i|we|my|to|please|thanks?|yes|no|not|okay|what|sorry|wait|wrong|hello|"
    rf"bye|goodbye|can|could|make|change|actually|{'|'.join(_DAYS)}"
)

_PHONE_NUMBER = r"\d(?: ?\d){6,14}"
_DIGITS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
_KEY_NAMES = {"*": "star", "#": "pound"}

_DISH_SIMILARITY = 80
_LONGEST_NAME_WORDS = 3

_ORDER_CHANGE = "make|change|switch|swap|replace|instead|rather"
_REMOVE = re.compile(r"\b(remove|cancel|drop|forget|without|skip|take off|no more|not want|not the)\b")
_MORE = re.compile(r"\b(add|another|more|extra)\b")
_FILLER_WORDS = {"order", "orders", "portion", "portions", "of", "the", "more", "extra", "your"}
_FULFILLMENTS = {
    "pickup": "pick ?up|pick (?:it|them|that) up|take ?(?:out|away)|carry ?out|collect(?:ion)?",
    "delivery": "deliver(?:y|ed)?",
}
_FULFILLMENT_SIMILARITY = 66  # This is low, because there are only two possible answers.


class DialogueTask(Protocol):
    """A task for which the agent collects facts, reads them back, and calls a tool once the caller agrees."""

    @property
    def tool(self) -> str: ...

    @property
    def confirmation(self) -> str:
        """Return what the agent says after it has called the tool."""

    def is_requested(self, heard: CallerText) -> bool:
        """Return whether the caller asks for this task."""

    def collect(self, heard: CallerText, asked: str | None) -> list[str] | None:
        """Store the facts in a line, which may answer `asked`. Return any remarks, or None if it has no facts."""

    def question(self) -> str | None:
        """Return the question for the next missing fact, or None if none is missing."""

    def read_back(self) -> list[str]: ...

    def arguments(self) -> dict[str, Any]: ...


class BookingTask:
    """Books a table. It takes the party size, the day, the time and the name in any order."""

    tool = "book_table"
    confirmation = Prompt.BOOKED

    def __init__(self) -> None:
        self._facts: dict[str, Any] = {}

    def is_requested(self, heard: CallerText) -> bool:
        return bool(heard.has("book|booking|reserve|reservation|table"))

    def collect(self, heard: CallerText, asked: str | None) -> list[str] | None:
        time = _time(heard, bare=asked == Prompt.WHAT_TIME)
        size = _party_size(heard, bare=asked == Prompt.HOW_MANY_PEOPLE and not time)
        if not time and not size and (change := heard.has(rf"(?:{_BOOKING_CHANGE}) (\d\d?)")):
            time, size = self._correct_time_or_size(int(change[1]))
        found = {"party_size": size, "day": _day(heard), "time": time}
        found["name"] = _name(heard, bare=asked == Prompt.WHAT_NAME and not any(found.values()))
        self._facts |= {fact: value for fact, value in found.items() if value}
        if time and not _OPENS <= time < _CLOSES:
            del self._facts["time"]
            return [Prompt.CLOSED_THEN]
        return [] if any(found.values()) else None

    def question(self) -> str | None:
        return next(
            (question for fact, question in _BOOKING_QUESTIONS.items() if fact not in self._facts), None
        )

    def read_back(self) -> list[str]:
        size, day, time, name = self.arguments().values()
        day = f"on {day.title()}" if day in _WEEKDAYS else day
        return [f"A table for {size}.", f"That's {day} at {int(time[:2]) % 12 or 12}{time[2:]}, for {name}."]

    def arguments(self) -> dict[str, Any]:
        return {fact: self._facts[fact] for fact in _BOOKING_QUESTIONS}

    def _correct_time_or_size(self, number: int) -> tuple[str | None, int | None]:
        """Apply a bare "make it eight" to the hour or to the party size, whichever is closer."""
        time, size = self._facts.get("time"), self._facts.get("party_size", 0)
        if time and abs(_evening_hour(number) - int(time[:2])) < abs(number - size):
            return f"{_evening_hour(number):02}:00", None
        return None, number


def _party_size(heard: CallerText, *, bare: bool) -> int | None:
    patterns = [
        rf"(\w+) (?:{_PEOPLE})",
        r"(?:table for|party of|group of) (\d+|too?|fore?)(?! [ap]m)",
        r"(?:for|we are) (\d+)(?! [ap]m)",
        *([r"(\d+)", r"^(\w+)(?: please)?$"] if bare else []),
    ]
    sizes = (small_number(found[1]) for pattern in patterns if (found := heard.has(pattern)))
    return next(filter(None, sizes), None)


def _day(heard: CallerText) -> str | None:
    """Return the day that was said. A recogniser may split it, as in "to more row"."""
    wanted = re.sub(r"\bnot (on )?\w+", "", heard.plain).split()
    runs = ["".join(wanted[start : start + length]) for length in (1, 2, 3) for start in range(len(wanted))]
    scored = [(fuzz.ratio(run, day), day) for run in runs for day in _DAYS]
    similarity, day = max(scored, key=lambda each: each[0], default=(0, ""))
    return _DAYS[day] if similarity >= _DAY_SIMILARITY else None


def _time(heard: CallerText, *, bare: bool) -> str | None:
    patterns = [
        rf"(?:at|around|about|time to) {_CLOCK}(?! (?:{_PEOPLE}))",
        rf"(?=\S+ [ap]m|\d\d?(?:\.\d|15|30|45)){_CLOCK}",
        *([rf"{_CLOCK}(?! (?:{_PEOPLE}))"] if bare else []),
    ]
    if not (found := next(filter(None, map(heard.has, patterns)), None)):
        return None
    hour, minute = int(found["hour"]), (found["minute"] or "").lstrip(".").ljust(2, "0")
    half = found["half"] or ("am" if heard.has("morning") else None)
    hour = hour % 12 + (12 if half == "pm" else 0) if half and hour <= 12 else _evening_hour(hour)
    return f"{hour:02}:{minute}"


def _evening_hour(hour: int) -> int:
    return hour + 12 if 1 <= hour <= 10 else hour


def _name(heard: CallerText, *, bare: bool) -> str | None:
    """Return the name that was said. It is read from the written text, where punctuation shows its end."""
    text = heard.text.replace("’", "'")
    cue = re.search(_NAME_CUE, text) or (re.search(_ANSWER_CUE, text) if bare and heard.is_short else None)
    found = cue and re.match(r"([^\W\d][\w'-]*)(?: ([^\W\d][\w'-]*))?", text[cue.end() :])
    if not found or _NOT_NAMES.fullmatch(found[1].lower()):
        return None
    parts = [part for part in found.groups() if part and not _NOT_NAMES.fullmatch(part.lower())]
    return " ".join(part[0].upper() + part[1:] for part in parts)


def spell_keys(keys: str) -> str:
    return " ".join(_DIGITS[int(key)] if key.isdigit() else _KEY_NAMES.get(key, key) for key in keys)


class CallbackTask:
    """Takes a phone number to call back."""

    tool = "request_callback"
    confirmation = Prompt.WILL_CALL

    def __init__(self) -> None:
        self._phone = ""

    def is_requested(self, heard: CallerText) -> bool:
        return bool(
            heard.has(r"callback|(call|ring|phone) (\w+ )?back|(call|reach) me (at|on)|(my|phone) number")
        )

    def collect(self, heard: CallerText, asked: str | None) -> list[str] | None:
        if not (number := heard.has(_PHONE_NUMBER)):
            return None
        self._phone = number[0].replace(" ", "")
        return []

    def question(self) -> str | None:
        return None if self._phone else Prompt.WHAT_NUMBER

    def read_back(self) -> list[str]:
        last_two_groups = 7 if len(self._phone) <= 10 else 8
        groups = self._phone[:-last_two_groups], self._phone[-last_two_groups:-4], self._phone[-4:]
        spoken = ", ".join(spell_keys(group) for group in groups if group)
        return [f"Your number is {spoken}."]

    def arguments(self) -> dict[str, Any]:
        return {"phone": self._phone}


@dataclass(frozen=True)
class Dish:
    """One item on the menu."""

    name: str
    dollars: int
    singular: str
    plural: str
    aliases: tuple[str, ...] = ()  # These are its other names, and common mishearings.

    def spoken(self, quantity: int) -> str:
        return f"{quantity} {self.singular if quantity == 1 else self.plural}"


_KUNG_PAO_ALIASES = ("kung pao", "kung pow", "come pal")
_MENU = (
    Dish("orange_chicken", 12, "orange chicken", "orange chickens"),
    Dish("kung_pao_chicken", 13, "kung pao chicken", "kung pao chickens", _KUNG_PAO_ALIASES),
    Dish("spring_rolls", 2, "spring roll", "spring rolls", ("egg rolls",)),
    Dish("fried_rice", 9, "fried rice", "fried rice", ("fry rice",)),
    Dish("beef_noodles", 14, "beef noodles", "beef noodles", ("noodles",)),
    Dish("pork_dumplings", 1, "pork dumpling", "pork dumplings", ("dumplings",)),
    Dish("wonton_soup", 6, "wonton soup", "wonton soups", ("wonton",)),
)


class DishMention(NamedTuple):
    """A dish, and the range of words that name it."""

    start: int
    stop: int
    dish: Dish


def find_dishes(words: list[str]) -> list[DishMention]:
    """Return the dishes in the order spoken. Of two that overlap, the closer match wins, then the longer."""
    scored = [
        (score, stop - start, DishMention(start, stop, dish))
        for start in range(len(words))
        for stop in range(start + 1, min(start + _LONGEST_NAME_WORDS, len(words)) + 1)
        for dish in _MENU
        if (score := _dish_similarity("".join(words[start:stop]), dish)) >= _DISH_SIMILARITY
    ]
    kept: list[DishMention] = []
    for *_, mention in sorted(scored, key=lambda each: each[:2], reverse=True):
        if all(mention.stop <= other.start or other.stop <= mention.start for other in kept):
            kept.append(mention)
    return sorted(kept, key=lambda mention: mention.start)


def _dish_similarity(letters: str, dish: Dish) -> float:
    if not letters.isalpha():
        return 0
    return max(
        fuzz.ratio(letters, name.replace(" ", "")) for name in (dish.singular, dish.plural, *dish.aliases)
    )


class OrderTask:
    """Takes an order for food, and the caller's corrections to it."""

    tool = "place_order"
    confirmation = Prompt.ORDERED

    def __init__(self) -> None:
        self._items: dict[Dish, int] = {}
        self._latest: Dish | None = None
        self._fulfillment: str | None = None

    def is_requested(self, heard: CallerText) -> bool:
        return bool(heard.has("|".join(["order", *_FULFILLMENTS.values()])) or find_dishes(heard.words))

    def collect(self, heard: CallerText, asked: str | None) -> list[str] | None:
        way = _fulfillment(heard, asked=asked == Prompt.PICKUP_OR_DELIVERY)
        self._fulfillment = way or self._fulfillment
        named = find_dishes(heard.words)
        if self._swap(heard, named) or self._add(heard, named) or self._change_quantity(heard):
            self._items = {dish: quantity for dish, quantity in self._items.items() if quantity > 0}
            if self._latest not in self._items:
                self._latest = next(reversed(self._items), None)
            return self._listed() if self.question() else []
        return [] if way else None

    def question(self) -> str | None:
        if not self._items:
            return Prompt.WHICH_DISH
        return None if self._fulfillment else Prompt.PICKUP_OR_DELIVERY

    def read_back(self) -> list[str]:
        total = sum(dish.dollars * quantity for dish, quantity in self._items.items())
        return [*self._listed(), f"That's ${total}, for {self._fulfillment}."]

    def arguments(self) -> dict[str, Any]:
        items = [{"name": dish.name, "qty": quantity} for dish, quantity in self._items.items()]
        return {"fulfillment": self._fulfillment, "items": items}

    def _listed(self) -> list[str]:
        parts = [dish.spoken(quantity) for dish, quantity in self._items.items()]
        if len(parts) > 1:
            parts[-1] = f"And {parts[-1]}"
        return [f"{part}." for part in parts]

    def _swap(self, heard: CallerText, named: list[DishMention]) -> bool:
        """Replace a dish, as in "make one of them kung pao" or "fried rice instead of the noodles"."""
        some = heard.has(r"(\d\d?|won) of (?:them|those|these|the)")
        if not named or not (heard.has(_ORDER_CHANGE) or (some and not some[0].endswith("the"))):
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
        moved = min(small_number(some[1]) or 1, self._items[old]) if some else self._items[old]
        self._items[old] -= moved
        self._items[new.dish] = self._items.get(new.dish, 0) + ((not some and _quantity(heard, new)) or moved)
        self._latest = new.dish
        return True

    def _add(self, heard: CallerText, named: list[DishMention]) -> bool:
        """Add or remove dishes. Naming a dish again corrects its quantity, unless the caller asks for more."""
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
                self._items[mention.dish] = quantity or (after and small_number(after[1])) or had or 1
            self._latest, start = mention.dish, mention.stop
        return bool(named)

    def _change_quantity(self, heard: CallerText) -> bool:
        """Change the quantity of the latest dish, as in "make that three" or "no, fifteen"."""
        correction = r"(?:make (?:it|that)|change (?:it|that) to|i said|no|only|just) (\d\d?)(?! of| sec)"
        found = heard.has(correction) or heard.has(r"^(\d\d?)(?: not \d+| please)?$")
        if not found or not self._latest:
            return False
        self._items[self._latest] = int(found[1])
        return True


def _quantity(heard: CallerText, mention: DishMention) -> int | None:
    before = [word for word in heard.words[: mention.start] if word not in _FILLER_WORDS]
    if not before:
        return None
    if before[-1].isdigit():
        return int(before[-1]) if len(before[-1]) <= 3 else None
    if before[-1] in ("couple", "dozen"):
        return 2 if before[-1] == "couple" else 12
    # "To" and "for" are numbers in "get to orange chickens", and not in "like to order" or "change it to".
    adjacent = heard.words[mention.start - 1] in (before[-1], "orders", "of", "more")
    preposition = heard.has("change|switch|swap|(ask|asked|(an|my|the) order) for")
    return small_number(before[-1]) if adjacent and not preposition else None


def _fulfillment(heard: CallerText, *, asked: bool) -> str | None:
    for way, pattern in _FULFILLMENTS.items():
        if heard.has(pattern) and not heard.has(f"(?:not|instead of) (?:for )?(?:{pattern})"):
            return way
    if asked and (answer := heard.has(r"for (\w+(?: \w+)?)")):
        letters = answer[1].replace(" ", "")
        return next(
            (way for way in _FULFILLMENTS if fuzz.ratio(letters, way) >= _FULFILLMENT_SIMILARITY), None
        )
    return None
