"""Reads runs of digits and letters: plain numbers, phone and card numbers, IDs and spelled names.

A run is one value, so no part of it matches. A word beside it that may or may not belong to it, such as the "a" of
"a 4B" or the "ord" of "ord 2291", gives a second, longer reading.
"""

import re
from dataclasses import dataclass
from itertools import pairwise

from linesim.language.amounts import has_unit, read_amount
from linesim.language.dates import read_date
from linesim.language.numbers import canonical
from linesim.language.readings import Kind, Parsed, Passage, number_key, same
from linesim.language.times import is_where_a_time_stands, offer_as_time, read_time, wanted_as_time
from linesim.language.tokens import ORDINAL

LONG_DIGITS = 7
"""This many digits are a phone, card or account number, whose grouping means nothing."""

_NATO = """alpha alfa bravo charlie delta echo foxtrot golf hotel india juliet juliett kilo lima mike november oscar
papa quebec romeo sierra tango uniform victor whiskey whisky xray yankee zulu""".split()
_LETTER_NAMES = {word: word[0] for word in [*_NATO, *"ay bee cee dee gee jay kay pee tee vee zee zed".split()]} | {
    "ef": "f", "eff": "f", "aitch": "h", "haitch": "h", "el": "l", "ell": "l", "em": "m", "en": "n", "cue": "q",
    "ar": "r", "ess": "s", "ex": "x",
}  # fmt: skip
_ALSO_WORDS = {"see": "c", "are": "r", "you": "u", "why": "y", "eye": "i", "oh": "o", "ee": "e"}
_SEPARATORS = {"dash", "hyphen", "slash", "guion", "guión", "tiret", "bindestrich"}
_CASES = {"capital", "uppercase", "lowercase"}
_EXAMPLE = re.compile(r"(?:as in|like in|as for|for|like|de|comme|wie) (?P<word>[^\W\d]+)(?:-ray)?")
_GAPS = {"", " ", "-", ", ", ",", ".", "/", " - ", ") ", " (", ")", "(", ")-", "_", ". ", ".-", "., ", "... "}
_CARD_DIGITS = 16
_MOST_OPTIONAL = 6


@dataclass(frozen=True)
class _Group:
    """A group of digits or letters in a run, with the gap before it."""

    text: str
    first: int
    stop: int
    gap: str

    @property
    def is_digits(self) -> bool:
        return self.text.isdigit()


def read_code(passage: Passage, at: int) -> Parsed | None:
    token = passage[at]
    has_plus = token.text in ("+", "plus") and passage[at + 1].is_digits
    groups = _run(passage, at + 1 if has_plus else at)
    text = "".join(group.text for group in groups)
    if has_plus and not (text.isdigit() and len(text) > LONG_DIGITS):
        return None
    if not groups:
        return _single_number(passage, at) if token.is_number else None
    if len(groups) == 1 and groups[0].stop == at + 1 and token.is_word:
        return None
    kind: Kind = "code" if not text.isdigit() else "phone" if len(text) >= LONG_DIGITS else "number"
    value = Parsed(kind, f"+{text}" if has_plus else text, at, groups[-1].stop)
    if kind == "phone":
        _add_phone_keys(value, groups, text, has_plus)
    else:
        value.means(*_keys(passage, groups))
    if kind == "number":
        _add_time_and_price(passage, value, groups)
    _add_parts(passage, value, groups)
    _add_longer_readings(passage, value, text)
    return value


def _single_number(passage: Passage, at: int) -> Parsed:
    """Read an ordinal or a decimal. A recogniser writes "7.30" for a time, and "555.0198" for a phone number."""
    figures = passage[at].text
    if figures.endswith(ORDINAL):
        value = Parsed("ordinal", figures[:-1], at, at + 1).means(number_key(figures))
        if passage[at - 1].text == "the" and at == 1:
            value.readings.append(same(0, 2, [f"day:{figures[:-1]}"]))
        return value
    value = Parsed("number", canonical(figures), at, at + 1).means(number_key(figures))
    whole, _, part = figures.partition(".")
    value.offers(f"bare price:{value.text}", f"price:{value.text}")
    if len(part) == 2 and len(whole) <= 2 and "." in passage[at].written:
        offer_as_time(passage, value, int(whole), int(part))
        value.wants(*wanted_as_time(int(whole), int(part)))
    if len(whole) >= 3 and len(part) >= 4:
        value.means(f"number:{whole}{part}")
    return value


