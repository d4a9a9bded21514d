"""Call barring: emergency and premium-rate numbers are refused before anything is sent."""

import re
import unicodedata
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal
from urllib.parse import unquote

import phonenumbers
from phonenumbers import PhoneNumber, PhoneNumberFormat, PhoneNumberType, ShortNumberCost

from linesim.errors import LinesimError
from linesim.transports.connection import Target
from linesim.transports.sip.syntax import SipUri, parse_ip, printable, with_sip_scheme

_SERVICE_CODES = re.compile(r"^(?:[*#]+\d\d[*#]?)+")  # Codes such as *67 and #31# hide the caller id.
_PAUSE = re.compile(r"[,pw#*]")
_MAX_ESCAPE_DEPTH = 4

_EMERGENCY = "(?:911|112|999|000|110|111|118|119|988|995|997|998)"
_INTERNATIONAL_PREFIX = r"(?:\+|00|011)\d{0,3}0?"
_ALWAYS_EMERGENCY = re.compile(rf"[09]?(?:{_INTERNATIONAL_PREFIX})?{_EMERGENCY}|(?:1|8|91|99)911|\+1911\d*")
# A telephone exchange connects 911 as soon as it has those digits, whatever follows.
_PSTN_EMERGENCY = re.compile(
    rf"(?:{_INTERNATIONAL_PREFIX})?\d{{2,3}}|\d{{1,3}}{_EMERGENCY}|(?:9?1?911|112|999)\d*"
)
_INTERNATIONAL = re.compile(r"9?(?:\+|00|011)(\d+)")
_AFTER_OUTSIDE_LINE = re.compile(r"[09](\d{3,})")

_PREMIUM_AFTER_OUTSIDE_LINE = re.compile(r"9([01]\d+)")

_Network = Literal["loopback", "private", "internet", "phone"]
_INNERMOST_FIRST: tuple[_Network, ...] = ("loopback", "private", "internet", "phone")

# These are emergency numbers in a few countries, but they are also the commonest extensions of a PBX.
_USUAL_EXTENSIONS = {"loopback": re.compile(r"10\d|[1-9]\d{3}"), "private": re.compile(r"9?10\d")}
_PRIVATE_NAME = re.compile(r"[^.]+|.*\.(?:local|internal|lan|home\.arpa|test|invalid)")
_LONGEST_EXTENSION = 8


def check_not_barred(address: str, target: Target) -> None:
    """Raise `LinesimError` if the target must not dial this address or number, or give it as a caller id."""
    dialled = _DialString.parse(address)
    shown = f'"{printable(dialled.callee)}"'
    if is_emergency(address):
        raise LinesimError(
            f"{shown} may be an emergency number, and linesim never dials one. "
            "Give the agent's full number, or another extension."
        )
    network = "phone" if dialled.is_phone_number else _network(address, target)
    for number in sorted(dialled.numbers):
        if _is_extension(number, network, target):
            continue
        if region := _emergency_region(number):
            fix = f'If it is only an extension of your own, give the agent extensions = ["{number}"].'
            if network == "phone" or number.startswith("+"):
                fix = "Give the agent's full number."
            raise LinesimError(f"{shown} is an emergency number in some countries, such as {region}. {fix}")
        if not target.settings.allow_premium_rate and (region := _premium_region(number, network, target)):
            advice = "" if number.startswith("+") else "Write it with + and its country code. "
            raise LinesimError(
                f"{shown} may be a premium-rate number (region {region}). {advice}"
                "To call it whatever it costs, give the agent allow_premium_rate = true."
            )


def is_emergency(address: str) -> bool:
    """Return whether the address may reach an emergency service. No setting allows such an address."""
    dialled = _DialString.parse(address)
    if re.fullmatch(r"urn:service:sos.*|sos(\..*)?", dialled.callee, re.DOTALL):
        return True
    return any(
        _ALWAYS_EMERGENCY.fullmatch(number)
        or (dialled.is_phone_number and (_PSTN_EMERGENCY.fullmatch(number) or _emergency_region(number)))
        for number in dialled.numbers
    )


@dataclass(frozen=True)
class _DialString:
    """An address as a telephone exchange may read it, whatever escapes, separators and pauses it has."""

    callee: str
    """This is the user part of the address, or the whole of a URN."""
    numbers: frozenset[str]
    """These are all the numbers that an exchange may read in the callee."""
    is_phone_number: bool
    """The address itself says that it is for the public telephone network."""

    @classmethod
    @lru_cache(maxsize=64)
    def parse(cls, address: str) -> "_DialString":
        """Parse a `tel:`, `sip:` or `urn:` address, or a bare number."""
        text = _normalise(address)
        callee = _callee(text)
        return cls(callee, _possible_numbers(callee), text.startswith("tel:") or ";user=phone" in text)


def _normalise(address: str) -> str:
    for _ in range(_MAX_ESCAPE_DEPTH):
        address = unquote(address)
    text = unicodedata.normalize("NFKC", address).strip().lower()
    return "".join(str(unicodedata.decimal(character, character)) for character in text)


def _callee(text: str) -> str:
    user = re.split(r"[@;?]", re.sub(r"^(?:sips?|tel):", "", text))[0]
    return user if user.startswith("urn:") else user.partition(":")[0]


