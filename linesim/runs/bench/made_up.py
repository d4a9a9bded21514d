"""Items that belong to nobody. Numbers from 555-0100 to 555-0199 are kept for fiction."""

import itertools
from collections.abc import Callable, Sequence

import numpy as np

from linesim.line.chance import Chance
from linesim.runs.bench.items import Item
from linesim.runs.bench.tables import alternatives
from linesim.runs.bench.values import Kind

Draws = np.random.Generator

# After a name come other spellings of its sound. The control reads the last.
_GIVEN = (
    *(
        "Dana|Dayna",
        "Marcus|Markus",
        "Priya|Pria|Preeya",
        "Sean|Shawn|Shaun",
        "Elena|Alaina|Elaina",
        "Omar",
        "Grace",
    ),
    *(
        "Diego",
        "Naomi",
        "Victor|Viktor",
        "Aisha|Ayesha",
        "Siobhan|Shivon|Shavon",
        "Kenji",
        "Joaquin|Wakeen",
        "Helen",
    ),
)
_FAMILY = (
    *(
        "Reyes",
        "Patel",
        "Okafor",
        "Kowalski",
        "Fischer|Fisher",
        "Tanaka",
        "Murphy",
        "Alvarez",
        "Bennett|Bennet",
    ),
    *("Nguyen|Win|Wynn", "Schultz|Schulz|Shultz", "Hughes|Hewes", "Romano", "Lindgren", "Baker"),
)
_STREETS = ("Maple", "Juniper", "Willow", "Orchard", "Chestnut", "Lantern", "Falcon", "Granite", "Sycamore")
_WAYS = ("St.", "Ave.", "Rd.", "Dr.", "Blvd.", "Lane")
_AREAS = ("202", "212", "303", "312", "415", "503", "617", "718", "808", "919")
_PHONES = ("({}) 555-01{}", "{}-555-01{}", "{}.555.01{}", "{}55501{}")
_CODES = ("L9L9L9", "09999", "LL-0999", "999999", "9LL99L")
_LETTERS = "ABCDEFGHJKLMNPQRSTUVWXYZ"  # no I or O, as in most real codes


def made_up(kinds: Sequence[Kind], count: int, seed: int) -> list[Item]:
    """A larger count keeps the items of a smaller one. The ways of writing each kind take turns."""
    items: list[Item] = []
    for kind in kinds:
        draws, found = Chance(seed).of(kind, "items"), dict[Item, None]()
        while len(found) < count:
            found[Item.of(kind, _MAKERS[kind](draws, len(found)))] = None
        items += found
    return items


def _pick(draws: Draws, choices: Sequence[str]) -> str:
    return choices[int(draws.integers(len(choices)))]


def _filled(draws: Draws, pattern: str) -> str:
    """L is any letter, and 9 any digit."""
    return "".join(_pick(draws, {"L": _LETTERS, "9": "0123456789"}.get(each, each)) for each in pattern)


def _name(draws: Draws, turn: int) -> tuple[str, ...]:
    return tuple(
        map(" ".join, itertools.product(*(alternatives(_pick(draws, each)) for each in (_GIVEN, _FAMILY))))
    )


def _phone(draws: Draws, turn: int) -> tuple[str, ...]:
    return (_PHONES[turn % len(_PHONES)].format(_pick(draws, _AREAS), _filled(draws, "99")),)


def _code(draws: Draws, turn: int) -> tuple[str, ...]:
    return (_filled(draws, _CODES[turn % len(_CODES)]),)


def _address(draws: Draws, turn: int) -> tuple[str, ...]:
    street = f"{draws.integers(10, 10 ** (2 + turn % 3))} {_pick(draws, _STREETS)} {_pick(draws, _WAYS)}"
    flat, town = f", Apt. {draws.integers(1, 20)}{_pick(draws, 'ABCDF')}", _filled(draws, "09999")
    return (street + ("", flat, f", Springfield {town}")[turn % 3],)


_MAKERS: dict[Kind, Callable[[Draws, int], tuple[str, ...]]] = {
    "name": _name,
    "phone": _phone,
    "code": _code,
    "address": _address,
}