def _keys(passage: Passage, groups: list[_Group]) -> set[str]:
    """Return the keys of a run. A spoken "oh" beside letters may be a zero or the letter."""
    said = [
        passage[group.first].written.lower() in ("oh", "o") and passage[group.first].is_spoken
        for group in groups
    ]
    texts = {"".join(group.text for group in groups)}
    if any(said) and not all(group.is_digits for group in groups):
        for letter in "o0":
            texts.add("".join(letter if oh else group.text for group, oh in zip(groups, said, strict=True)))
    return {f"number:{text}" if text.isdigit() else text for text in texts}


def _run(passage: Passage, start: int) -> list[_Group]:
    groups: list[_Group] = []
    at, has_letters = start, False
    while at < len(passage):
        gap = passage[at].gap
        if groups and passage[at].text in _SEPARATORS and gap in (" ", ", "):
            at, gap = at + 1, "-"
        elif groups and gap not in _GAPS:
            break
        group = _group(passage, at, gap, groups[-1] if groups else None)
        if group is None or (groups and not _continues(passage, groups, group, has_letters)):
            break
        groups.append(group)
        at, has_letters = group.stop, has_letters or not group.is_digits
    if len(groups) == 2 and _are_two_numbers(passage, *groups):
        return groups[:1]
    return groups


def _group(passage: Passage, at: int, gap: str, before: _Group | None) -> _Group | None:
    first = at
    if passage[at].text in _CASES and len(passage.follows(at + 1)) == 1:
        at += 1
    token, following = passage[at], passage[at + 1]
    if token.is_digits:
        return _Group(token.text, first, at + 1, gap)
    if not token.is_word or token.gap == "'" or not token.text.isascii():
        return None
    letter = (
        token.text
        if len(token.text) == 1
        else _LETTER_NAMES.get(token.text) or _ALSO_WORDS.get(token.text, "")
    )
    if letter and following.gap in (" ", ", ") and (example := passage.match(_EXAMPLE, at + 1)):
        is_sure = example[0].startswith("as in") or before is not None or token.written != "I"
        if example["word"][0] == letter and is_sure:
            return _Group(letter, first, passage.stop(example), gap)
    if token.text == "x" and following.text == "ray" and (before or _is_symbol(passage, at + 2)):
        return _Group("x", first, at + 2, gap)
    if len(token.text) == 1:
        return _Group(token.text, first, at + 1, gap) if _is_letter(passage, at, before) else None
    if _is_attached(passage, at, gap, before):
        return _Group(token.text, first, at + 1, gap)
    beside_letter = (before and not before.is_digits) or (
        following.gap in (" ", ", ", "-") and _is_letter_name(passage, at + 1)
    )
    if (
        token.text in _LETTER_NAMES
        and passage.locale.is_english
        and (beside_letter or (before and passage.follows(at + 1).isdigit()))
    ):
        return _Group(letter, first, at + 1, gap)
    if (
        token.text in _ALSO_WORDS
        and before
        and not before.is_digits
        and gap in (" ", "-", ", ")
        and _is_symbol(passage, at + 1)
    ):
        return _Group(letter, first, at + 1, gap)
    return None


def _is_letter_name(passage: Passage, at: int) -> bool:
    token = passage[at]
    return token.text in _LETTER_NAMES or (
        len(token.text) == 1 and token.is_word and token.written not in ("a", "I")
    )


def _is_symbol(passage: Passage, at: int) -> bool:
    return passage[at].gap in (" ", "-", ", ", ".") and (
        passage[at].is_digits or _is_letter_name(passage, at) or passage[at].text in _SEPARATORS
    )


