"""Finds the groups of digits and letters that make up one run, such as "A as in alpha, dash, double five"."""

import re
from dataclasses import dataclass

from linesim.language.amounts import has_unit, read_amount
from linesim.language.dates import read_date
from linesim.language.readings import Passage
from linesim.language.times import read_time
from linesim.language.tokens import ORDINAL, word_set

LONG_DIGITS = 7
"""This many digits are a phone, card or account number, whose grouping means nothing."""

SEPARATORS = word_set("dash hyphen slash underscore guion guión tiret bindestrich trattino streepje hífen")

_NATO = word_set("""alpha alfa bravo charlie delta echo foxtrot golf hotel india juliet juliett kilo lima mike
november oscar papa quebec romeo sierra tango uniform victor whiskey whisky xray yankee zulu""")
_LETTER_NAMES = {word: word[0] for word in _NATO | word_set("ay bee cee dee gee jay kay pee tee vee zee zed")} | {
    "ef": "f", "eff": "f", "aitch": "h", "haitch": "h", "el": "l", "ell": "l", "em": "m", "en": "n", "cue": "q",
    "ar": "r", "ess": "s", "ex": "x",
}  # fmt: skip
_NATO_BEFORE_NUMBERS = word_set("delta hotel november golf india kilo mike oscar victor charlie quebec lima")
_ALSO_WORDS = {"see": "c", "are": "r", "you": "u", "why": "y", "eye": "i", "oh": "o", "ee": "e"}
WORDS_IN_CAPITALS = word_set("AM PM OK ID THE IS TO AT FOR AND OR OF ON IN NOW NOT WAS HAS ARE")
_CASES = word_set("capital uppercase lowercase")
_EXAMPLE = re.compile(r"(?:as in|like in|as for|for|like|de|comme|wie) (?P<word>[^\W\d]+)(?:-ray)?")
_SPELLED_AS_WORDS = {"be": "b", "sea": "c", "pea": "p", "queue": "q", "tea": "t"}
_CONFUSED_LETTERS = ("bcdegptvz", "fsx", "mn", "ajk")
_BEFORE_A_COUNT = word_set("for of apartment suite flat unit floor")
_LONGEST_STUTTER = 4
_TIGHT_GAPS = {"", "-", ".", "/", "_"}
_SPOKEN_GAPS = {" ", "-", ", "}
_FULL_STOPS = {". ", "... "}
_GAPS = (
    _TIGHT_GAPS
    | _SPOKEN_GAPS
    | _FULL_STOPS
    | {",", "; ", "—", " — ", " - ", ") ", " (", ")", "(", ")-", ".-", "., "}
)


@dataclass(frozen=True)
class CharacterGroup:
    """A group of digits or letters in a run, with the positions of its tokens and the gap before it."""

    text: str
    first: int
    stop: int
    gap: str

    @property
    def is_digits(self) -> bool:
        return self.text.isdigit()


def read_run(passage: Passage, start: int) -> list[CharacterGroup]:
    """Return the groups of the run that begins at this position. There are none if no run begins there."""
    groups: list[CharacterGroup] = []
    at, has_letters = start, False
    while at < len(passage):
        gap = passage[at].gap
        if groups and passage[at].text in SEPARATORS and gap in (" ", ", "):
            at, gap = at + 1, "-"
        elif len(groups) > 1 and passage[at].text in ("um", "uh", "apostrophe") and gap in (" ", ", "):
            at += 1
        elif groups and gap not in _GAPS:
            break
        group = _group(passage, at, gap, groups[-1] if groups else None, has_letters)
        if group is None or (groups and not _continues(passage, groups[-1], group, has_letters)):
            break
        groups.append(group)
        at, has_letters = group.stop, has_letters or not group.is_digits
    if (
        len(groups) > 1
        and {group.text for group in groups} in ({"i"}, {"a"})
        and _is_stutter(passage, groups)
    ):
        return []
    if len(groups) in (3, 4) and _is_count_before_pair(passage, groups):
        return groups[:1]
    if len(groups) == 3 and re.fullmatch(
        r"q[1-4] 20\d\d", "".join(each.gap + each.text for each in groups)[-7:]
    ):
        return groups[:2]  # "Q3 2027" is a quarter and its year.
    return groups[:1] if len(groups) == 2 and _are_two_values(passage, *groups) else groups


def letter_named(word: str) -> str:
    """Return the letter that a word such as "bravo", "bee" or "why" may stand for, or nothing."""
    return _LETTER_NAMES.get(word) or _ALSO_WORDS.get(word, "")


def is_spelled(passage: Passage, at: int) -> bool:
    """Return whether a token goes on with a spelling: it is digits, a letter or a word such as "dash"."""
    token = passage[at]
    is_part = token.is_digits or token.text in SEPARATORS or _is_sure_letter(passage, at)
    return is_part and (token.gap in _SPOKEN_GAPS or token.gap == ".")


def _is_sure_letter(passage: Passage, at: int) -> bool:
    token = passage[at]
    is_letter = len(token.text) == 1 and token.is_word and token.written not in ("a", "I")
    return is_letter or token.text in _LETTER_NAMES


