"""Reads email addresses and URLs, as they are written, as they are said, and in the mixtures that recognisers write.

Speech does not show where an address begins: "j smith at" is jsmith@, but "write to smith at" is smith@. An address
is taken to begin after the nearest punctuation or common word.
"""

import re
from collections.abc import Iterator

from linesim.language.readings import Parsed, Passage

_MARKS = {
    "dot": ".", "period": ".", "point": ".", "punto": ".", "punkt": ".", "ponto": ".", "punt": ".", "underscore": "_",
    "dash": "-", "hyphen": "-", "guion": "-", "guión": "-", "tiret": "-", "bindestrich": "-", "unterstrich": "_",
    "plus": "+", "+": "+", "slash": "/", "barra": "/",
}  # fmt: skip
_TWO_WORD_MARKS = {
    ("under", "score"): "_",
    ("forward", "slash"): "/",
    ("guion", "bajo"): "_",
    ("full", "stop"): ".",
}
_AT = {"@", "at", "arroba", "arobase", "chiocciola"}
_ENDINGS = set(
    "com org net edu gov mil int info biz io co ai app dev me tv us uk ca au nz ie in de fr es it nl pt br mx ch at be eu jp cn "
    "example test online shop store health tech xyz".split()
)
_COMMON_WORDS = set(
    """a an the to at is are was be am 's it that this us me you your our my his her their them him we i and or as on of
    for from with via by under in into not no yes so then now still also just please okay ok sure thanks have has had got
    get go use try see visit check open email mail address write send sent contact reach message text call ask tell
    website site page link online login username account file said say says reads shows show confirm cc copy forward
    out up over through about like either both instead again here there was will would be been name called type enter
    es est ist en à de an auf unter zu sur para correo visite visita""".split()
)
_MOST_TOKENS = 64

_Piece = tuple[str, int, int]
"""A mark, or the text of a word or a number, with the positions of its tokens."""


def read_addresses(passage: Passage) -> Iterator[tuple[Parsed, bool]]:
    """Yield each address, and whether it is certain. "See the menu at example.com" may hold an email address."""
    if not re.search(r"\w\.\w|\. (?:com|org|net)\b|dot|period|point|pu?o?nk?t", passage.plain):
        return
    pieces = list(_pieces(passage))
    at = done = 0
    while at < len(pieces):
        stop = _host_end(passage, pieces, at) if pieces[at][0] == "." and at > done else None
        if stop is None:
            at += 1
            continue
        at, before = stop, done
        for address in _addresses(passage, pieces, before, stop):
            at = max(at, address[2])
            yield address[:2]
        done = at


def _pieces(passage: Passage) -> Iterator[_Piece]:
    """Yield words and marks. Punctuation that no address has is the piece " "."""
    at = 0
    while at < len(passage):
        token, following = passage[at], passage[at + 1]
        is_mark = (
            token.text in _MARKS
            or token.text in _AT
            or passage[at - 1].text in _MARKS
            or passage[at - 1].text in _AT
        )
        is_spelled = len(token.text) == 1 and len(passage[at - 1].text) == 1
        if token.gap in (".", "_", "/") or (token.gap == ". " and token.written in ("com", "org", "net")):
            yield token.gap[0], at, at
        elif token.gap == "-" and not is_spelled and not is_mark:
            yield "-", at, at
        elif token.gap not in ("", " ", "-") and not (
            token.gap in (", ", ". ")
            and (is_mark or is_spelled or len(passage[at - 1].text) == 1 and token.gap == ". ")
        ):
            yield " ", at, at
        if mark := _TWO_WORD_MARKS.get((token.text, following.text)):
            yield mark, at, at + 2
            at += 1
        elif token.text in ("dotcom", "dotorg", "dotnet"):
            yield from ((".", at, at), (token.text[3:], at, at + 1))
        elif token.text in _MARKS and (
            token.text == "+"
            or (token.gap not in (".", "/", "_", "") and following.gap not in (".", "/", "_", ""))
        ):
            yield _MARKS[token.text], at, at + 1
        elif token.is_number:
            yield (token.written.lower() if not token.is_spoken else token.text), at, at + 1
        else:
            yield token.text, at, at + 1
        at += 1


def _is_label(pieces: list[_Piece], at: int) -> bool:
    return 0 <= at < len(pieces) and pieces[at][0][0].isalnum()


def _label_end(passage: Passage, pieces: list[_Piece], at: int) -> int:
    """Return where a label ends that is one word, or is spelled, or has digits in it."""
    stop = at + 1
    while _is_label(pieces, stop) and stop - at < _MOST_TOKENS:
        is_spelled = len(pieces[stop][0]) == 1 and len(pieces[stop - 1][0]) == 1
        if passage[pieces[stop][1]].gap and not is_spelled:
            break
        stop += 1
    return stop


def _text(pieces: list[_Piece]) -> str:
    return "".join(piece[0] for piece in pieces)


