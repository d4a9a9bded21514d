"""Reads runs of digits and letters as values: plain numbers, phone and card numbers, IDs and spelled names.

A run is one value, so no part of it matches. A word beside it that may or may not belong to it, such as the "a" of
"a 4B" or the "ord" of "ord 2291", gives a second, longer reading.
"""

import re
from itertools import pairwise

from linesim.language.groups import (
    LONG_DIGITS,
    SEPARATORS,
    WORDS_IN_CAPITALS,
    CharacterGroup,
    is_spelled,
    letter_named,
    read_run,
)
from linesim.language.numbers import canonical
from linesim.language.readings import Kind, ParsedValue, Passage, Reading, number_key, two_way_reading
from linesim.language.spellings import STATES
from linesim.language.times import is_where_a_time_stands, offer_as_time, wanted_as_time
from linesim.language.tokens import ORDINAL, word_set

_CARD_DIGITS, _PHONE_DIGITS = 16, 10
_LONGEST_CODE, _LONGEST_PREFIX = 40, 7
_LABELS = word_set(
    "room flight number gate suite apartment unit route highway extension code order pin in since"
)
_LABELS_IN_CAPITALS = word_set(
    "pin zip otp cvv cvc ssn dob mrn rx ext apt box no ref po bp irs atm faq us uk"
)
_BEFORE_A_SPAN = word_set("open hours from between daily weekdays weekends work score won lost")
_PRICE_WORDS = word_set("total cost costs price comes balance fee fare owe charge charged pay refund")
_UNIT_LETTERS = {"f": "degrees fahrenheit", "c": "degrees celsius", "w": "watts", "v": "volts"}
_PLUS = ("+", "plus")


def read_code(passage: Passage, at: int) -> ParsedValue | None:
    token = passage[at]
    has_plus = token.text in _PLUS and passage[at + 1].is_digits
    groups = read_run(passage, at + 1 if has_plus else at)
    text = _text(groups)
    if has_plus and not (text.isdigit() and len(text) > LONG_DIGITS):
        return None
    if not groups:
        return _single_number(passage, at) if token.is_number else None
    if len(groups) == 1 and groups[0].stop == at + 1 and token.is_word:
        return None
    kind: Kind = "code" if not text.isdigit() else "phone" if len(text) >= LONG_DIGITS else "number"
    value = ParsedValue(kind, f"+{text}" if has_plus else text, at, groups[-1].stop)
    _add_keys(passage, value, groups)
    _add_other_kinds(passage, value, groups)
    _add_list_items(passage, value, groups)
    _add_other_parts(passage, value, groups)
    if kind != "phone" and text[0].isdigit() and _follows_code_letters(passage, value):
        value.readings = [each.only_if_forbidden() for each in value.readings]
    if len(text) <= _LONGEST_CODE:
        _add_longer_readings(passage, value, text)
    return value


def _text(groups: list[CharacterGroup]) -> str:
    return "".join(group.text for group in groups)


def _follows_code_letters(passage: Passage, value: ParsedValue) -> bool:
    """Return whether the number is the end of a code, as in "AB 4417", but not in "PIN 4417" or "TX 78701"."""
    letters, before = passage[value.first - 1], passage[value.first - 2]
    if (
        passage[value.first].gap != " "
        or len(value.text) < 3
        or not re.fullmatch("[A-Z]{2,3}", letters.written)
    ):
        return False
    is_zip_code = letters.text in STATES and len(value.text) == 5
    is_all_in_capitals = passage[value.first].is_spoken or (len(before.text) > 1 and before.written.isupper())
    is_label = letters.written in WORDS_IN_CAPITALS or letters.text in _LABELS_IN_CAPITALS
    return not (is_zip_code or is_label or (is_all_in_capitals and before.text not in ("id", "pnr")))


def _single_number(passage: Passage, at: int) -> ParsedValue:
    """Read an ordinal or a decimal. A recogniser writes "7.30" for a time, and "555.0198" for a phone number."""
    figures = passage[at].text
    if figures.endswith(ORDINAL):
        value = ParsedValue("ordinal", figures[:-1], at, at + 1).means(number_key(figures))
        if passage[at - 1].text == "the":
            value.readings.append(Reading(at - 1, at + 1, wanted=frozenset([f"day:{figures[:-1]}"])))
        return value
    value = ParsedValue("number", canonical(figures), at, at + 1).means(number_key(figures))
    whole, _, part = figures.partition(".")
    if len(part) == 2 and "." in passage[at].written:
        _add_time_and_price(passage, value, whole, part)
    if len(whole) >= 3 and len(part) >= 4:
        value.means(f"number:{whole}{part}")
    return value


