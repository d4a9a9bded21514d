"""What the voices are to read back: a value, in the sentence that an agent would send."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

from linesim.errors import nearest
from linesim.runs.bench.tables import Row, alternatives, rows_of
from linesim.runs.bench.values import SHORT_FORMS, Kind, as_sounded, gives_back
from linesim.speech.spoken import base_language, unabbreviate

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
                slowly = re.sub(r"\b(\w+)\b\.?", _in_full, unabbreviate(slowly))
        return self.text.replace(value, slowly)


def _in_full(word: re.Match[str]) -> str:
    return SHORT_FORMS.get(word[1].lower(), word[0])


def load_items(path: Path, language: str) -> list[Item]:
    return [_item(row, language) for row in rows_of(path, _COLUMNS)]


def kind_named(name: str) -> Kind:
    """Raises `ValueError` with the cure."""
    plain = re.sub(r"[\W_]", "", name.casefold())
    for kind in KINDS:
        if kind in (plain, plain.removesuffix("s"), _OTHER_NAMES.get(plain)):
            return kind
    raise ValueError(f'there is no kind "{name:.40}". {nearest(name[:40], KINDS)}')


def _item(row: Row, language: str) -> Item:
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
