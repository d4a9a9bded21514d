"""Finds the speakers' labels on the lines of a transcript.

One line cannot show whether its "Time:" or "Maria:" names a speaker, so that is decided from all the lines together.
"""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import dropwhile
from typing import Literal

from linesim.transcripts.notes import is_note_word
from linesim.transcripts.speakers import AGENT_WORDS, CALLER_WORDS, is_speaker, label_words, side_of
from linesim.transcripts.timestamps import TIMESTAMP

Style = Literal["colon", "brackets", "dash", "alone"]

_MAX_LABEL_END = 200
_NAME = r"(?P<name>\+?[^\W_][^\s:：|()\[\]<>*,!?\"{}=]{0,29}(?:,? [^\s:：|()\[\]<>*,!?\"{}=–—]{1,30}){0,4}?)"
_DETAIL = rf"(?: ?(?!{TIMESTAMP})(?P<detail>\([^()]{{1,60}}\)|\[[^\[\]]{{1,40}}\]))?"
_START = (
    rf"(?:[-*•>|#]{{1,6}} )?(?:\[?\d{{1,4}}[.)\]] )?(?P<bold>[*_]{{1,2}})?(?:`?(?P<before>(?>{TIMESTAMP}))`?[*_]{{0,2}}"
    rf" ?(?:[-–—|:] ?)?)?[*_]{{0,2}}(?:[\u2600-\u27bf\U0001f300-\U0001faff\ufe0f\u200d]{{1,5}} ?)?[*_]{{0,2}}"
)
_AFTER = rf"[*_]{{0,2}}(?:,? ?(?:[-–—|•·@] |at )?[*_`]?(?P<after>{TIMESTAMP})[*_`]?)?[*_]{{0,2}}"
_PATTERNS: dict[Style, re.Pattern[str]] = {
    "alone": re.compile(rf"{_START}{_NAME}[*_]{{0,2}}{_DETAIL}{_AFTER}$"),
    "colon": re.compile(
        rf"{_START}[\[<]?{_NAME}[\]>]?[*_]{{0,2}}{_DETAIL}{_AFTER}[\]>]? ?"
        r"(?!(?<=\d):\d\d|://)[:：](?:\*\*|__|[*_](?= |$))? ?"
    ),
    "brackets": re.compile(
        rf"{_START}[\[<]{_NAME}{_DETAIL}(?: (?P<inside>{TIMESTAMP}))?[\]>]{_AFTER}(?: |$)"
    ),
    "dash": re.compile(
        rf"{_START}{_NAME}[*_]{{0,2}}{_DETAIL}{_AFTER}(?: ?[–—|>] | - |(?<=\*\*) |(?<=\d[\])]) )"
    ),
}
_ONLY_TIMESTAMP = re.compile(TIMESTAMP)
_NUMBERED = re.compile(
    r"(speaker|spk|spkr|channel|ch|participant|person|voice|party|hablante|orador|interlocutor|locutor|persona|s)"
    r" (\d+|[a-z]|one|two|three)( .*)?"
)
_FIELD_WORDS = frozenset(
    """id name number no phone mobile tel email address date time day dob birth zip postcode code pin account order
    reference ref amount total price quantity size type reason status subject topic title duration length start started
    end ended summary note notes outcome result disposition sentiment score rating language file recording source
    direction from to location city state company department participants attendees speaker speakers transcript
    transcription call cost intent tags version plan policy card item issue problem question answer ps example
    information info details satisfaction feedback request message option step
    monday tuesday wednesday thursday friday saturday sunday today tomorrow
    fecha hora nombre numero telefono correo direccion duracion resumen motivo nota notas resultado llamada""".split()  # noqa: SIM905
)
_SENTENCE_WORDS = frozenset(
    """i i'm my your our his her their it it's is are was were be the this that these and or but so if for with
    said says told asked tell need want please yes yeah ok okay hello hi thanks thank sorry sure well wait look listen
    bye goodbye mi su es son y si hola gracias dijo""".split()  # noqa: SIM905
)
_ROLE_WORDS = AGENT_WORDS | CALLER_WORDS
_ROLE_ADJECTIVES = frozenset(
    ("virtual", "voice", "live", "front", "sales", "call", "center", "centre", "al", "de")
)


@dataclass(frozen=True)
class Label:
    """The start of a line, where it may name a speaker."""

    name: str
    text: str
    """This is the rest of the line."""
    style: Style
    timestamp: str
    is_bold: bool = False

    @property
    def words(self) -> list[str]:
        return label_words(self.name.partition("(")[0])

    @property
    def is_field(self) -> bool:
        """Whether it names a value, as "Date" and "Customer ID" do, and "Phone agent" does not."""
        is_job = bool(set(self.words[-1:]) & _ROLE_WORDS) and not {"of", "del", "de"} & set(self.words)
        return bool(set(self.words) & _FIELD_WORDS) and not is_job and not self._is_numbered

    @property
    def is_role(self) -> bool:
        """Whether its own words show that it is a speaker, as "Agent Ravi" and "Speaker 1" do."""
        if self._is_numbered:
            return True
        names = [word for word in self.name.partition("(")[0].split() if not self._is_role_word(word)]
        has_side = side_of(self.name) is not None and not self.is_field
        return has_side and all(_is_name_word(word) for word in names)

    @property
    def is_name(self) -> bool:
        """Whether it could be a person's name."""
        words = self.name.partition("(")[0].split()
        is_short = len(words) <= 2 and not set(self.words) & _SENTENCE_WORDS
        return not self.is_field and (is_short or (_is_name_word(words[0]) and _is_name_word(words[-1])))

    @property
    def _is_numbered(self) -> bool:
        return _NUMBERED.fullmatch(" ".join(self.words)) is not None

    @staticmethod
    def _is_role_word(word: str) -> bool:
        return set(label_words(word)) <= _ROLE_WORDS | _ROLE_ADJECTIVES or word.isdigit()