def _add_keys(passage: Passage, value: ParsedValue, groups: list[CharacterGroup]) -> None:
    """Give a run its keys. A spoken "oh" beside letters may be a zero or the letter."""
    text = _text(groups)
    if not text.isdigit():
        tokens = [passage[group.first] for group in groups]
        is_oh = [
            each.written in ("oh", "Oh", "o") or (each.written, each.text) == ("O", "0") for each in tokens
        ]
        for letter in "o0":
            parts = (letter if oh else group.text for group, oh in zip(groups, is_oh, strict=True))
            value.means(text, "".join(parts))
        return
    digits = two_way_reading(value.first, value.stop, [f"number:{text}"])
    # A recogniser writes "nine five" as "9-5", but "open 9-5" is not ninety-five.
    is_pair = len(groups) == len(text) == 2 and groups[1].gap == "-"
    is_span = is_pair and any(passage[value.first - back].text in _BEFORE_A_SPAN for back in (1, 2))
    value.readings.append(digits.only_if_forbidden() if is_span else digits)
    if len(text) >= LONG_DIGITS:
        _add_phone_keys(value, groups, has_plus=passage[groups[0].first - 1].text in _PLUS)


def _add_phone_keys(value: ParsedValue, groups: list[CharacterGroup], has_plus: bool) -> None:
    """Let a number with a country code match the same number without one, with or without the trunk prefix."""
    digits = _text(groups)
    is_north_american = groups[0].text == "1" and len(digits) == _PHONE_DIGITS + 1
    has_exit_code = digits.startswith("00") and len(digits) > _PHONE_DIGITS + 1
    forms = _phone_forms(digits.removeprefix("00")) if has_plus or is_north_american or has_exit_code else []
    if forms:
        value.means(f"phone:{forms[0]}")
        value.wants(*(f"no country:{form}" for form in forms[1:]))
        value.offers(*(f"number:{form}" for form in forms[1:]))
    else:
        value.offers(f"no country:{digits}")


def _phone_forms(digits: str) -> list[str]:
    """Return the number in international form, then as dialled in its country, then without the trunk prefix."""
    import phonenumbers  # It is slow to import, and few texts have a country code.

    try:
        number = phonenumbers.parse(f"+{digits}")
    except phonenumbers.NumberParseException:
        return []
    if not phonenumbers.is_possible_number(number):
        return []
    national = phonenumbers.national_significant_number(number)
    dialled = re.sub(r"\D", "", phonenumbers.format_number(number, phonenumbers.PhoneNumberFormat.NATIONAL))
    if phonenumbers.is_valid_number(number) or number.country_code == 1:
        return [f"{number.country_code}{national}", dialled, national]
    # An unassigned number, as in an example, must not pass for one of another country.
    region = phonenumbers.region_code_for_country_code(number.country_code or 0)
    return [
        f"{number.country_code}{national}",
        (phonenumbers.ndd_prefix_for_region(region, True) or "") + national,
    ]


def _as_pair(groups: list[CharacterGroup]) -> tuple[str, str] | None:
    """Return the two halves of a number that was said as "seven thirty" or "one ninety-nine oh five"."""
    if not all(group.gap in (" ", "-") for group in groups[1:]):
        return None
    found = re.fullmatch(
        r"(\d{1,4}|\d\d? \d\d|0 \d) (\d\d|0 \d)", " ".join(group.text for group in groups[:6])
    )
    return (found[1].replace(" ", ""), found[2].replace(" ", "")) if found else None


def _add_other_kinds(passage: Passage, value: ParsedValue, groups: list[CharacterGroup]) -> None:
    """Read a run as a time, a price or a quantity as well: "at 730", "twelve fifty" and "72F"."""
    text = value.text
    if value.kind == "number" and (pair := _as_pair(groups)):
        _add_time_and_price(passage, value, *pair)
    elif (
        value.kind == "number" and len(text) <= 4 and is_where_a_time_stands(passage, value.first, value.stop)
    ):
        hour, minute = (text, "0") if len(text) <= 2 else (text[:-2], text[-2:])
        offer_as_time(passage, value, int(hour), int(minute))
    elif text[:-1].isdigit() and text[-1] in _UNIT_LETTERS:
        value.means(f"{_UNIT_LETTERS[text[-1]]}:{text[:-1]}")


def _add_time_and_price(passage: Passage, value: ParsedValue, whole: str, part: str) -> None:
    """Let "seven thirty" and "7.30" stand for 7:30 and for $7.30, unless the words around them rule one out."""
    price, following = canonical(f"{whole}.{part}"), passage[value.stop]
    value.wants(f"price:{price}", *wanted_as_time(int(whole), int(part)))
    names_street = following.gap == " " and following.is_capitalised and not following.text.endswith("day")
    if passage[value.first - 1].text in _LABELS or (names_street and following.text != "i"):
        return
    is_time = is_where_a_time_stands(passage, value.first, value.stop)
    is_price = any(passage[at].text in _PRICE_WORDS for at in range(value.first - 3, value.first))
    if is_time or not is_price:
        offer_as_time(passage, value, int(whole), int(part))
    if not is_time or is_price:
        value.offers(f"bare price:{price}", f"price:{price}")
        if part[-1] != "0":
            value.offers(f"number:{price}")