def _is_attached(passage: Passage, at: int, gap: str, before: _Group | None) -> bool:
    """Return whether several letters belong to a code, as in "XK92PL" and "ORD-2291", but not in "5-star"."""
    token, following = passage[at], passage[at + 1]
    is_capitals = token.written.isupper()
    if following.is_digits and following.gap == "":
        return True
    if before and (gap == "" or (gap == "-" and is_capitals)):
        return True
    if following.is_digits and following.gap in ("-", "_"):
        return is_capitals or len(token.text) <= 3
    if is_capitals and (
        following.text in _SEPARATORS
        or (
            following.gap == "-"
            and following.written.isupper()
            and passage[at + 2].is_digits
            and passage[at + 2].gap in ("", "-")
        )
    ):
        return True
    return (
        is_capitals
        and len(token.text) <= 3
        and before is not None
        and not before.is_digits
        and gap == " "
        and len(before.text) == 1
        and _is_symbol(passage, at + 1)
    )


def _is_letter(passage: Passage, at: int, before: _Group | None) -> bool:
    """Return whether one letter is spelled, and is not a word or the start of one, like "a", "I" and "T-shirt"."""
    token, following = passage[at], passage[at + 1]
    if following.gap == "'" and (following.text != "'s" or before is None):
        return False
    if (before and token.gap == "") or (following.gap == "" and following.is_digits):
        return True
    if (
        following.gap == "-"
        and following.is_word
        and len(following.text) > 1
        and not following.written.isupper()
    ):
        return False
    if following.gap == "-" or (before and token.gap == "-"):
        return True
    names_street = following.gap in (" ", ". ") and (
        following.text.endswith(ORDINAL)
        or (
            following.is_capitalised
            and len(following.text) > 2
            and following.is_word
            and following.text not in _NATO
        )
    )
    if (
        token.text in "nsew"
        and names_street
        and (before is None or (before.is_digits and not passage[before.first - 1].written.isupper()))
    ):
        return False
    is_last = following.gap not in (" ",) or following.text in _SEPARATORS
    spells_on = (
        _is_letter_name(passage, at + 1)
        and following.gap in (" ", ", ", ".", ". ")
        and passage[at + 2].gap not in ("'",)
    )
    if not passage.locale.is_english and token.written in ("a", "e", "o", "y", "u", "A", "Y", "E", "O"):
        return (spells_on and passage[at + 1].written.isupper() == token.written.isupper()) or (
            before is not None and token.written.isupper() and token.gap == " "
        )
    if (
        token.written == "x"
        and before
        and before.is_digits
        and len(before.text) < 3
        and following.is_word
        and not spells_on
    ):
        return False
    if token.written == "a":
        is_spelling = before is not None and not before.is_digits and passage[before.first].written.islower()
        return (
            (spells_on and following.written.islower() and passage[at + 2].gap != "-")
            or (before is not None and is_last)
            or (is_spelling and (_is_symbol(passage, at + 1) or following.text in ("at", "dot")))
        )
    if token.written in ("I", "i"):
        return (
            spells_on
            or (before is not None and (is_last or _is_symbol(passage, at + 1)))
            or following.written == "A"
        )
    if token.written == "A" and (at == 0 or re.search("[.!?]", token.gap)):
        return (
            spells_on
            or is_last
            or following.written in ("A", "I")
            or (passage[at + 1].is_digits and passage[at + 2].is_digits and passage[at + 2].gap == " ")
        )
    return True


