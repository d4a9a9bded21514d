"""Reads what people dictate and do not pronounce: card numbers, IDs, codes, postcodes, email addresses and URLs."""

import re
import unicodedata

from num2words import CONVERTER_CLASSES, num2words

from linesim.language.tables import SYMBOL_NAMES, table_for

# These abbreviations are always units after a number. Others, such as "m" and "in", may be something else.
UNIT_PATTERN = (
    "mcg|µg|μg|mg|g|kgs?|oz|lbs?|m[lL]|L|gal|tb?sp|mm|cm|km/h|kph|km|ft|yds?|mph|mins?|mi|ms|secs?|hrs?"
    "|[kKMGT]B|[MG]bps|kWh?|°[CF]?"
)

_OTHER_ENGLISH_SYMBOLS = {
    "'": "apostrophe", "’": "apostrophe", "#": "hash", "*": "star", "&": "and",
    ":": "colon", "=": "equals", "?": "question mark", "%": "percent", "~": "tilde",
}  # fmt: skip
_LONGEST_GROUP = 5
_SPELLED_PARTS = {"io", "ai", "uk", "us", "ca", "au", "de", "es", "eu", "nz", "ie", "ac", "edu", "aol", "faq"}

_HOST = r"(?:[^\W_][\w-]{0,62}\.){1,6}"
_PATH = r"(?::\d{1,5})?(?:/(?:[\w/.~%?=&#+-]{0,200}[\w/])?)?"
_ADDRESS = re.compile(
    rf"(?<![\w.+'-])[\w.+'-]{{1,64}}@{_HOST}[^\W\d_]{{2,24}}"
    rf"|\b(?i:https?://|(?=www\.)){_HOST}\w{{1,24}}{_PATH}"
    rf"|(?<![\w.-]){_HOST}(?:com|org|net|edu|gov|info|io|ai|app|dev|co|uk|ca|au|de|es|fr|eu|example)\b{_PATH}"
)

_SPELLED = re.compile(r"(?<![\w-])[A-Z](?:-[A-Z]){2,}(?![\w-])")
_POSTCODE = re.compile(r"\b(?:[A-Z]{1,2}\d[A-Z\d]? \d[ABD-HJLNP-UW-Z]{2}|[A-Z]\d[A-Z] \d[A-Z]\d)\b")
_TYPED_POSTCODE = re.compile(rf"(?i)\b(post(?:al)? ?code\W{{1,2}}(?:is )?)({_POSTCODE.pattern})")
_LETTERS_AND_DIGITS = re.compile(r"(?<![\w$€£])(?<!\d[.,:])[A-Za-z\d]+(?:[-_][A-Z\d]+(?![a-z]))*")
_NOT_AN_ID = re.compile(
    rf"(?:\d+-)?\d+(?:{UNIT_PATTERN}|(?i:st|nd|rd|th|s))|\d{{1,3}}[A-Z]|[A-Z]{{4,}}-\d\d?|\d\d?H\d\d"
    r"|(?:\d\d?(?:[AP]M)?-)?\d{1,4}[AP]M(?:-\d\d?)?|(?:USD|EUR|GBP)\d+|\d+(?:USD|EUR|GBP)|\d+-[A-Z]{3,}"
)
_DIGIT_GROUPS = re.compile(r"(?<![\w$€£+])(?<!\d[.,:/ -])\d+(?:(?:-\d+)+|(?: \d{2,})+)(?![\w%]|[.,:/]\d)")
_LONG_NUMBER = re.compile(r"(?<![\w$€£+])(?<!\d[.,:-])\d{5,}(?![\w%]|[.,:-]\d)")