def _possible_numbers(callee: str) -> frozenset[str]:
    """Return every reading of the callee. A pause can end a prefix (9,911) or the number itself (911,1)."""
    dialled = re.sub(r"[^\w+*#,]|_", "", callee)
    candidates = set()
    for text in (dialled, _SERVICE_CODES.sub("", dialled)):
        parts = _PAUSE.split(text)[:8]
        candidates |= {"".join(parts[: count + 1]) for count in range(len(parts))}
        if len(parts) > 1 and len(parts[0]) < 7:  # After a full number, the rest is DTMF.
            candidates |= set(parts[1:])
    return frozenset(filter(re.compile(r"\+?[0-9]{1,30}").fullmatch, candidates))


@lru_cache(maxsize=1024)
def _emergency_region(number: str) -> str | None:
    """Return a region where this is an emergency number, with or without a dialling prefix."""
    all_regions = sorted(phonenumbers.SUPPORTED_SHORT_REGIONS)
    candidates = [(number.removeprefix("+"), all_regions)]
    if found := _AFTER_OUTSIDE_LINE.fullmatch(number):
        candidates.append((found[1], all_regions))
    if found := _INTERNATIONAL.fullmatch(number):
        for length in (1, 2, 3):
            regions = phonenumbers.region_codes_for_country_code(int(found[1][:length]))
            candidates.append((found[1][length:].removeprefix("0"), list(regions)))
    for digits, countries in candidates:
        for region in countries:
            if phonenumbers.is_emergency_number(digits, region):
                return region
    return None


@lru_cache(maxsize=1024)
def _premium_number_region(number: str) -> str | None:
    """Return a region where this is a premium-rate number.

    A number without a plus is read both as an international one and as a national one of every region, since
    only the trunk knows which it is.
    """
    if (found := _INTERNATIONAL.fullmatch(number)) and (region := _international_premium_region(found[1])):
        return region
    if number.startswith("+"):
        return None
    found = _PREMIUM_AFTER_OUTSIDE_LINE.fullmatch(number)
    for digits in (number, found[1]) if found else (number,):
        if region := _international_premium_region(digits) or _national_premium_region(digits):
            return region
    return None


def _premium_short_code_region(number: str, caller_id: str) -> str | None:
    """Return the caller's region if this is a premium short code there. Nearly all are premium somewhere."""
    caller = _parse_phone_number(caller_id, None)
    region = phonenumbers.region_code_for_number(caller) if caller else None
    if region is None or (short := _parse_phone_number(number, region)) is None:
        return None
    cost = phonenumbers.expected_cost_for_region(short, region)
    return region if cost == ShortNumberCost.PREMIUM_RATE else None


def _international_premium_region(digits: str) -> str | None:
    number = _parse_phone_number(f"+{digits}", None)
    return phonenumbers.region_code_for_number(number) if number and _is_premium(number) else None


def _national_premium_region(digits: str) -> str | None:
    for region in sorted(phonenumbers.SUPPORTED_REGIONS):
        if (number := _parse_phone_number(digits, region)) and _is_premium(number):
            national_format = phonenumbers.format_number(number, PhoneNumberFormat.NATIONAL)
            if phonenumbers.normalize_digits_only(national_format) == digits:
                return phonenumbers.region_code_for_number(number)
    return None


def _is_premium(number: PhoneNumber) -> bool:
    return phonenumbers.number_type(number) == PhoneNumberType.PREMIUM_RATE


def _parse_phone_number(text: str, region: str | None) -> PhoneNumber | None:
    try:
        return phonenumbers.parse(text, region)
    except phonenumbers.NumberParseException:
        return None


def _is_extension(number: str, network: _Network, target: Target) -> bool:
    usual = _USUAL_EXTENSIONS.get(network)
    return network != "phone" and (
        number in target.settings.extensions or bool(usual and usual.fullmatch(number))
    )


def _premium_region(number: str, network: _Network, target: Target) -> str | None:
    if network != "phone":
        is_whole_number = number.startswith("+") or len(number) > _LONGEST_EXTENSION
        return _premium_number_region(number) if is_whole_number else None
    caller_id = target.settings.caller_id or (target.trunk and target.trunk.caller_id) or ""
    return _premium_short_code_region(number, caller_id) or (
        _premium_number_region(number) if len(number) > 6 else None
    )


def _network(address: str, target: Target) -> _Network:
    """Return the outermost network that the call reaches. A bare number is at the target's host."""
    trunk = target.trunk
    host = _host(address if ":" in address else target.address.removeprefix("answer:"))
    if trunk is not None and (":" not in address or host == _host(trunk.address)):
        return "phone"
    proxy = target.settings.outbound_proxy
    hosts = [host] if proxy is None else [host, _host(proxy)]
    return max(map(_network_of_host, hosts), key=_INNERMOST_FIRST.index)


def _host(address: str) -> str | None:
    uri = SipUri.try_parse(with_sip_scheme(address))
    return uri.host.lower().rstrip(".") if uri else None


def _network_of_host(host: str | None) -> _Network:
    if host is None:
        return "internet"
    if address := parse_ip(host):
        return "loopback" if address.is_loopback else "internet" if address.is_global else "private"
    if host.rpartition(".")[2] == "localhost":
        return "loopback"
    return "private" if _PRIVATE_NAME.fullmatch(host) else "internet"