def split_label(line: str) -> Label | None:
    """Return what would be the line's label. The line has single spaces, and none at its ends."""
    if _ONLY_TIMESTAMP.fullmatch(line):
        return None
    found = []
    for style, pattern in _PATTERNS.items():
        if (match := pattern.match(line[:_MAX_LABEL_END])) and (style != "alone" or match.end() == len(line)):
            detail = f" ({match['detail'][1:-1]})" if match["detail"] else ""
            timestamp = match["before"] or match["after"] or match.groupdict().get("inside") or ""
            name, text = match["name"].strip("_ ") + detail, line[match.end() :]
            if line.startswith("|"):
                text = text.removesuffix("|").rstrip()
            found.append(Label(name, text, style, timestamp, bool(match["bold"])))
    return next((each for each in found if each.is_role), None) or next(
        (each for each in found if each.is_name), found[0] if found else None
    )


def find_labels(lines: Sequence[str]) -> list[Label | None]:
    """Return the label of each line that begins a speaker's words or a system message, and None for the others."""
    candidates = [split_label(line) for line in lines]
    style = _usual_style([each for each in candidates if each])
    roles = [each for each in candidates if each and each.is_role and _fits(each, style)]
    names = [
        each for each in candidates if each and not each.is_role and each.is_name and each.style == style
    ]
    speakers = {each.name.casefold() for each in roles} | _named_speakers(names, roles, style)
    labels: list[Label | None] = []
    awaits_words = False
    for line, each in zip(lines, candidates, strict=True):
        is_label = each is not None and (
            (each.name.casefold() in speakers and _fits(each, style))
            or (not is_speaker(each.name) and each.style in ("colon", style))
        )
        # A caller may say just "Agent" or "Representative".
        if (
            each is not None
            and awaits_words
            and each.style == "alone"
            and not each.timestamp
            and not each.is_bold
        ):
            is_label = False
        labels.append(each if is_label else None)
        awaits_words = (is_label and each is not None and not each.text) or (awaits_words and not line)
    return labels


def is_sentence(text: str) -> bool:
    """Return whether the text reads as speech, and not as a name, a number or another value."""
    words = label_words(re.sub(r"\(.*\)", "", text))
    is_closed = re.search(r"[?!…।]|(?<![A-Z])(?<!Jr)(?<!Inc)(?<!Ltd)\.[\"”]?$", text) is not None
    lower = [
        word for word in re.sub(r"\(.*\)|\S+@\S+", "", text).split() if word.isalpha() and word.islower()
    ]
    return is_closed or bool(set(words) & (_SENTENCE_WORDS | {"no"})) or len(lower) > 1


def _is_name_word(word: str) -> bool:
    return not word[0].islower() and not set(label_words(word)) & _SENTENCE_WORDS


def _may_be_note(label: Label) -> bool:
    """A line may begin with "[laughs]" again and again, or be just "Great.", with no speaker of that name."""
    if label.style == "brackets":
        return label.name.islower() or is_note_word(label.name)
    return label.style == "alone" and label.name.endswith(".")


def _fits(label: Label, style: Style) -> bool:
    """A wrapped line may be just "agent", or begin "agent - ", so those forms need more to show for them."""
    if label.style in (style, "colon"):
        return True
    return not label.name.islower() and (label.style != "alone" or bool(label.timestamp) or label.is_bold)


def _usual_style(candidates: Sequence[Label]) -> Style:
    counts = Counter((each.style, each.name.casefold()) for each in candidates)
    scores: Counter[Style] = Counter({"colon": 0})
    for each in candidates:
        if each.is_role:
            scores[each.style] += 4
        elif each.is_name and is_speaker(each.name):
            recurs = counts[each.style, each.name.casefold()] > 1 and not _may_be_note(each)
            scores[each.style] += 3 if recurs or each.timestamp else int(each.style == "colon")
    return scores.most_common(1)[0][0]


def _named_speakers(names: Sequence[Label], roles: Sequence[Label], style: Style) -> set[str]:
    """Return the names that are speakers. Beside two known speakers, a name needs more to show for it."""
    counts = Counter(each.name.casefold() for each in names)
    known = [*roles, *(each for each in names if counts[each.name.casefold()] > 1)]
    is_timed = 2 * sum(bool(each.timestamp) for each in known) > len(known)
    is_bold = 2 * sum(each.is_bold for each in known) > len(known)
    # A header's "Caller: +1 415 555 0198" does not show that anybody speaks under that label.
    spoken = list(dropwhile(lambda each: each.text and not is_sentence(each.text), roles))
    has_both = len({each.name.casefold() for each in spoken}) > 1 and any(
        side_of(each.name) != "agent" for each in spoken
    )
    speakers = set()
    for each in names:
        recurs = counts[each.name.casefold()] > 1
        if is_timed or (is_bold and style != "colon"):
            is_one = bool(each.timestamp) if is_timed else each.is_bold
        elif style in ("alone", "brackets"):
            is_one = bool(each.timestamp) or (recurs and not has_both and not _may_be_note(each))
        elif recurs and not each.text:
            is_one = True
        elif has_both or (not recurs and len({label.name.casefold() for label in known}) > 1):
            is_one = not each.name.islower() and not each.text[:1].islower() and is_sentence(each.text)
            is_one = (
                is_one
                and len(each.text.split()) > 1
                and not each.text[0].isdigit()
                and each.is_bold == is_bold
            )
        else:
            is_one = recurs or not each.text or each.text[0].isupper() or is_sentence(each.text)
        if is_one:
            speakers.add(each.name.casefold())
    return speakers
