"""What the voices are to read back: a value, in the sentence that an agent would send.

Items that belong to nobody. Numbers from 555-0100 to 555-0199 are kept for fiction.
"""

import itertools
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

import numpy as np

from linesim.bench.values import SHORT_FORMS, Kind, as_sounded, gives_back
from linesim.errors import suggest_name
from linesim.line.seeding import SeededRandom
from linesim.speech.spoken import base_language, expand_abbreviations
from linesim.userfiles.tables import TableRow, alternatives, read_rows

KINDS: tuple[Kind, ...] = get_args(Kind)

# None ends in a word that sounds like a digit or a letter.
_SENTENCES: dict[Kind, str] = {
    "name": "The booking is under {}.",
    "phone": "Your phone number is {}.",
    "code": "Your confirmation code is {}.",
    "address": "The address is {}.",
}
_OTHER_NAMES = {"phonenumber": "phone", "telephone": "phone", "addresses": "address"}
_COLUMNS = {"value": (), "kind": ("type",), "text": ("sentence",)}
_LONGEST_TEXT = 500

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


@dataclass(frozen=True)
class Item:
    kind: Kind
    spellings: tuple[str, ...]
    """The value as it is written, and then as a listener may spell the same sounds."""
    text: str
    language: str = "en"

    @classmethod
    def of(cls, kind: Kind, spellings: tuple[str, ...], language: str = "en") -> "Item":
        sentence = _SENTENCES[kind] if base_language(language) == "en" else "{}."
        return cls(kind, spellings, sentence.format(spellings[0].removesuffix(".")), language)

    def is_in(self, heard: str) -> bool:
        return gives_back(as_sounded(heard, self.kind), self.spellings, self.text, self.kind, self.language)

    @property
    def is_in_its_text(self) -> bool:
        return gives_back(self.text, self.spellings, self.text, self.kind, self.language)

    @property
    def dictated(self) -> str:
        """The text as one would dictate it, for the control: symbols one by one, and a name in its last spelling."""
        value = self.spellings[0]
        if self.kind == "phone":
            slowly = ", ".join(" ".join(group) for group in re.findall(r"\w+", value))
        elif self.kind == "code":
            slowly = ", ".join(filter(str.isalnum, value.upper()))
        elif self.kind == "name":
            slowly = self.spellings[-1]
        else:
            slowly = re.sub(r"\b\d{3,}\b", lambda found: " ".join(found[0]), value)
            if base_language(self.language) == "en":
                slowly = re.sub(r"\b(\w+)\b\.?", _in_full, expand_abbreviations(slowly))
        return self.text.replace(value, slowly)


def _in_full(word: re.Match[str]) -> str:
    return SHORT_FORMS.get(word[1].lower(), word[0])


def load_items(path: Path, language: str) -> list[Item]:
    return [_item(row, language) for row in read_rows(path, _COLUMNS)]


def kind_named(name: str) -> Kind:
    """Raises `ValueError` with the cure."""
    plain = re.sub(r"[\W_]", "", name.casefold())
    for kind in KINDS:
        if kind in (plain, plain.removesuffix("s"), _OTHER_NAMES.get(plain)):
            return kind
    raise ValueError(f'there is no kind "{name:.40}". {suggest_name(name[:40], KINDS)}')


def _item(row: TableRow, language: str) -> Item:
    if max(len(row.get("value")), len(row.get("text"))) > _LONGEST_TEXT:
        raise row.error(f"this is over {_LONGEST_TEXT} characters long. Give one value in a row.")
    spellings = alternatives(row.get("value"))
    if not spellings or not all(any(map(str.isalnum, each)) for each in spellings):
        raise row.error('the "value" has no letter or digit. Write what must be heard.')
    if re.fullmatch(r"\d[.,]\d+E\+\d+", spellings[0]):
        raise row.error(
            f"a spreadsheet has rounded this number to {spellings[0]}. Format its column as text."
        )
    try:
        kind = kind_named(row.get("kind")) if row.get("kind") else _guessed(spellings[0])
    except ValueError as error:
        raise row.error(str(error)) from None
    text = row.get("text")
    item = Item(kind, spellings, text, language) if text else Item.of(kind, spellings, language)
    if not item.is_in_its_text:
        raise row.error(f'the text "{item.text}" does not hold the value "{spellings[0]}". Make them agree.')
    return item


def _guessed(value: str) -> Kind:
    if re.fullmatch(r"[\d\s()+.\u2010-\u2015-]+", value) and sum(map(str.isdigit, value)) >= 7:
        return "phone"
    if not any(map(str.isdigit, value)):
        return "code" if value.isupper() and " " not in value else "name"
    return "address" if " " in value and re.search(r"[^\W\d]{4}|[a-z]{2}", value) else "code"


def made_up(kinds: Sequence[Kind], count: int, seed: int) -> list[Item]:
    """A larger count keeps the items of a smaller one. The ways of writing each kind take turns."""
    items: list[Item] = []
    for kind in kinds:
        draws, found = SeededRandom(seed).of(kind, "items"), dict[Item, None]()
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
