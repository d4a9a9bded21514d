"""The items that voices read back: a value, in the sentence that an agent would send. They are loaded or made up."""

import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

import numpy as np

from linesim.bench.values import ItemKind, contains_value, resolve_ambiguity
from linesim.errors import LinesimError, suggest_name
from linesim.formatting import pluralise
from linesim.language.spoken import expand_abbreviations
from linesim.language.tables import base_language
from linesim.line.seeding import SeededRandom
from linesim.userfiles.tables import TableRow, alternatives, read_rows

KINDS: tuple[ItemKind, ...] = get_args(ItemKind)

# The word before each value does not sound like a digit or a letter.
_SENTENCES: dict[ItemKind, str] = {
    "name": "The booking is under {}.",
    "phone": "Your phone number is {}.",
    "code": "Your confirmation code is {}.",
    "address": "The address is {}.",
}
_KIND_SYNONYMS = {"phonenumber": "phone", "telephone": "phone", "addresses": "address"}
_COLUMNS = {"value": (), "kind": ("type",), "text": ("sentence",)}
_SHORT_FORMS = {
    "apt": "apartment", "ste": "suite", "ln": "lane", "ct": "court", "pl": "place", "hwy": "highway", "st": "street",
    "ave": "avenue", "rd": "road", "dr": "drive", "blvd": "boulevard", "pkwy": "parkway",
}  # fmt: skip
_MAX_CHARACTERS = 500
_DEFAULT_COUNT = 4

# Each name is followed by other spellings of the same sound. The control reads the last of them.
_GIVEN_NAMES = (
    "Dana|Dayna", "Marcus|Markus", "Priya|Pria|Preeya", "Sean|Shawn|Shaun", "Elena|Alaina|Elaina", "Omar", "Grace",
    "Diego", "Naomi", "Victor|Viktor", "Aisha|Ayesha", "Siobhan|Shivon|Shavon", "Kenji", "Joaquin|Wakeen", "Helen",
)  # fmt: skip
_FAMILY_NAMES = (
    "Reyes", "Patel", "Okafor", "Kowalski", "Fischer|Fisher", "Tanaka", "Murphy", "Alvarez", "Bennett|Bennet",
    "Nguyen|Win|Wynn", "Schultz|Schulz|Shultz", "Hughes|Hewes", "Romano", "Lindgren", "Baker",
)  # fmt: skip
_STREETS = ("Maple", "Juniper", "Willow", "Orchard", "Chestnut", "Lantern", "Falcon", "Granite", "Sycamore")
_STREET_TYPES = ("St.", "Ave.", "Rd.", "Dr.", "Blvd.", "Lane")
_AREA_CODES = ("202", "212", "303", "312", "415", "503", "617", "718", "808", "919")
# The numbers from 555-0100 to 555-0199 are reserved for fiction.
_PHONE_FORMATS = ("({}) 555-01{}", "{}-555-01{}", "{}.555.01{}", "{}55501{}")
_CODE_FORMATS = ("L9L9L9", "09999", "LL-0999", "999999", "9LL99L")
_LETTERS = "ABCDEFGHJKLMNPQRSTUVWXYZ"  # Most real codes have no I or O.


@dataclass(frozen=True)
class ReadbackItem:
    """A value that must be heard right, and the sentence that it is read in."""

    kind: ItemKind
    spellings: tuple[str, ...]
    """The first is the value as it is written. The others are how a listener may spell the same sounds."""
    text: str
    language: str = "en"

    @classmethod
    def of(cls, kind: ItemKind, spellings: tuple[str, ...], language: str = "en") -> "ReadbackItem":
        sentence = _SENTENCES[kind] if base_language(language) == "en" else "{}."
        return cls(kind, spellings, sentence.format(spellings[0].removesuffix(".")), language)

    def is_in(self, heard: str) -> bool:
        return contains_value(
            resolve_ambiguity(heard, self.kind), self.spellings, self.text, self.kind, self.language
        )

    @property
    def text_has_value(self) -> bool:
        return contains_value(self.text, self.spellings, self.text, self.kind, self.language)

    @property
    def dictated(self) -> str:
        """The text as the control dictates it, with symbols one by one and a name in its last spelling."""
        value = self.spellings[0]
        if self.kind == "phone":
            dictated = ", ".join(" ".join(group) for group in re.findall(r"\w+", value))
        elif self.kind == "code":
            dictated = ", ".join(filter(str.isalnum, value.upper()))
        elif self.kind == "name":
            dictated = self.spellings[-1]
        else:
            dictated = re.sub(r"\b\d{3,}\b", lambda found: " ".join(found[0]), value)
            if base_language(self.language) == "en":
                dictated = re.sub(r"\b(\w+)\b\.?", _expand_short_form, expand_abbreviations(dictated))
        return self.text.replace(value, dictated)