_IS = r"(?: (?:is|was|it's|es|est|ist|è|é|are))?[:,]? ?#?"
_NUMBER_SIGN = r" ?(?:number|no\.|#)"
_RECORD = (
    r"(?:account|acct|order|confirmation|reference|ref|booking|reservation|ticket|policy|member|claim|case"
    r"|invoice|tracking|serial|card|customer|patient|employee|routing)"
)
_COUNTED = (
    rf"(?:{UNIT_PATTERN}|seconds?|minutes?|hours?|days?|weeks?|months?|years?|dollars|euros|pounds|cents|percent"
    r"|digits?|characters|times|[ap]\.?m)"
)
_CODE_AFTER_CUE = re.compile(
    rf"(?i)\b(?P<cue>(?:pin|(?:pass|post|zip)?code|código|codice|zip|plz|cv[vc]2?|otp|id|extensi[oó]n|ext\.?"
    rf"|last (?:four|4|three|3)(?: digits)?)(?:{_NUMBER_SIGN})?{_IS}"
    rf"|{_RECORD}{_NUMBER_SIGN}{_IS}(?=\d{{3}})"
    rf"|(?:{_RECORD}|number){_IS}(?=\d{{4}})(?!\d\d00\b)"
    r"|(?P<ending>end(?:ing|s)(?: in| with)?|termina(?:d[oa])? en) (?=\d{3}))"
    rf"(?P<code>\d{{2,}}(?:[ -]\d{{3,}})?)(?![\w%]|[.,:/-]\d|[ -]{_COUNTED}\b)"
)
_LETTERS_AFTER_CUE = re.compile(
    rf"\b((?i:confirmation|reference|locator|booking)(?: code| number)?{_IS})(?<=[ #:])([A-Z]{{4,8}})\b(?!-)"
)
_YEAR = re.compile(r"(?:19|20)\d\d")
_HAS_A_NUMBER = re.compile(r"(?i)\b(?:card|account|number|phone|visa|mastercard|amex|one|tarjeta)\b")


def dictate(text: str, language: str) -> str:
    """Replace each address, ID and code in the text with the words that dictate it."""

    def read(code: str) -> str:
        return read_code(code, language)

    def after_cue(found: re.Match[str]) -> str:
        before = found.string[max(0, found.start() - 40) : found.start()]
        if found["ending"] and _YEAR.fullmatch(found["code"]) and not _HAS_A_NUMBER.search(before):
            return found[0]
        return f"{found['cue'].rstrip('# ')} {read(found['code'])}"

    if language in SYMBOL_NAMES:
        text = _ADDRESS.sub(lambda found: _read_address(found[0], language), text)
    text = _SPELLED.sub(lambda found: read_letters(found[0].replace("-", ""), language), text)
    text = _TYPED_POSTCODE.sub(lambda found: found[1] + read(found[2]), text)
    text = _POSTCODE.sub(lambda found: read(found[0]), text)
    text = _LETTERS_AND_DIGITS.sub(lambda found: read(found[0]) if _is_id(found[0]) else found[0], text)
    text = _LETTERS_AFTER_CUE.sub(lambda found: found[1] + read(found[2]), text)
    text = _DIGIT_GROUPS.sub(lambda found: read(found[0]) if _is_code(found[0]) else found[0], text)
    text = _CODE_AFTER_CUE.sub(after_cue, text)
    return _LONG_NUMBER.sub(lambda found: found[0] if is_round(found[0]) else read(found[0]), text)


def read_code(code: str, language: str) -> str:
    """Read letters and digits one by one, with a comma after each group. A space or a dash ends a group."""
    groups = [group for part in re.split(r"[\s_()-]+", code) if part for group in _groups(part)]
    # Outside English, only a comma keeps a voice from reading a letter as a word.
    said = ", ".join(
        (" " if language == "en" or group.isdigit() else ", ").join(_name(each, language) for each in group)
        for group in groups
    )
    return re.sub(r"^A (?=[a-z])", "A, ", said)  # At the start of a sentence, this would be the article.


def read_letters(text: str, language: str) -> str:
    """Name every letter, digit and sign, with a comma after each."""
    letters = unicodedata.normalize("NFC", text)
    return ", ".join(_name(each, language) for each in letters if not each.isspace() and each != ",")


def read_digits(digits: str, language: str = "en") -> str:
    return " ".join(_name(digit, language) for digit in digits)


def cardinal(number: int, language: str) -> str:
    """Return a whole number in words, or in figures if the language's words are not known."""
    if (in_words := table_for(language).cardinal) is not None:
        return in_words(number)
    return str(num2words(number, lang=language) if language in CONVERTER_CLASSES else number).replace(",", "")