def _continues(passage: Passage, groups: list[_Group], group: _Group, has_letters: bool) -> bool:
    """Return whether a group belongs to the run, and does not begin a time, a date, an amount or a sentence."""
    before, at = groups[-1], group.first
    if group.gap in (". ", "... ") and (
        len(before.text) > 1
        or len(group.text) > 1
        or (
            before.is_digits
            and len(groups) == 1
            and not _is_symbol(passage, group.stop)
            and passage[group.stop].gap != ". "
        )
    ):
        return False
    if group.gap in ("", "-", ".", "/", "_"):
        return True
    if group.gap == ", " and len(group.text) > 1 and not group.is_digits and before.is_digits:
        return False
    if not group.is_digits:
        return True
    if has_unit(passage, at) or read_date(passage, at):
        return False
    if (
        not has_letters
        and group.gap == ", "
        and (amount := read_amount(passage, at))
        and passage[at + 1].gap != "-"
        and amount.kind == "range"
    ):
        return False
    return read_time(passage, at) is None or (
        has_letters
        and len(group.text) == 1
        and passage[at + 1].gap == " "
        and len(passage[at + 1].text) == 1
        and group.gap == " "
    )


def _are_two_numbers(passage: Passage, one: _Group, other: _Group) -> bool:
    """Return whether the two are not one number, like those of "1, 5" and of "two 12-packs"."""
    if not (one.is_digits and other.is_digits):
        return False
    if other.gap == ", ":
        return len(one.text + other.text) < LONG_DIGITS - 1 and other.text[0] != "0"
    counts_something = passage[other.stop].gap == "-" and passage[other.stop].is_word
    return other.gap == " " and (
        counts_something or (passage[one.first].is_spoken and not passage[other.first].is_spoken)
    )


def _add_phone_keys(value: Parsed, groups: list[_Group], digits: str, has_plus: bool) -> None:
    """A number with a country code matches the same number without one, with or without the trunk prefix."""
    is_north_american = groups[0].text == "1" and len(digits) == 11
    has_exit_code = digits.startswith("00") and len(digits) > 11
    national = (
        _national_forms(digits.removeprefix("00")) if has_plus or is_north_american or has_exit_code else []
    )
    value.means(f"number:{digits}")
    if national:
        value.means(f"phone:{national[0]}")
        value.wants(*(f"no country:{form}" for form in national[1:]))
        value.offers(*(f"number:{form}" for form in national[1:]))
    else:
        value.offers(f"no country:{digits}")


def _national_forms(digits: str) -> list[str]:
    """Return the number in international form, then without its country code, then as dialled in its country."""
    import phonenumbers  # The import takes longer than all of this package's.

    try:
        number = phonenumbers.parse(f"+{digits}")
    except phonenumbers.NumberParseException:
        return []
    if not phonenumbers.is_possible_number(number):
        return []
    national = phonenumbers.national_significant_number(number)
    dialled = re.sub(r"\D", "", phonenumbers.format_number(number, phonenumbers.PhoneNumberFormat.NATIONAL))
    return [f"{number.country_code}{national}", national, dialled]


def _add_time_and_price(passage: Passage, value: Parsed, groups: list[_Group]) -> None:
    """Let "seven thirty" stand for 7:30 and for $7.30, unless the words around it rule one of them out."""
    digits, first = value.text, groups[0].text
    at_a_time = is_where_a_time_stands(passage, value.first, value.stop)
    if len(groups) == 1:
        if at_a_time and len(digits) <= 4:
            hour, minute = (digits, "0") if len(digits) <= 2 else (digits[:-2], digits[-2:])
            offer_as_time(passage, value, int(hour), int(minute))
        return
    rest = digits[len(first) :]
    is_pair = (
        len(rest) == 2
        and (len(groups) == 2 or rest[0] == "0")
        and all(group.gap in (" ", "-") for group in groups[1:])
    )
    if not is_pair:
        return
    price = canonical(f"{first}.{rest}")
    value.wants(f"price:{price}", *wanted_as_time(int(first), int(rest)))
    offer_as_time(passage, value, int(first), int(rest))
    if not at_a_time:
        value.offers(f"bare price:{price}", f"price:{price}")
        if int(rest) % 10:
            value.offers(f"number:{price}")
    if groups[1].gap == "-":
        value.means(f"range:{first}:{rest}")