def _group(
    passage: Passage, first: int, gap: str, before: CharacterGroup | None, has_letters: bool
) -> CharacterGroup | None:
    at = first + 1 if passage[first].text in _CASES and len(passage.follows(first + 1)) == 1 else first
    token = passage[at]
    if token.is_digits:
        return CharacterGroup(token.text, first, at + 1, gap)
    if not token.is_word or token.gap == "'" or not token.text.isascii():
        return None
    letter = token.text if len(token.text) == 1 else letter_named(token.text)
    if example := _example(passage, at, letter or _SPELLED_AS_WORDS.get(token.text, ""), before):
        return CharacterGroup(example[0], first, example[1], gap)
    if (token.text, passage[at + 1].text) == ("x", "ray") and (before or is_spelled(passage, at + 2)):
        return CharacterGroup("x", first, at + 2, gap)
    if len(token.text) == 1:
        return CharacterGroup(letter, first, at + 1, gap) if _is_letter(passage, at, before) else None
    if _is_attached(passage, at, gap, before, has_letters):
        return CharacterGroup(token.text, first, at + 1, gap)
    return (
        CharacterGroup(letter, first, at + 1, gap)
        if letter and _names_letter(passage, at, before, has_letters)
        else None
    )


def _example(passage: Passage, at: int, letter: str, before: CharacterGroup | None) -> tuple[str, int] | None:
    """Return the letter of "B as in boy" or "S for sugar", and the position after it.

    The example is said because the names of letters are easily confused, so "B as in Victor" is a V.
    """
    found = passage.match(_EXAMPLE, at + 1) if letter and passage[at + 1].gap in (" ", ", ") else None
    if not found:
        return None
    initial, says_as_in = found["word"][0], found[0].startswith("as in")
    is_nato = says_as_in and found["word"] in _NATO
    if passage[at].text in _SPELLED_AS_WORDS and not is_nato:
        return None
    is_confused = is_nato and any(letter in each and initial in each for each in _CONFUSED_LETTERS)
    may_be_words = not before and passage[at].text in ("i", *_ALSO_WORDS) and not says_as_in
    return (initial, passage.stop(found)) if (initial == letter or is_confused) and not may_be_words else None


def _names_letter(passage: Passage, at: int, before: CharacterGroup | None, has_letters: bool) -> bool:
    """Return whether a word such as "delta" or "are" stands for a letter, to judge by its neighbours."""
    following = passage[at + 1]
    follows_letter = before is not None and not before.is_digits
    if not passage.locale.is_english:
        return False
    if passage[at].text in _ALSO_WORDS:
        return has_letters and passage[at].gap in _SPOKEN_GAPS and is_spelled(passage, at + 1)
    next_is_letter = _is_sure_letter(passage, at + 1) or (
        following.text in _ALSO_WORDS and passage[at + 2].is_digits and passage[at].text not in _NATO
    )
    is_rare_word = passage[at].text in _NATO - _NATO_BEFORE_NUMBERS or _is_sure_letter(passage, at + 2)
    is_among_digits = following.is_digits and (before is not None or is_rare_word)
    ends_code = has_letters and passage[at].text in _NATO and not passage.follows(at + 1)
    return (
        follows_letter or ends_code or (following.gap in _SPOKEN_GAPS and (next_is_letter or is_among_digits))
    )


def _is_attached(
    passage: Passage, at: int, gap: str, before: CharacterGroup | None, has_letters: bool
) -> bool:
    """Return whether several letters belong to a code, as in "XK92PL" and "ORD-2291", but not in "5-star"."""
    token, following = passage[at], passage[at + 1]
    if (following.is_digits and not following.gap) or (before and not gap):
        return True
    if not token.written.isupper():
        return following.is_digits and following.gap in ("-", "_") and len(token.text) <= 3
    if (before and gap == "-") or following.text in SEPARATORS:
        return True
    if following.gap in ("-", "_", "/"):
        leads_to_digits = passage[at + 2].is_digits and passage[at + 2].gap in _TIGHT_GAPS
        return following.is_digits or (following.written.isupper() and leads_to_digits)
    return has_letters and gap == " " and len(token.text) <= 3 and token.written not in WORDS_IN_CAPITALS


def _is_letter(passage: Passage, at: int, before: CharacterGroup | None) -> bool:
    """Return whether one letter is spelled, and is not a word or the start of one, like "a" and "T-shirt"."""
    token, following = passage[at], passage[at + 1]
    if following.gap == "'" and (following.text != "'s" or before is None or token.text == "i"):
        return False
    if (before and not token.gap) or (following.is_digits and not following.gap):
        return True
    if following.gap == "-":
        return not following.is_word or len(following.text) == 1 or following.written.isupper()
    if before and token.gap == "-":
        return True
    if _is_compass_point(passage, at, before):
        return False
    if token.written == "x" and before and before.is_digits and len(before.text) < 3:
        return not following.is_word or is_spelled(passage, at + 1)  # "2 x soup" is two soups.
    is_also_word = token.text in ("ai" if passage.locale.is_english else "aeouy")
    return not is_also_word or _is_letter_and_not_word(passage, at, before)


