"""Reads a transcript that is plain text or Markdown, in which labels name the speakers."""

import re
import unicodedata
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from linesim.transcripts.captions import has_cues, parse_captions
from linesim.transcripts.labels import Label, find_labels, is_sentence, split_label
from linesim.transcripts.speakers import is_speaker, label_words, side_of
from linesim.transcripts.timestamps import BRACKETED, TIMESTAMP, from_start_of_call, read_times
from linesim.transcripts.utterance import Utterance
from linesim.userfiles.text import FileError

MAX_LINES = 20_000
_MAX_LINE = 100_000
_FOOTER_LINES, _MAX_TITLES = 20, 3

_CALL = (
    r"(?:the |la )?(?:call|conversation|chat|session|recording|transcript(?:ion)?|llamada|conversaci[oó]n)"
)
_DETAILS = r"(?: ?[:(|,–—-].*| (?:at|by|after|on|due to|with|to|a las|por) .*| \d.*|\..*)?"
_ENDS = re.compile(
    rf"(?i)(?:{_CALL} (?:has |was |is )?(?:ended|ends|end|disconnected|terminated|completed?|finished|closed"
    rf"|finalizada|terminada)|(?:end|fin) (?:of |de )?{_CALL}|(?:the )?\w+ (?:hung up|hangs up"
    rf"|ended the call)){_DETAILS}"
    r"|(?-i:END|FIN)"
)
_EVENT = re.compile(
    rf"(?i)(?:{_CALL} (?:was |is )?(?:start|beg[ia]n|connect|transferr|answer|resum|iniciad|placed on hold|on hold)\w*"
    rf"|(?:start|beginning|inicio) (?:of |de )?{_CALL}){_DETAILS}|page \d+(?: of \d+)?"
    rf"|.{{1,40}} (?:joined|left) the (?:call|chat)"
    r"|(?:transcribed|generated|exported) (?:by|with|on|from) .*"
)
_OPENING_TITLE = re.compile(
    r"(?i)(?:full |call |raw )*(?:transcript(?:ion)?|conversation|dialogue|transcripci[oó]n|conversaci[oó]n)(?: log)?"
)
_CLOSING_TITLE = re.compile(
    r"(?i)(?:(?:call|total|post-call|agent|ai) )?(?:summary|analysis|duration|disposition|outcome|sentiment|notes"
    r"|action items|ended reason|end reason|recording(?: url)?|resumen|duraci[oó]n)(?: ?:.*)?"
    r"|call (?:id|status|cost) ?:.*"
)
_RULE = re.compile(r"[-=_*~#─━═|:+ ]{3,}|```\w*")
_ONLY_TIMESTAMP = re.compile(rf"[-*_#` ]*({TIMESTAMP})[-*_:` ]*")
_LEADING_TIMESTAMP = re.compile(rf"({TIMESTAMP}) ?[-–—|:]? ")
_EDGE_TIMESTAMP = re.compile(rf"^({BRACKETED}) | ({BRACKETED})$")
_NOTE_LINE = re.compile(r"\[[^\[\]]*\]|\([A-Z][^()]*\)|\*+[^*]+\*+|_[^_]+_|<[^<>]*>|#{1,6} [A-Z].*|\{\".*")
_INLINE_LABEL = re.compile(
    r"(?:(?<=[.?!…\"\]])|(?<= \|)) (?=(?:\[[^\[\]]{1,30}\] )?[A-Z]\w{1,20}(?: \w{1,12})?: )"
)
_RECORD_FIELD = re.compile(r"(?:- )?(?P<key>\w{1,20}) ?: (?P<value>.+)")
_SPEAKER_FIELDS, _TEXT_FIELDS = ("speaker", "role"), ("text", "message", "content", "utterance")
_INVISIBLE = re.compile("\x1b\\[[0-9;]*m|[\x00-\x08\x0e-\x1f\x7f\u200b\u200e\u200f\u202a-\u202e\ufeff]")


