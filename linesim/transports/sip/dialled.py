"""Reads an address as an exchange might, whatever escapes, separators and pauses it is written with."""

import re
import unicodedata
from dataclasses import dataclass
from urllib.parse import unquote

_SERVICE_CODES = re.compile(r"^(?:[*#]+\d\d[*#]?)+")  # such as *67 and #31#, which hide the caller id
_PAUSE = re.compile(r"[,pw#*]")
_MOST_ESCAPES = 4


@dataclass(frozen=True)
class Dialled:
    callee: str
    """The user part of the address, or the whole of a URN."""
    numbers: frozenset[str]
    """Every number that an exchange may make of the callee."""
    is_phone_number: bool
    """Whether the address itself says that it is for the public phone network."""

    @classmethod
    def parse(cls, address: str) -> "Dialled":
        """Takes a `tel:`, `sip:` or `urn:` address, or a bare number."""
        text = _plain(address)
        callee = _callee(text)
        return cls(callee, _readings(callee), text.startswith("tel:") or ";user=phone" in text)


def _plain(address: str) -> str:
    for _ in range(_MOST_ESCAPES):
        address = unquote(address)
    text = unicodedata.normalize("NFKC", address).strip().lower()
    return "".join(str(unicodedata.decimal(character, character)) for character in text)


def _callee(text: str) -> str:
    user = re.split(r"[@;?]", re.sub(r"^(?:sips?|tel):", "", text))[0]
    return user if user.startswith("urn:") else user.partition(":")[0]


def _readings(callee: str) -> frozenset[str]:
    """A pause can end a prefix (9,911) or the number (911,1)."""
    dialled = re.sub(r"[^\w+*#,]|_", "", callee)
    readings = set()
    for text in (dialled, _SERVICE_CODES.sub("", dialled)):
        parts = _PAUSE.split(text)[:8]
        readings |= {"".join(parts[: count + 1]) for count in range(len(parts))}
        if len(parts) > 1 and len(parts[0]) < 7:  # after a whole number, the rest is keyed into the call
            readings |= set(parts[1:])
    return frozenset(filter(re.compile(r"\+?[0-9]{1,30}").fullmatch, readings))