def choose_items(
    files: Sequence[Path], kind_names: Sequence[str], count: int | None, language: str, seed: int
) -> list[ReadbackItem]:
    """Return up to `count` items of each named kind, from the files or else made up."""
    try:
        named = {_parse_kind(name) for each in kind_names for name in each.split(",")}
    except ValueError as error:
        raise LinesimError(f"--kind: {error}") from None
    kinds = [kind for kind in KINDS if kind in named or not named]
    if not files:
        if base_language(language) != "en":
            raise LinesimError(
                "The made-up items are English. For another language, name a file of your own."
            )
        return generate_items(kinds, count or _DEFAULT_COUNT, seed)
    loaded = dict.fromkeys(item for file in files for item in load_items(file, language))
    items = [item for kind in kinds for item in [each for each in loaded if each.kind == kind][:count]]
    if not items:
        raise LinesimError(f"None of the {pluralise(len(loaded), 'item')} is of a kind that --kind names.")
    return items


def load_items(path: Path, language: str) -> list[ReadbackItem]:
    return [_item_from_row(row, language) for row in read_rows(path, _COLUMNS)]


def generate_items(kinds: Sequence[ItemKind], count: int, seed: int) -> list[ReadbackItem]:
    """Make up items, using each format of a kind in turn. A larger count includes the items of a smaller one."""
    makers = {"name": _random_name, "phone": _random_phone, "code": _random_code, "address": _random_address}
    items: list[ReadbackItem] = []
    for kind in kinds:
        random, found = SeededRandom(seed).of(kind, "items"), dict[ReadbackItem, None]()
        while len(found) < count:
            found[ReadbackItem.of(kind, makers[kind](random, len(found)))] = None
        items += found
    return items


def _parse_kind(name: str) -> ItemKind:
    plain = re.sub(r"[\W_]", "", name.casefold())
    for kind in KINDS:
        if kind in (plain, plain.removesuffix("s"), _KIND_SYNONYMS.get(plain)):
            return kind
    raise ValueError(f'there is no kind "{name:.40}". {suggest_name(name[:40], KINDS)}')


def _item_from_row(row: TableRow, language: str) -> ReadbackItem:
    if max(len(row.get("value")), len(row.get("text"))) > _MAX_CHARACTERS:
        raise row.error(f"this is over {_MAX_CHARACTERS} characters long. Give one value in a row.")
    spellings = alternatives(row.get("value"))
    if not spellings or not all(any(map(str.isalnum, each)) for each in spellings):
        raise row.error('the "value" has no letter or digit. Write what must be heard.')
    if re.fullmatch(r"\d[.,]\d+E\+\d+", spellings[0]):
        raise row.error(
            f"a spreadsheet has rounded this number to {spellings[0]}. Format its column as text."
        )
    try:
        kind = _parse_kind(row.get("kind")) if row.get("kind") else _guess_kind(spellings[0])
    except ValueError as error:
        raise row.error(str(error)) from None
    text = row.get("text")
    item = (
        ReadbackItem(kind, spellings, text, language) if text else ReadbackItem.of(kind, spellings, language)
    )
    if not item.text_has_value:
        raise row.error(f'the text "{item.text}" does not hold the value "{spellings[0]}". Make them agree.')
    return item


def _guess_kind(value: str) -> ItemKind:
    if re.fullmatch(r"[\d\s()+.\u2010-\u2015-]+", value) and sum(map(str.isdigit, value)) >= 7:
        return "phone"
    if not any(map(str.isdigit, value)):
        return "code" if value.isupper() and " " not in value else "name"
    return "address" if " " in value and re.search(r"[^\W\d]{4}|[a-z]{2}", value) else "code"


def _expand_short_form(word: re.Match[str]) -> str:
    return _SHORT_FORMS.get(word[1].lower(), word[0])


def _pick(random: np.random.Generator, choices: Sequence[str]) -> str:
    return choices[int(random.integers(len(choices)))]


def _fill_pattern(random: np.random.Generator, pattern: str) -> str:
    """Return the pattern with a random letter for each L, and a random digit for each 9."""
    return "".join(_pick(random, {"L": _LETTERS, "9": "0123456789"}.get(each, each)) for each in pattern)


def _random_name(random: np.random.Generator, index: int) -> tuple[str, ...]:
    given, family = (alternatives(_pick(random, names)) for names in (_GIVEN_NAMES, _FAMILY_NAMES))
    return tuple(map(" ".join, itertools.product(given, family)))


def _random_phone(random: np.random.Generator, index: int) -> tuple[str, ...]:
    form = _PHONE_FORMATS[index % len(_PHONE_FORMATS)]
    return (form.format(_pick(random, _AREA_CODES), _fill_pattern(random, "99")),)


def _random_code(random: np.random.Generator, index: int) -> tuple[str, ...]:
    return (_fill_pattern(random, _CODE_FORMATS[index % len(_CODE_FORMATS)]),)


def _random_address(random: np.random.Generator, index: int) -> tuple[str, ...]:
    street = f"{random.integers(10, 10 ** (2 + index % 3))} {_pick(random, _STREETS)} {_pick(random, _STREET_TYPES)}"
    flat = f", Apt. {random.integers(1, 20)}{_pick(random, 'ABCDF')}"
    postcode = _fill_pattern(random, "09999")
    return (street + ("", flat, f", Springfield {postcode}")[index % 3],)
