"""The table of each language, which holds all the caller's rules for it. To add a language, add it to `TABLES`."""

import re
from collections.abc import Callable, Iterable

from linesim.language.tables.english import ENGLISH
from linesim.language.tables.french import FRENCH
from linesim.language.tables.hindi import HINDI
from linesim.language.tables.partial import DUTCH, GERMAN, ITALIAN, PORTUGUESE
from linesim.language.tables.spanish import SPANISH
from linesim.language.tables.table import LanguageTable, Wording

TABLES = {
    "en": ENGLISH, "es": SPANISH, "fr": FRENCH, "hi": HINDI,
    "de": GERMAN, "it": ITALIAN, "nl": DUTCH, "pt": PORTUGUESE,
}  # fmt: skip

MONTHS = (
    *("January", "February", "March", "April", "May", "June"),
    *("July", "August", "September", "October", "November", "December"),
)

SYMBOL_NAMES = {
    language: dict(zip("@.-_/+", table.signs.split(","), strict=True)) for language, table in TABLES.items()
}
"""These are the names of the signs in email addresses, URLs and IDs, by language."""


def base_language(language: str) -> str:
    """Return the language without its region, such as "en" for "en-US"."""
    return re.split("[-_]", language)[0].lower()


def table_for(language: str) -> LanguageTable:
    """Return the language's table, or the English one if it has none."""
    return TABLES.get(base_language(language), ENGLISH)


def in_any_language(pattern_of: Callable[[Wording], str]) -> str:
    """Return a group that matches what one pattern matches in any table."""
    return f"(?:{'|'.join(filter(None, (pattern_of(table.wording) for table in TABLES.values())))})"


def whole_words(pattern_of: Callable[[Wording], str]) -> re.Pattern[str]:
    """Compile one pattern of every table, so that it matches only whole words."""
    return re.compile(rf"\b{in_any_language(pattern_of)}\b")


def without_wording(languages: Iterable[str]) -> list[str]:
    """Return the languages in which fillers and requests to repeat are not recognised."""
    codes = dict.fromkeys(map(base_language, languages))
    return [code for code in codes if code not in TABLES or not TABLES[code].wording.holds]