def is_round(digits: str) -> bool:
    """Return whether the digits are an amount such as 25000, and so are unlikely to be a code."""
    return re.fullmatch(r"[1-9]\d{0,2}0{3,6}", digits) is not None


def is_range(low: str, high: str) -> bool:
    """Return whether two numbers with a dash between them are a range, and not the halves of a code."""
    if max(len(low), len(high)) > 9 or re.match(r"0\d", low) or high[0] == "0" or int(low) >= int(high):
        return False
    are_years = _YEAR.fullmatch(low) and _YEAR.fullmatch(high)
    return len(low + high) < 6 or bool(are_years) or int(low) % 50 == int(high) % 50 == 0


def _name(character: str, language: str) -> str:
    if character.isdecimal():
        return cardinal(int(character), language)
    if character.isalpha():
        capital = character.upper() if len(character.upper()) == 1 else character
        return table_for(language).letter_names.get(capital, capital)
    names = SYMBOL_NAMES.get(language, SYMBOL_NAMES["en"])
    return names.get(character) or _OTHER_ENGLISH_SYMBOLS.get(character, character)


def _groups(part: str) -> list[str]:
    """Split a long run into groups of four and three. Letters before a number are a group of their own."""
    if len(part) <= _LONGEST_GROUP and (part.isdigit() or len(part) < _LONGEST_GROUP):
        return [part]
    if halves := re.fullmatch(r"([A-Za-z]+)(\d{2,})", part):
        return [*_groups(halves[1]), *_groups(halves[2])]
    threes = 3 * (-len(part) % 4) if len(part) > _LONGEST_GROUP else 3
    starts = [*range(0, threes, 3), *range(threes, len(part), 4)]
    return [part[start:stop] for start, stop in zip(starts, [*starts[1:], len(part)], strict=True)]


def _is_id(token: str) -> bool:
    """A token with small letters must look random, since "iPhone15" and "10h30" are not IDs."""
    runs = re.findall(r"[A-Za-z]+|\d+", token)
    if len({run.isdigit() for run in runs}) < 2 or _NOT_AN_ID.fullmatch(token):
        return False
    if token.isupper():
        return True
    has_only_short_words = all(run.isdigit() or len(run) <= 3 for run in runs)
    return has_only_short_words and len(token) >= 5 and (len(runs) > 3 or token[0].isalpha())


def _is_code(written: str) -> bool:
    """Return whether groups of digits are one code, and not a date, a range or an amount such as 1 250 000."""
    groups = re.split("[ -]", written)
    if " " in written:
        is_amount = all(len(group) == 3 for group in groups[1:]) and len(groups[0]) <= 3 and written[0] != "0"
        is_said_in_pairs = max(map(len, groups)) <= 2
        are_years = all(map(_YEAR.fullmatch, groups))
        return len("".join(groups)) >= 8 and not (is_amount or is_said_in_pairs or are_years)
    if len(groups) == 2:
        return len(written) > 6 and not is_range(*groups) and not re.fullmatch(r"(19|20)\d\d-\d\d", written)
    return not re.fullmatch(r"(19|20)\d\d-[01]\d-[0-3]\d|[0-3]?\d-[0-3]?\d-(19|20)\d\d", written)


def _read_address(address: str, language: str) -> str:
    """Say the words of an email address or a URL, name its signs, and spell what cannot be pronounced."""
    address = re.sub(r"(?i)^https?://|/$", "", address)
    said = []
    for part in re.findall(r"[^\W\d_]+|\d+|[^\w']|_", address.replace("'", "")):
        word = part.lower()
        has_no_vowel = word.isascii() and not re.search("[aeiouy]", word)
        if part.isalpha() and not (len(word) == 1 or has_no_vowel or word in _SPELLED_PARTS):
            said.append(word)
        elif part.isalnum():
            said.append(read_code(part, language))
        else:
            said.append(f", {_name(part, language)}" if part == "@" else _name(part, language))
    return " ".join(said).replace(" ,", ",")