def _host_end(passage: Passage, pieces: list[_Piece], dot: int) -> int | None:
    """Return where the host ends, if this dot is the last of a host."""
    if not _is_label(pieces, dot - 1) or not _is_label(pieces, dot + 1):
        return None
    stop = _label_end(passage, pieces, dot + 1)
    ending = _text(pieces[dot + 1 : stop])
    following = [piece[0] for piece in pieces[stop : stop + 4]]
    if following[:1] in (["."], ["-"], ["_"], ["@"]) and _is_label(pieces, stop + 1):
        return None
    if following[:1] == ["at"] and "." in following and ending not in ("com", "org", "net"):
        return None
    before = [piece[0] for piece in pieces[max(dot - 6, 0) : dot]]
    is_said = passage[pieces[dot][1]].text == "dot"
    is_sure = (
        ending.isalpha()
        and len(ending) > 1
        and (
            "@" in before
            or "www" in before
            or (is_said and ending not in _COMMON_WORDS and before[-1] != "the")
        )
    )
    if passage[pieces[dot][1]].text in ("point", "period") and passage.locale.is_english:
        return stop if ending in ("com", "org", "net") else None
    return stop if ending in _ENDINGS or is_sure else None


def _starts(passage: Passage, pieces: list[_Piece], floor: int, stop: int) -> list[int]:
    """Return where a name that ends at `stop` may begin: the likeliest place first, then the places before it."""
    floor, at = max(floor, stop - _MOST_TOKENS), stop - 1
    starts: list[int] = []
    while at >= floor and _is_label(pieces, at) and len(starts) < 4:
        word, before = pieces[at][0], pieces[at - 1][0] if at > floor else " "
        token = passage[pieces[at][1]]
        if before in (".", "-", "_", "+") and at - 2 >= floor and _is_label(pieces, at - 2):
            at -= 2
            continue
        is_attached = before[0].isalnum() and not token.gap
        is_spelled = len(before) == 1 and before.isalnum() and (before not in "ai" or len(word) == 1)
        needs_more = (
            before[0].isalnum() and before not in _COMMON_WORDS and before not in _AT and word[0].isdigit()
        )
        if not (is_attached or is_spelled or needs_more):
            is_written = (
                stop - at > 1
                and any(piece[1] == piece[2] or piece[0] == "@" for piece in pieces[at + 1 : stop + 1][:3])
                or (stop < len(pieces) and pieces[stop][0] == "@" and not passage[pieces[stop][1]].gap)
            )
            is_common = (
                before in _COMMON_WORDS or before in _AT or before.endswith(("ing", "ed")) and len(before) > 5
            )
            if starts or is_written or is_common or not before[0].isalnum():
                starts.append(at)
        if before in _AT:
            break
        at -= 1
    return starts


def _path_ends(passage: Passage, pieces: list[_Piece], stop: int) -> list[int]:
    """Return where a URL may end: after its path, or also after the next words if the path was spoken."""
    start = stop
    while (
        stop - start < _MOST_TOKENS
        and _is_label(pieces, stop + 1)
        and pieces[stop][0] in (("/", "-", "_", ".") if stop > start else ("/",))
    ):
        stop = _label_end(passage, pieces, stop + 1)
    ends = [stop]
    while stop > start and len(ends) < 3 and _is_label(pieces, ends[-1]):
        ends.append(ends[-1] + 1)
    return ends


def _addresses(
    passage: Passage, pieces: list[_Piece], floor: int, stop: int
) -> Iterator[tuple[Parsed, bool, int]]:
    starts = _starts(passage, pieces, floor, stop)
    if not starts:
        return
    sign = next((start - 1 for start in starts if start > floor and pieces[start - 1][0] in _AT), None)
    names = [] if sign is None else _starts(passage, pieces, floor, sign)
    is_email = False
    if sign is not None and names:
        host, name = _text(pieces[sign + 1 : stop]), _text(pieces[names[0] : sign])
        has_path = _path_ends(passage, pieces, stop)[0] > stop
        is_email = pieces[sign][0] != "at" or not (name.isalpha() or has_path or host.startswith("www."))
        email = Parsed("email", f"{name}@{host}", pieces[names[0]][1], pieces[stop - 1][2])
        for start in names:
            email.offers(f"{_text(pieces[start:sign])}@{host}", part=(pieces[start][1], email.stop))
        for start in range(names[0] + 1, sign):
            if passage[pieces[start][1]].gap == " " and _is_label(pieces, start - 1):
                email.implies(f"{_text(pieces[start:sign])}@{host}", part=(pieces[start][1], email.stop))
        email.implies(f"url:{host}", part=(pieces[sign + 1][1], email.stop))
        if is_email or not (name in _COMMON_WORDS or has_path or host.startswith("www.")):
            yield email.means(email.text), is_email, stop
        else:
            email.kind = "url"
            yield email, False, stop
    if not is_email:
        yield _url(passage, pieces, starts, stop)


def _url(passage: Passage, pieces: list[_Piece], starts: list[int], stop: int) -> tuple[Parsed, bool, int]:
    def key(first: int, end: int) -> str:
        return "url:" + _text(pieces[first:end]).removeprefix("www.")

    ends = _path_ends(passage, pieces, stop)
    first = pieces[starts[0]][1]
    scheme = next((at for at in range(first - 4, first) if passage[at].text in ("http", "https")), first)
    url = Parsed("url", key(starts[0], ends[0])[4:], scheme, pieces[ends[0] - 1][2]).means(
        key(starts[0], ends[0])
    )
    for start in starts:
        for end in ends:
            url.offers(key(start, end), part=(pieces[start][1], pieces[end - 1][2]))
    for start in range(starts[0], stop - 2):
        if _is_label(pieces, start) and (
            start == starts[0] or pieces[start - 1][0] == "." or len(pieces[start - 1][0]) > 1
        ):
            ends_of_parts = [end for end in range(stop, ends[0]) if pieces[end][0] == "/"]
            url.implies(*(key(start, end) for end in (*ends_of_parts, ends[0])))
    return url, True, ends[0]
