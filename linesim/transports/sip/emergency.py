"""Numbers that a test must never ring, however they are written."""

import re
import unicodedata
from urllib.parse import unquote

from linesim.errors import LinesimError
from linesim.transports.sip.grammar import printable

_NUMBER = "(?:911|112|999|000|110|111|118|119|988|995|997|998)"
_ABROAD = r"(?:\+|00|011)\d{0,3}0?"
_ANYWHERE = re.compile(rf"[09]?(?:{_ABROAD})?{_NUMBER}|(?:1|8|91|99)911|\+1911\d*")
# Countries have many more, from 15 to 193, but on a PBX those are everyday extensions, and so is 1000.
# A telephone exchange also connects 911 as soon as it has those digits, whatever follows.
_ON_THE_PHONE_NETWORK = re.compile(rf"(?:{_ABROAD})?\d{{2,3}}|\d{{1,3}}{_NUMBER}|(?:9?1?911|112|999)\d*")
_SERVICE_CODES = re.compile(r"^(?:[*#]+\d\d[*#]?)+")  # such as *67 and #31#, which hide the caller id
_PAUSE = re.compile(r"[,pw#*]")
_MOST_ESCAPES = 4


def refuse_emergency(address: str) -> None:
    """Raises `LinesimError` for a `tel:`, `sip:` or `urn:` address, or a bare number, that may be one."""
    if is_emergency(address):
        raise LinesimError(
            f'"{printable(_callee(_plain(address)))}" may be an emergency number, and linesim never dials '
            "one. Give the agent's full number, or another extension."
        )


def is_emergency(address: str) -> bool:
    text = _plain(address)
    callee = _callee(text)
    if text.startswith("urn:service:sos") or re.fullmatch(r"(urn:service:)?sos(\..*)?", callee):
        return True
    public = text.startswith("tel:") or ";user=phone" in text
    return any(
        _ANYWHERE.fullmatch(number) or (public and _ON_THE_PHONE_NETWORK.fullmatch(number))
        for number in _readings(callee)
    )


def _plain(address: str) -> str:
    for _ in range(_MOST_ESCAPES):
        address = unquote(address)
    text = unicodedata.normalize("NFKC", address).strip().lower()
    return "".join(str(unicodedata.decimal(character, character)) for character in text)


def _callee(text: str) -> str:
    user = re.split(r"[@;?]", re.sub(r"^(?:sips?|tel):", "", text))[0]
    return user if user.startswith("urn:") else user.partition(":")[0]


def _readings(callee: str) -> set[str]:
    """What an exchange may make of it: a pause can end a prefix (9,911) or the number (911,1)."""
    dialled = re.sub(r"[^\w+*#,]|_", "", callee)
    readings = set()
    for text in (dialled, _SERVICE_CODES.sub("", dialled)):
        parts = _PAUSE.split(text)[:8]
        readings |= {"".join(parts[: count + 1]) for count in range(len(parts))}
        if len(parts) > 1 and len(parts[0]) < 7:  # after a whole number, the rest is keyed into the call
            readings |= set(parts[1:])
    return readings
