"""Compares a name under `not_tools` with the names in the log. A name that can never match must not hold."""

import re
import unicodedata
from collections.abc import Collection

from rapidfuzz.distance import OSA

_NAMESPACE = re.compile(r".*(?:[./:]|__)")
_LIST_OR_PATTERN = re.compile(r"[,;|*?^$+{}\[\]，、]")


def plain_name(name: str) -> str:
    """Returns the name without its case, quotes and separators, so that `bookTable` is `book_table`."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", name).casefold()))


def doubt_about(name: str, called: Collection[str], expected: Collection[str]) -> str | None:
    """Returns why a name that was not called may be a mistake, if it may.

    `expected` has the tools that the golden asks for, which are therefore other tools than this one.
    """
    is_phrase = len(name.split()) > 1 and not any(" " in other for other in called)
    if is_phrase or _LIST_OR_PATTERN.search(name) or not plain_name(name):
        return f'"{name}" is not the name of one tool. List each name in full, as in [book, cancel]'
    for other in called:
        if other not in expected and _nearly_same(name, other):
            return (
                f"{name} was not called, but {other} was. Write the name as the agent does, "
                f"or list {other} under `tools` if it is another tool"
            )
    return None


def _nearly_same(one: str, other: str) -> bool:
    """Returns whether they differ only in a namespace, or by a letter that is dropped, added or swapped."""
    one_alone, other_alone = (plain_name(_NAMESPACE.sub("", name)) for name in (one, other))
    one, other = plain_name(one), plain_name(other)
    if one == other_alone or other == one_alone:
        return True
    is_replaced = len(one) == len(other) and sorted(one) != sorted(other)  # as in get_order and set_order
    return OSA.distance(one, other) == 1 and not is_replaced