def parse_text(text: str, path: Path) -> list[Utterance]:
    """Return what each speaker said, without the header, the footer and system messages. Errors name `path`."""
    lines = tidy_lines(text)
    if len(lines) > MAX_LINES:
        raise FileError(path, None, f"has over {MAX_LINES:,} lines. Give one call's transcript.")
    if number := next((number for number, line in enumerate(lines, 1) if len(line) > _MAX_LINE), None):
        raise FileError(
            path, number, f"this line has over {_MAX_LINE:,} characters. Put each turn on its own."
        )
    if has_cues(lines) and (cues := parse_captions(lines)):
        return cues
    numbered = list(enumerate(_records_as_labels(lines), 1))
    utterances = _TextReader(numbered, path).read()
    if len({each.speaker for each in utterances}) < 2:  # The whole call may be on one line.
        pieces = [
            (number, piece.removesuffix(" |"))
            for number, line in numbered
            for piece in _INLINE_LABEL.split(line)
        ]
        if len(pieces) <= MAX_LINES:
            split = _TextReader(pieces, path).read()
            utterances = (
                split
                if {side_of(each.speaker) for each in split} > {None} or _has_both(split)
                else utterances
            )
    if not utterances:
        first = next((number for number, line in numbered if line), None)
        raise FileError(
            path, first, 'nobody is named as saying anything. Begin each turn with "Caller:" or "Agent:".'
        )
    return from_start_of_call(utterances)


def tidy_lines(text: str) -> list[str]:
    """Return the lines with single spaces. A tab after a label or a time separates columns, so it becomes a bar."""
    lines = []
    for line in without_invisible(text).split("\n"):
        plain = " ".join(line.split())
        if "\t" in line.strip() and not (
            (label := split_label(plain)) and label.style == "colon" and label.is_role
        ):
            columns = " | ".join(" ".join(cell.split()) for cell in line.split("\t") if cell.strip())
            plain = columns if (label := split_label(columns)) and label.is_role and label.text else plain
        lines.append(plain)
    return lines


def without_invisible(text: str) -> str:
    """Return the text without control characters, and without the colour codes of a terminal's log."""
    return _INVISIBLE.sub("", text)


def is_about_call(line: str) -> bool:
    """Return whether the line says that the call began, ended or the like, as "--- Call ended ---" does."""
    bare = _undecorated(line)
    return bool(_ENDS.fullmatch(bare) or _EVENT.fullmatch(bare))


def _records_as_labels(lines: list[str]) -> list[str]:
    """Rewrite records of "Speaker: Agent" and "Text: Hello" as labels above words, without their other fields."""
    fields = [_RECORD_FIELD.fullmatch(line) for line in lines]
    keys = [found["key"].lower() if found else None for found in fields]
    if min(sum(key in each for key in keys) for each in (_SPEAKER_FIELDS, _TEXT_FIELDS)) < 2:
        return lines
    rewritten = []
    for line, found, key in zip(lines, fields, keys, strict=True):
        if found is None:
            rewritten.append(line)
        elif key in _SPEAKER_FIELDS:
            rewritten.append(f"{found['value']}:")
        else:
            rewritten.append(found["value"] if key in _TEXT_FIELDS else "")
    return rewritten


def _has_both(utterances: Sequence[Utterance]) -> bool:
    return {"caller", "agent"} <= {side_of(each.speaker) for each in utterances}


def _undecorated(line: str) -> str:
    """Return the line without its timestamp, and the brackets and rules around it."""
    bare = re.sub(rf"^\W{{0,9}}?{TIMESTAMP}", "", line[:300])
    return re.sub(r"^[\W_]+", "", bare).replace("**", "").rstrip(" -=_*~#─━═[]()<>.:")


@dataclass
class _OpenUtterance:
    """An utterance to which further lines may be added."""

    label: Label
    line: int
    timestamp: str
    pieces: list[str]
    doubts: list[str] = field(default_factory=list)
    omitted_line: int | None = None
    is_closed: bool = False
    """Whether a rule, a title or the like has come since, so that a line without a label is no part of it."""