def _add_list_items(passage: Passage, value: ParsedValue, groups: list[CharacterGroup]) -> None:
    """Offer the items of a list, such as "10, 20, 30" or "14A, 14B". The groups of a phone number are no list."""
    commas = (at for at, group in enumerate(groups) if at and group.gap in (", ", ",", ". ", "; ", " — "))
    items = [groups[first:stop] for first, stop in pairwise([0, *commas, len(groups)])]
    if len(items) == 1:
        return
    texts = [_text(item) for item in items]
    is_written = [all(group.gap in ("", "-") for group in item[1:]) for item in items]
    has_last_item = passage[value.stop].text in ("or", "and") and is_spelled(passage, value.stop + 1)
    are_amounts = all(
        len(text) > 1 and text[0] != "0" and (value.kind != "phone" or text[-1] in "05") for text in texts
    )
    is_list = all(is_written) and (has_last_item or are_amounts)
    has_long_item = any(len(text) >= _PHONE_DIGITS for text in texts)
    for at, (item, text) in enumerate(zip(items, texts, strict=True)):
        neighbours = texts[max(at - 1, 0) : at] + texts[at + 1 : at + 2]
        is_set_apart = len(text) >= LONG_DIGITS and all(len(each) > 1 for each in neighbours)
        is_whole_code = is_written[at] and not text.isdigit() and not text.isalpha()
        if is_list or is_set_apart or is_whole_code or has_long_item:
            _offer_part(passage, value, item)
        if text.isdigit() and (pair := _as_pair(item)):
            part = ParsedValue("number", text, item[0].first, item[-1].stop)
            offer_as_time(passage, part, *map(int, pair))
            value.readings += part.readings


def _add_other_parts(passage: Passage, value: ParsedValue, groups: list[CharacterGroup]) -> None:
    """Offer a whole card or phone number that another number follows. Any longer group may be a forbidden one."""
    size = 0
    for at, (group, following) in enumerate(pairwise(groups[: _CARD_DIGITS + 1])):
        size += len(group.text)
        is_whole = size == _CARD_DIGITS or (size >= _PHONE_DIGITS and group.gap == "-")
        if is_whole and following.gap == " " and len(following.text) > 2:
            _offer_part(passage, value, groups[: at + 1])
    if len(groups) > 1 and re.fullmatch("x+", groups[0].text) and _text(groups[1:]).isdigit():
        _offer_part(passage, value, groups[1:])  # The other digits are masked.
    if len(groups) > 2 and groups[-2].text == "x" and len(_text(groups[:-2])) >= LONG_DIGITS:
        _offer_part(passage, value, groups[:-2])  # An extension follows.
    if len(groups) == 2 and groups[1].gap in ("-", "/") and value.kind != "code":
        value.means(f"{'ratio' if groups[1].gap == '/' else 'range'}:{groups[0].text}:{groups[1].text}")
    for group in groups:
        if len(group.text) >= 3:
            key = f"number:{group.text}" if group.is_digits else group.text
            value.implies(key, part=(group.first, group.stop))


def _offer_part(passage: Passage, value: ParsedValue, groups: list[CharacterGroup]) -> None:
    part = ParsedValue(value.kind, _text(groups), groups[0].first, groups[-1].stop)
    _add_keys(passage, part, groups)
    value.offers(*(key for reading in part.readings for key in reading.offered), part=(part.first, part.stop))


def _add_longer_readings(passage: Passage, value: ParsedValue, text: str) -> None:
    """Read the run together with the short words on either side of it, in case they are a part of the code."""
    heads, tails = [(value.first, "")], [(value.stop, "")]
    at = value.first - (2 if passage[value.first - 1].text in SEPARATORS else 1)
    if passage[at + 1].gap in (" ", "-", ", ", " - "):
        is_article = passage[at].written == "a" and (len(text) == 1 or passage.follows(value.stop))
        is_word = is_article or passage[at].text in ("are", "see", "you")
        heads += [(at, letters) for letters in _as_letters(passage, at) if len(letters) > 1 or not is_word]
    at = value.stop + (1 if passage[value.stop].text in SEPARATORS else 0)
    is_article = passage[at].written == "a" and passage.follows(at + 1).isalpha()
    for letters in _as_letters(passage, at) if passage[at].gap in (" ", "-", ", ") and not is_article else ():
        tails.append((at + 1, letters))
        is_inside = passage[at].written.isupper() or len(letters) == 1
        if is_inside and passage.follows(at + 1).isdigit() and (rest := read_run(passage, at + 1)):
            tails.append((rest[-1].stop, letters + _text(rest)))
    value.readings += [
        two_way_reading(first, stop, [head + text + tail])
        for first, head in heads
        for stop, tail in tails
        if head or tail
    ]


def _as_letters(passage: Passage, at: int) -> set[str]:
    token = passage[at]
    if not token.is_word or token.gap == "'":
        return set()
    forms = {letter_named(token.text), token.text if len(token.text) <= _LONGEST_PREFIX else ""}
    return forms - {""}
