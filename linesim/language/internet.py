"""Reads email addresses and URLs, as they are written, as they are said, and in the mixtures that recognisers write.

Speech does not show where an address begins: "j smith at" is jsmith@, but "write to smith at" is smith@. An address
is taken to begin after the nearest punctuation or common word.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from linesim.language.readings import ParsedValue, Passage
from linesim.language.tables import SYMBOL_NAMES
from linesim.language.tokens import word_set

_ALSO_SAID = {
    "period": ".",
    "point": ".",
    "full stop": ".",
    "at sign": "@",
    "at symbol": "@",
    "hyphen": "-",
    "under score": "_",
    "forward slash": "/",
}
_AT = ("@", "at")
_JOINERS = (".", "-", "_", "+")
_COMMONEST_ENDINGS = word_set("com org net")
_ENDINGS = _COMMONEST_ENDINGS | word_set("""edu gov mil int info biz io co ai app dev me tv us uk ca au nz ie in de
fr es it nl pt br mx ch at be eu jp cn ly example test online shop store health tech xyz""")
_COMMON_WORDS = word_set("""a an the to at is are was be am 's it that this us me you your our my his her their them
him we i and or as on of for from with via by under in into not no yes so then now still also just please okay ok
sure thanks have has had got get go use try see visit check open email mail address write send sent contact reach
message text call ask tell website site page link online login username account file said say says reads shows show
confirm cc copy forward out up over through about like either both instead again here there will would been name
called type enter list lists uses hit ping add include notify browse correct right actually currently
es est ist en à de auf unter zu sur para correo visite visita""")
_BEFORE_A_NAME = word_set("""owner manager doctor nurse agent adviser advisor assistant colleague holder husband wife
son daughter receipt statement invoice confirmation record today do does did but if when because maybe um uh yeah
great perfect""")
_BEFORE_A_VERB = word_set("please will would can could should just simply you we")
_MOST_PIECES, _MOST_STARTS = 64, 4


class _Piece(NamedTuple):
    """A word, a number or a mark, with the positions of its tokens. A written mark has no token of its own."""

    text: str
    first: int
    stop: int


def read_addresses(passage: Passage) -> Iterator[ParsedValue]:
    """Yield each address. One whose text is empty is possible but unlikely, like the email of "us at example.com"."""
    dots = [name for name, mark in _marks(passage).items() if mark == "."]
    if re.search(rf"\w\.[^\W\d]|\. (?:com|org|net)\b|{'|'.join(dots)}", passage.plain):
        yield from _Reader(passage).addresses()


def _marks(passage: Passage) -> dict[str, str]:
    """Return the marks by their spoken names. The English "at" is too common a word to count as a mark."""
    own = SYMBOL_NAMES.get(passage.locale.language, {})
    marks = {name.lower(): mark for names in (SYMBOL_NAMES["en"], own) for mark, name in names.items()}
    return _ALSO_SAID | marks | {"at": "at", "@": "@", "+": "+"}


def _pieces(passage: Passage) -> Iterator[_Piece]:
    """Yield the words and marks. Punctuation that no address has is the piece " "."""
    marks, at = _marks(passage), 0
    while at < len(passage):
        token, following = passage[at], passage[at + 1]
        if gap := _gap_as_piece(passage, at, marks):
            yield _Piece(gap, at, at)
        is_said = token.gap not in (".", "/", "_", "") and following.gap not in (".", "/", "_", "")
        if mark := marks.get(f"{token.text} {following.text}"):
            yield _Piece(mark, at, at + 2)
            at += 1
        elif token.text in ("dotcom", "dotorg", "dotnet"):
            yield from (_Piece(".", at, at), _Piece(token.text[3:], at, at + 1))
        elif token.is_number and not token.is_spoken:
            yield _Piece(token.written.lower(), at, at + 1)
        else:
            has_example = len(token.text) == 1 and (following.text, passage[at + 2].text) == ("as", "in")
            stop = min(at + 4, len(passage)) if has_example else at + 1
            yield _Piece(marks.get(token.text, token.text) if is_said else token.text, at, stop)
            at = stop - 1
        at += 1


def _gap_as_piece(passage: Passage, at: int, marks: dict[str, str]) -> str:
    """Return the mark that the punctuation before a token stands for, " " if it ends an address, or nothing.

    A recogniser puts hyphens and commas between spelled letters and around spoken marks. Those are ignored.
    """
    token, before = passage[at], passage[at - 1]
    if token.gap in (".", "_", "/") or (token.gap == ". " and token.written in _COMMONEST_ENDINGS):
        return token.gap[0]
    is_pause = token.text in marks or before.text in marks or len(token.text) == len(before.text) == 1
    if token.gap == "-":
        return "" if is_pause and not (passage[at - 1].is_number and not token.is_spoken) else "-"
    if token.gap == ". " and token.written.istitle() and min(len(token.text), len(before.text)) > 1:
        return " "
    follows_initial = token.gap == ". " and len(before.text) == 1 and before.is_word
    return (
        "" if token.gap in ("", " ") or (token.gap in (", ", ". ") and is_pause) or follows_initial else " "
    )


class _Reader:
    """Finds the last dot of each host, and reads the address around it. Positions are those of pieces."""

    def __init__(self, passage: Passage) -> None:
        self._passage = passage
        self._pieces = list(_pieces(passage))
        self._floor = 0  # No address begins before the end of the one before it.

    def addresses(self) -> Iterator[ParsedValue]:
        for at, piece in enumerate(self._pieces):
            stop = self._host_end(at) if piece.text == "." and at > self._floor else None
            if stop and (starts := self._starts(stop)):
                yield from self._addresses(starts, stop)
                self._floor = self._path_ends(stop)[0]

    def _at(self, at: int) -> str:
        return self._pieces[at].text if self._floor <= at < len(self._pieces) else " "

    def _text(self, first: int, stop: int) -> str:
        return "".join(piece.text for piece in self._pieces[first:stop])

    def _tokens(self, first: int, stop: int) -> tuple[int, int]:
        return self._pieces[first].first, self._pieces[stop - 1].stop

    def _gap(self, at: int) -> str:
        return self._passage[self._pieces[at].first].gap

    def _is_label(self, at: int) -> bool:
        return self._at(at)[0].isalnum()

    def _label_end(self, at: int) -> int:
        """Return where a label ends that is one word, or is spelled, or has digits in it."""
        stop = at + 1
        while self._is_label(stop) and stop - at < _MOST_PIECES:
            is_spelled = len(self._at(stop)) == len(self._at(stop - 1)) == 1
            if self._gap(stop) and not is_spelled:
                break
            stop += 1
        return stop

    def _host_end(self, dot: int) -> int | None:
        """Return where the host ends, if this dot is the last of a host."""
        if not (self._is_label(dot - 1) and self._is_label(dot + 1)):
            return None
        stop = self._label_end(dot + 1)
        ending, said = self._text(dot + 1, stop), self._passage[self._pieces[dot].first].text
        if self._goes_on(stop, ending):
            return None
        if said in ("point", "period", "full") and self._passage.locale.is_english:
            return stop if ending in _COMMONEST_ENDINGS else None
        before = {self._at(at) for at in range(dot - 6, dot)}
        is_said = said == "dot" and ending not in _COMMON_WORDS and self._at(dot - 1) != "the"
        is_written = self._pieces[dot].first == self._pieces[dot].stop and len(self._at(dot - 1)) > 2
        is_host = is_written and len(ending) > 2 and self._passage[self._pieces[dot].first].written.islower()
        is_sure = ending.isalpha() and len(ending) > 1 and (is_said or is_host or bool(before & {"@", "www"}))
        return stop if ending in _ENDINGS or is_sure else None

    def _goes_on(self, stop: int, ending: str) -> bool:
        """Return whether more of the host follows, or the rest of an email address."""
        if self._at(stop) in (*_JOINERS, "@") and self._is_label(stop + 1):
            is_word = self._passage[self._pieces[stop + 1].first].written.istitle()
            opens_sentence = is_word and self._at(stop) == "." and self._at(stop + 1) not in _ENDINGS
            return not (opens_sentence and ending in _COMMONEST_ENDINGS)
        ahead = range(stop, stop + _MOST_PIECES)
        sign = next((at for at in ahead if not re.fullmatch(r"\d+|\w", self._at(at))), stop)
        has_host = self._at(sign) in _AT and any(self._at(at) == "." for at in range(sign, sign + 12))
        return has_host and ending not in _COMMONEST_ENDINGS

    def _starts(self, stop: int) -> list[int]:
        """Return where a name that ends here may begin: the likeliest place first, then the places before it."""
        starts: list[int] = []
        at = stop - 1
        while self._is_label(at) and len(starts) < _MOST_STARTS and stop - at < _MOST_PIECES:
            if self._at(at - 1) in _JOINERS and self._is_label(at - 2):
                at -= 2
                continue
            if not self._is_inside_name(at) and (starts or self._is_likely_start(at, stop)):
                starts.append(at)
            if self._at(at - 1) in _AT:
                break
            at -= 1
        return starts

    def _is_inside_name(self, at: int) -> bool:
        word, before = self._at(at), self._at(at - 1)
        if not self._is_label(at - 1) or before == "at":
            return False
        is_spelled = len(before) == 1 and (before not in "ai" or len(word) == 1)
        return not self._gap(at) or is_spelled or (word[0].isdigit() and before not in _COMMON_WORDS)

    def _is_likely_start(self, at: int, stop: int) -> bool:
        """Return whether a name begins here: it has a written mark in it, or the word before is no part of a name."""
        before = self._at(at - 1)
        is_written = any(piece.first == piece.stop for piece in self._pieces[at:stop])
        if is_written or (self._at(stop) == "@" and not self._gap(stop)) or not self._is_label(at - 1):
            return True
        is_verb = self._at(at - 2) in _BEFORE_A_VERB or (before.endswith(("ing", "ed")) and len(before) > 5)
        return before in _COMMON_WORDS or before in _BEFORE_A_NAME or is_verb

    def _path_ends(self, host_end: int) -> list[int]:
        """Return where a URL may end: after its path, or also after the next words, which may belong to it."""
        stop = host_end
        while stop - host_end < _MOST_PIECES and self._is_label(stop + 1):
            if self._at(stop) != "/" and (stop == host_end or self._at(stop) not in _JOINERS):
                break
            stop = self._label_end(stop + 1)
        ends = [stop]
        while stop > host_end and len(ends) < 3 and self._is_label(ends[-1]):
            ends.append(ends[-1] + 1)
        return ends

    def _addresses(self, starts: list[int], stop: int) -> Iterator[ParsedValue]:
        sign = next((start - 1 for start in starts if self._at(start - 1) in _AT), None)
        names = [] if sign is None else self._starts(sign)
        if sign is None or not names:
            yield self._url(starts, stop)
            return
        name, email = self._text(names[0], sign), self._email(names, sign, stop)
        is_site = self._path_ends(stop)[0] > stop or self._text(sign + 1, stop).startswith("www.")
        if self._at(sign) == "@" or not (name.isalpha() or is_site):
            yield email
            return
        # "See the menu at example.com" has an email address or a URL.
        url = self._url(starts, stop)
        (email if is_site or name in _COMMON_WORDS else url).text = ""
        yield from (email, url) if email.text else (url, email)

    def _email(self, starts: list[int], sign: int, stop: int) -> ParsedValue:
        host = self._text(sign + 1, stop)
        email = ParsedValue("email", f"{self._text(starts[0], sign)}@{host}", *self._tokens(starts[0], stop))
        email.means(email.text)
        for start in range(starts[-1], sign):
            key, part = f"{self._text(start, sign)}@{host}", self._tokens(start, stop)
            if start in starts:
                email.offers(key, part=part)
            elif self._gap(start) == " " and self._is_label(start - 1) and len(self._at(start - 1)) > 1:
                email.implies(key, part=part)
        if sign - starts[0] > 1 and self._gap(starts[0] + 1) == ". ":
            email.offers(f"{email.text[0]}.{email.text[1:]}")
        email.implies(f"url:{host}", part=self._tokens(sign + 1, stop))
        return email

    def _url(self, starts: list[int], stop: int) -> ParsedValue:
        def key(first: int, end: int) -> str:
            return "url:" + self._text(first, end).removeprefix("www").removeprefix(".")

        ends = self._path_ends(stop)
        first, last = self._tokens(starts[0], ends[0])
        scheme = (at for at in range(first - 4, first) if self._passage[at].text in ("http", "https"))
        url = ParsedValue("url", key(starts[0], ends[0]).removeprefix("url:"), next(scheme, first), last)
        url.means(f"url:{url.text}")
        for start in starts:
            for end in ends:
                url.offers(key(start, end), part=self._tokens(start, end))
        folders = [end for end in range(stop, ends[0]) if self._at(end) == "/"]
        for start in range(starts[0], stop - 2):
            if start == starts[0] or self._at(start - 1) == "." or len(self._at(start - 1)) > 1:
                url.implies(*(key(start, end) for end in (*folders, ends[0])))
        return url