class _TextReader:
    def __init__(self, numbered: Sequence[tuple[int, str]], path: Path) -> None:
        self._path = path
        self._numbers = [number for number, _ in numbered]
        self._lines = [line for _, line in numbered]
        self._labels = find_labels(self._lines)
        self._starts = [at for at, label in enumerate(self._labels) if label and is_speaker(label.name)]
        self._sentences = [
            at
            for at in self._starts
            if (label := self._labels[at]) and (not label.text or is_sentence(label.text))
        ]
        """These are the starts that read as speech, and not as the values in a header or a footer."""
        self._said: list[_OpenUtterance] = []
        self._roles: dict[str, str] = {}
        """The header may give a name its role, as in "Customer: John Smith"."""
        self._next_timestamp = ""
        stamps = sum(bool(_ONLY_TIMESTAMP.fullmatch(line)) for line in self._lines)
        self._has_timestamp_lines = stamps > 1 and 2 * stamps >= len(self._starts)
        self._timestamps_lead = False

    def read(self) -> list[Utterance]:
        if not self._starts:
            return []
        first = self._end_of_header()
        above = next((line for line in reversed(self._lines[:first]) if line), "")
        if found := _ONLY_TIMESTAMP.fullmatch(above):
            self._next_timestamp, self._timestamps_lead = found[1], True
        for at in range(first, len(self._lines)):
            if self._said and self._is_footer(at):
                break
            if (label := self._labels[at]) is not None:
                timestamp, self._next_timestamp = label.timestamp or self._next_timestamp, ""
                self._said.append(
                    _OpenUtterance(label, self._numbers[at], timestamp, [label.text] if label.text else [])
                )
            elif self._lines[at]:
                self._add_unlabelled(at, self._said[-1])
        self._said[0].doubts += [
            f'Line {self._numbers[at]}, "{self._lines[at]:.60}", was taken for a header and left out.'
            for at in range(first)
            if self._may_be_speech(at)
        ]
        return self._utterances()

    def _may_be_speech(self, at: int) -> bool:
        line = self._lines[at]
        label, is_closed = split_label(line), line.rstrip('"]').endswith((".", "?", "!"))
        return self._labels[at] is not None or (
            is_closed and line[0] != "#" and (label is None or label.style != "colon")
        )

    def _end_of_header(self) -> int:
        """Return the index of the first line of speech. A header may have lines such as "Agent: Maria Lopez"."""
        labels = {at: label for at in self._starts if (label := self._labels[at])}
        spoken = next(
            (
                at
                for at, label in labels.items()
                if not label.text or label.timestamp or is_sentence(label.text)
            ),
            self._starts[0],
        )
        titles = [
            at
            for at, line in enumerate(self._lines[: self._starts[-1]])
            if _OPENING_TITLE.fullmatch(_undecorated(line))
        ]
        for title in titles[:_MAX_TITLES]:
            above = [label.name for at, label in labels.items() if at < title]
            if title > spoken and len(above) == len(set(above)) <= len(labels) - len(above):
                spoken = next(at for at in labels if at > title)
        values = [at for at in labels if at < spoken]
        if not values or len({labels[at].name for at in values}) < len(values):
            return self._starts[0]
        between = self._lines[values[-1] + 1 : spoken]
        beside = [split_label(line) for line in self._lines[max(values[0] - 1, 0) : spoken]]
        is_header = (
            any(each and each.is_field and each.text for each in beside)
            or any(_RULE.fullmatch(line) or _OPENING_TITLE.fullmatch(_undecorated(line)) for line in between)
            or (len(values) > 1 and bool(between) and values[-1] - values[0] == len(values) - 1)
            or (bool(labels[spoken].timestamp) and len(labels) > 2)
        )
        if not is_header:
            return self._starts[0]
        self._roles = {labels[at].text: labels[at].name for at in values if side_of(labels[at].name)}
        return spoken

    def _is_footer(self, at: int) -> bool:
        """Return whether the call is over at this line. Refuse a file in which another call follows."""
        line, label = self._lines[at], self._labels[at]
        if not line or (label is not None and is_speaker(label.name)) or self._continues_sentence(at):
            return False
        bare = _undecorated(line)
        if not (_ENDS.fullmatch(bare) or _CLOSING_TITLE.fullmatch(bare)):
            return False
        next_sentence = bisect_right(self._sentences, at)
        later = self._sentences[next_sentence : next_sentence + 3]
        if not later:
            return True
        if any(
            _CLOSING_TITLE.fullmatch(_undecorated(each)) and ":" not in _undecorated(each)
            for each in self._lines[at : min(later[0], at + _FOOTER_LINES)]
        ):
            return len(later) <= 2
        if _ENDS.fullmatch(bare) and len(later) > 1:
            raise FileError(
                self._path,
                self._numbers[at],
                f"the call ends here, but more is said on line {self._numbers[later[0]]}. "
                "Put each call in a file of its own, or take this line out.",
            )
        return False

    def _continues_sentence(self, at: int) -> bool:
        """Return whether the line reads as the rest of the line above it, or as the first words under a label."""
        line, above, pieces = self._lines[at], self._lines[at - 1], self._said[-1].pieces
        if not pieces:
            return line[0].isalnum()
        is_unfinished = above.endswith(pieces[-1]) and above[-1] not in ".?!"
        return is_unfinished and (line[0].islower() or line[0].isdigit())

    def _add_unlabelled(self, at: int, current: _OpenUtterance) -> None:
        line, number = self._lines[at], self._numbers[at]
        if (found := _ONLY_TIMESTAMP.fullmatch(line)) and not self._is_spoken_time(at, current):
            if self._timestamps_lead and current.pieces:
                self._next_timestamp = found[1]
            else:
                current.timestamp = current.timestamp or found[1]
            return
        if not current.pieces and not current.is_closed and not _RULE.fullmatch(line):
            current.pieces.append(line.removeprefix("> "))
            return
        stamp = _LEADING_TIMESTAMP.match(line)
        if stamp and (line[0] == "[" or (current.label.timestamp and not self._continues_sentence(at))):
            line = line[stamp.end() :]
        is_event = is_about_call(line) and not self._continues_sentence(at)
        is_after_gap = not self._lines[at - 1]
        if _RULE.fullmatch(line) or re.match(r"#{1,6} [A-Z]", line):
            current.is_closed = True
        elif is_event or _is_log_line(line):
            return
        elif (
            _NOTE_LINE.fullmatch(line)
            and not self._continues_sentence(at)
            and not re.match(r"(?i)\[(spell|digits)", line)
        ):
            current.doubts.append(f'Line {number}, "{line:.60}", was taken for a note and left out.')
        elif current.is_closed or (
            is_after_gap and at > self._starts[-1] and not self._continues_paragraph(current, line)
        ):
            current.is_closed = True
            current.doubts.append(f'Line {number}, "{line:.60}", has no speaker and was left out.')
            if self._may_be_speech(at):
                current.omitted_line = current.omitted_line or number
        else:
            current.pieces.append(line.removeprefix("> "))
            label = split_label(line)
            if is_after_gap or (label is not None and label.style == "colon"):
                current.doubts.append(f'Line {number}, "{line:.60}", was taken for more of the same turn.')

    @staticmethod
    def _continues_paragraph(current: _OpenUtterance, line: str) -> bool:
        return current.pieces[-1][-1] not in ".?!" and line[0].islower()

    def _is_spoken_time(self, at: int, current: _OpenUtterance) -> bool:
        """A line such as "10:30" is speech if it is all that was said, or if it ends a wrapped sentence."""
        if not re.fullmatch(r"(?i)\d\d?:\d\d( ?[ap]\.?m\.?)?", self._lines[at]):
            return False
        if current.pieces:
            return not self._has_timestamp_lines and self._continues_sentence(at)
        following = next((later for later in range(at + 1, len(self._lines)) if self._lines[later]), None)
        if following is None or self._labels[following] is not None:
            return True
        is_stamped = bool(current.timestamp) or any(each.timestamp for each in self._said)
        return (
            is_stamped
            and bool(_ONLY_TIMESTAMP.fullmatch(self._lines[following]))
            and (bool(current.timestamp) or len(self._lines[following]) > len(self._lines[at]))
        )

    def _utterances(self) -> list[Utterance]:
        said = [each for each in self._said if each.pieces and is_speaker(each.label.name)]
        texts = [" ".join(each.pieces) for each in said]
        stamps = [_EDGE_TIMESTAMP.search(text) for text in texts]
        are_stamped = 2 * sum(map(bool, stamps)) > max(len(said), 2)
        utterances = []
        for each, text, stamp in zip(said, texts, stamps, strict=True):
            timestamp = each.timestamp
            if stamp and are_stamped:
                text, timestamp = _EDGE_TIMESTAMP.sub("", text, 1), stamp[1] or stamp[2]
            start_ms, end_ms = read_times(timestamp)
            name = self._with_role(each.label.name)
            utterance = Utterance(name, text, start_ms, end_ms, line=each.line, doubts=tuple(each.doubts))
            utterances.append(replace(utterance, omitted_line=each.omitted_line))
        is_quoted = [re.fullmatch(r'["“].+["”]', each.text) is not None for each in utterances]
        if len(utterances) > 1 and sum(is_quoted) > 0.7 * len(utterances):
            return [
                replace(each, text=each.text[1:-1]) if quoted else each
                for each, quoted in zip(utterances, is_quoted, strict=True)
            ]
        return utterances

    def _with_role(self, name: str) -> str:
        roles = [
            role for person, role in self._roles.items() if set(label_words(name)) <= set(label_words(person))
        ]
        return f"{name} ({roles[0]})" if len(roles) == 1 and side_of(name) is None else name


def _is_log_line(line: str) -> bool:
    """An agent's own log marks its tool calls and changes of state with an arrow or a picture."""
    return line.startswith(("->", "=>")) or (
        ord(line[0]) > 0x2000 and unicodedata.category(line[0]) in ("So", "Sm")
    )