def _add_parts(passage: Passage, value: Parsed, groups: list[_Group]) -> None:
    """Offer the items of a list, such as "10, 20, 30", and a long number that another one merely follows."""
    cuts = [0, *(at for at, group in enumerate(groups) if at and group.gap in (", ", ",")), len(groups)]
    items = [groups[first:stop] for first, stop in pairwise(cuts)]
    texts = ["".join(group.text for group in item) for item in items]
    is_written = [all(group.gap in ("", "-") for group in item[1:]) for item in items]
    has_last_item = passage[value.stop].text in ("or", "and") and _is_symbol(passage, value.stop + 1)
    is_list = all(is_written) and (has_last_item or all(len(text) > 1 and text[0] != "0" for text in texts))
    if len(items) > 1:
        for at, (item, text) in enumerate(zip(items, texts, strict=True)):
            neighbours = texts[max(at - 1, 0) : at] + texts[at + 1 : at + 2]
            is_set_apart = len(text) >= LONG_DIGITS and (
                len(text) >= 10 or all(len(each) > 1 for each in neighbours)
            )
            is_a_code = is_written[at] and len(item) > 1 and not text.isdigit() and not text.isalpha()
            if (
                is_set_apart
                or is_a_code
                or (
                    is_list
                    and (has_last_item or value.kind != "phone" or all(text[-1] in "05" for text in texts))
                )
            ):
                _offer_part(passage, value, item)
    for at, group in enumerate(groups[:_CARD_DIGITS]):
        if len(groups) > at + 1 and len(groups[at + 1].text) > 2 and groups[at + 1].gap == " ":
            size = sum(len(each.text) for each in groups[: at + 1])
            if size == _CARD_DIGITS or (size >= 10 and group.gap == "-"):
                _offer_part(passage, value, groups[: at + 1])
    if len(groups) == 2 and groups[1].gap in ("-", "/") and all(group.is_digits for group in groups):
        value.means(f"range:{groups[0].text}:{groups[1].text}")
    for group in groups:
        if len(group.text) >= 3:
            value.implies(*_keys(passage, [group]), part=(group.first, group.stop))


def _offer_part(passage: Passage, value: Parsed, groups: list[_Group]) -> None:
    text = "".join(group.text for group in groups)
    part = Parsed("phone", text, groups[0].first, groups[-1].stop)
    if text.isdigit() and len(text) >= LONG_DIGITS:
        _add_phone_keys(part, groups, text, passage[part.first - 1].text in ("+", "plus"))
    else:
        part.means(*_keys(passage, groups))
    value.offers(*(key for reading in part.readings for key in reading.offered), part=(part.first, part.stop))


def _add_longer_readings(passage: Passage, value: Parsed, text: str) -> None:
    """Read the run together with the short words on either side of it, in case they are a part of the code."""
    if len(text) > 40:
        return
    heads, tails = [(value.first, "")], [(value.stop, "")]
    at = value.first - (2 if passage[value.first - 1].text in _SEPARATORS else 1)
    for letters in _as_letters(passage, at) if passage[at + 1].gap in (" ", "-", ", ", " - ") else ():
        heads.append((at, letters))
    at = value.stop + (1 if passage[value.stop].text in _SEPARATORS else 0)
    for letters in _as_letters(passage, at) if passage[at].gap in (" ", "-", ", ") else ():
        tails.append((at + 1, letters))
        if passage[at].written.isupper() and passage[at + 1].gap == " " and passage[at + 1].is_digits:
            rest = _run(passage, at + 1)
            tails.append((rest[-1].stop, letters + "".join(group.text for group in rest)))
    for first, head in heads:
        for stop, tail in tails:
            if head or tail:
                value.readings.append(same(first, stop, [f"{head}{text}{tail}"]))


def _as_letters(passage: Passage, at: int) -> set[str]:
    token = passage[at]
    if not token.is_word or token.gap == "'":
        return set()
    name = _LETTER_NAMES.get(token.text) or _ALSO_WORDS.get(token.text)
    letters = {name, "0"} if token.text == "oh" else {name}
    return {each for each in (*letters, token.text if len(token.text) <= _MOST_OPTIONAL else None) if each}
