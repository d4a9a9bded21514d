"""One golden as a file gives it, in linesim's own format or converted from another, before it is validated."""

from typing import Any, NamedTuple

from linesim.userfiles.validation import KeyPath


class Entry(NamedTuple):
    """The data of a golden, and its place in the file."""

    place: KeyPath
    data: Any
    ignored_keys: tuple[str, ...] = ()
    """These keys of another format change no verdict, and linesim has no use for them."""