def _is_compass_point(passage: Passage, at: int, before: CharacterGroup | None) -> bool:
    """Return whether the letter is that of "12 N Main Street"."""
    following = passage[at + 1]
    is_name = following.is_capitalised and len(following.text) > 2 and following.text not in _NATO
    names_street = following.gap in (" ", ". ") and (is_name or following.text.endswith(ORDINAL))
    return passage[at].text in "nsew" and names_street and (before is None or before.is_digits)


def _is_letter_and_not_word(passage: Passage, at: int, before: CharacterGroup | None) -> bool:
    token, following = passage[at], passage[at + 1]
    is_last = following.gap != " " or following.text in SEPARATORS
    spells_on = (
        (_is_sure_letter(passage, at + 1) or following.written in ("A", "I"))
        and passage[at + 2].gap != "'"
        and following.is_capitalised >= token.is_capitalised
    )
    opens_sentence = at == 0 or re.search("[.!?] ", token.gap) is not None
    if token.is_capitalised and token.text != "i" and not opens_sentence:
        return True
    if token.written == "a" and (
        following.is_capitalised or len(following.text) > 1 or passage[at + 2].gap == "-"
    ):
        spells_on = False
    if before is None:
        if following.written == "a" and len(passage.follows(at + 2)) == 1 and is_spelled(passage, at + 3):
            return passage[at + 2].is_digits  # The flight "a a one two" is no stutter.
        digits_follow = following.is_digits and passage[at + 2].is_digits and passage[at + 2].gap == " "
        return spells_on or (token.is_capitalised and (is_last or digits_follow))
    is_in_spelling = not before.is_digits or token.text == "i"
    goes_on = is_spelled(passage, at + 1) or following.text in ("at", "dot")
    return spells_on or is_last or (is_in_spelling and goes_on)


def _continues(passage: Passage, before: CharacterGroup, group: CharacterGroup, has_letters: bool) -> bool:
    """Return whether a group belongs to the run, and does not begin a time, a date, an amount or a sentence."""
    at = group.first
    if group.gap in _FULL_STOPS and not _continues_after_full_stop(passage, before, group):
        return False
    if group.gap in _TIGHT_GAPS or not group.is_digits:
        return True
    is_nato = has_letters and passage[at + 1].text == "kilo"
    if (has_unit(passage, at) and not is_nato) or read_date(passage, at):
        return False
    if group.gap == ", " and not has_letters and passage[at + 1].is_word:
        amount = read_amount(passage, at)
        if (amount and amount.kind == "range") or passage.follows(at + 1) == "to":
            return False
    letters_follow = has_letters and group.gap == " " and len(passage.follows(at + 1)) == 1
    return letters_follow or read_time(passage, at) is None


def _continues_after_full_stop(passage: Passage, before: CharacterGroup, group: CharacterGroup) -> bool:
    """A recogniser may write "4. 8. 2. 1." or "415. 555. 0132.", but a sentence may also begin with a number."""
    stands_alone = passage[group.stop].gap != " " or is_spelled(passage, group.stop)
    if not before.is_digits:
        is_initial = before.gap in (".", ". ") or passage[group.stop].gap == ". "
        return len(before.text) == 1 and (is_initial or (len(group.text) == 1 and stands_alone))
    sizes = len(before.text), len(group.text)
    return stands_alone and (sizes == (1, 1) or (group.is_digits and min(sizes) >= 3 and max(sizes) <= 4))


def _is_stutter(passage: Passage, groups: list[CharacterGroup]) -> bool:
    """Return whether the run is the "I, I" of "I, I want" or the "a a" of "a a table"."""
    is_word = all(passage[group.first].written in ("I", "i", "a") for group in groups[1:])
    return is_word and len(groups) <= _LONGEST_STUTTER and passage[groups[-1].stop].is_word


def _is_count_before_pair(passage: Passage, groups: list[CharacterGroup]) -> bool:
    """Return whether the run is two numbers, as in "for two, seven thirty" and "flat four, one twenty Elm"."""
    said = "".join(group.gap + group.text for group in groups[1:])
    is_count = passage[groups[0].first - 1].text in _BEFORE_A_COUNT and groups[0].is_digits
    return is_count and re.fullmatch(r", \d\d? ([1-5]\d|0 \d)", said) is not None


def _are_two_values(passage: Passage, one: CharacterGroup, other: CharacterGroup) -> bool:
    """Return whether the two are not one value, like those of "1, 5", "two 12-packs" and "vitamin D 2 times"."""
    if not one.is_digits and other.is_digits and len(other.text) < 3 and other.gap in (" ", ", "):
        return passage.follows(other.stop) in ("of", "times", "more", "people")
    if not (one.is_digits and other.is_digits):
        return False
    if other.gap == ", ":
        return len(one.text + other.text) < LONG_DIGITS - 1 and other.text[0] != "0"
    counts_something = passage[other.stop].gap == "-" and passage[other.stop].is_word
    changes_form = passage[one.first].is_spoken and not passage[other.first].is_spoken
    return other.gap == " " and (counts_something or changes_form)
