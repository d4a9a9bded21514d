"""Recognises premium-rate numbers."""

import re
from functools import lru_cache

import phonenumbers
from phonenumbers import PhoneNumber, PhoneNumberFormat, PhoneNumberType, ShortNumberCost

_INTERNATIONAL = re.compile(r"9?(?:\+|00|011)(\d+)")
_AFTER_OUTSIDE_LINE = re.compile(r"9([01]\d+)")


@lru_cache(maxsize=1024)
def premium_region(number: str) -> str | None:
    """Returns the code of a country where this is a premium-rate number.

    A number without a plus is read both as an international one and as a national one of every country,
    since only the trunk knows which it is.
    """
    if (found := _INTERNATIONAL.fullmatch(number)) and (region := _international(found[1])):
        return region
    if number.startswith("+"):
        return None
    found = _AFTER_OUTSIDE_LINE.fullmatch(number)
    for digits in (number, found[1]) if found else (number,):
        if region := _international(digits) or _national(digits):
            return region
    return None


def premium_short_code_region(number: str, caller_id: str) -> str | None:
    """Returns the caller's country if this is a premium short code there.

    Nearly every short number is premium in some country, so only the caller's own is considered.
    """
    caller = _parse(caller_id, None)
    region = phonenumbers.region_code_for_number(caller) if caller else None
    if region is None or (short := _parse(number, region)) is None:
        return None
    cost = phonenumbers.expected_cost_for_region(short, region)
    return region if cost == ShortNumberCost.PREMIUM_RATE else None


def _international(digits: str) -> str | None:
    number = _parse(f"+{digits}", None)
    return phonenumbers.region_code_for_number(number) if number and _is_premium(number) else None


def _national(digits: str) -> str | None:
    for region in sorted(phonenumbers.SUPPORTED_REGIONS):
        if (number := _parse(digits, region)) and _is_premium(number):
            as_dialled_there = phonenumbers.format_number(number, PhoneNumberFormat.NATIONAL)
            if phonenumbers.normalize_digits_only(as_dialled_there) == digits:
                return phonenumbers.region_code_for_number(number)
    return None


def _is_premium(number: PhoneNumber) -> bool:
    return phonenumbers.number_type(number) == PhoneNumberType.PREMIUM_RATE


def _parse(text: str, region: str | None) -> PhoneNumber | None:
    try:
        return phonenumbers.parse(text, region)
    except phonenumbers.NumberParseException:
        return None
