"""Recognises emergency numbers."""

import re
from functools import lru_cache

import phonenumbers

from linesim.transports.sip.dialled import Dialled

_NUMBER = "(?:911|112|999|000|110|111|118|119|988|995|997|998)"
_ABROAD = r"(?:\+|00|011)\d{0,3}0?"
_ANYWHERE = re.compile(rf"[09]?(?:{_ABROAD})?{_NUMBER}|(?:1|8|91|99)911|\+1911\d*")
# A telephone exchange connects 911 as soon as it has those digits, whatever follows.
_ON_THE_PHONE_NETWORK = re.compile(rf"(?:{_ABROAD})?\d{{2,3}}|\d{{1,3}}{_NUMBER}|(?:9?1?911|112|999)\d*")
_INTERNATIONAL = re.compile(r"9?(?:\+|00|011)(\d+)")
_AFTER_OUTSIDE_LINE = re.compile(r"[09](\d{3,})")


def is_emergency(address: str) -> bool:
    """Returns whether the address may reach an emergency service, whatever any setting says."""
    dialled = Dialled.parse(address)
    if re.fullmatch(r"urn:service:sos.*|sos(\..*)?", dialled.callee, re.DOTALL):
        return True
    return any(
        _ANYWHERE.fullmatch(number)
        or (dialled.is_phone_number and (_ON_THE_PHONE_NETWORK.fullmatch(number) or emergency_region(number)))
        for number in dialled.numbers
    )


@lru_cache(maxsize=1024)
def emergency_region(number: str) -> str | None:
    """Returns the code of a country where this is an emergency number, with or without a dialling prefix."""
    everywhere = sorted(phonenumbers.SUPPORTED_SHORT_REGIONS)
    readings = [(number.removeprefix("+"), everywhere)]
    if found := _AFTER_OUTSIDE_LINE.fullmatch(number):
        readings.append((found[1], everywhere))
    if found := _INTERNATIONAL.fullmatch(number):
        for length in (1, 2, 3):
            regions = phonenumbers.region_codes_for_country_code(int(found[1][:length]))
            readings.append((found[1][length:].removeprefix("0"), list(regions)))
    for digits, countries in readings:
        for region in countries:
            if phonenumbers.is_emergency_number(digits, region):
                return region
    return None
