"""Reads the caller's lines from the `transcript` of a replay fixture, in which a line needs no label."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from linesim.transcripts.labels import Label, find_labels, is_sentence
from linesim.transcripts.notes import split_notes
from linesim.transcripts.speakers import UnknownCaller, caller_labels, is_speaker, side_of
from linesim.transcripts.text import is_about_call, parse_text, tidy_lines
from linesim.transcripts.timestamps import TIMESTAMP
from linesim.transcripts.utterance import Utterance
from linesim.userfiles.validation import as_list

_Labels = Sequence[Label | None]


def caller_lines(transcript: Any, path: Path) -> list[Any]:
    """Return what the caller says, without labels. Raise `ValueError` if the labels do not show who that is."""
    is_text = isinstance(transcript, str)
    items = transcript.splitlines() if is_text else [_as_line(each) for each in as_list(transcript)]
    lines = ["" if item is None else " ".join(tidy_lines(str(item))).strip() for item in items]
    labels = find_labels(lines)
    if not _names_speakers(lines, labels):
        return [
            item.strip() if isinstance(item, str) else item
            for item, line in zip(items, lines, strict=True)
            if line
        ]
    if is_text and _labels_each_turn(lines, labels):
        said = parse_text("\n".join(_with_callers_label(lines, labels)), path)
    else:
        said = list(_line_by_line(lines, labels))
    try:
        callers = {"", *caller_labels([each for each in said if each.speaker])}
    except UnknownCaller as doubt:
        raise ValueError(
            f"it is not clear which of {', '.join(doubt.first_words)} is the caller. "
            'Begin each line with "Caller:" or "Agent:".'
        ) from None
    spoken = [split_notes(each.text, keep_pauses=True)[0] for each in said if each.speaker in callers]
    return list(filter(None, spoken))


def _as_line(item: Any) -> Any:
    """YAML reads `- Caller: Hello` as a key and its value. A message has a key for its speaker and one for its text."""
    if isinstance(item, dict) and len(item) == 1:
        return "{}: {}".format(*next(iter(item.items())))
    if isinstance(item, dict) and (speaker := item.get("role", item.get("speaker"))) is not None:
        return f"{speaker}: {item.get('content', item.get('text')) or ''}"
    return item


def _names_speakers(lines: Sequence[str], labels: _Labels) -> bool:
    """A caller may say just "Operator", or "Pizza: large", so one label that is no role shows nothing."""
    found = [label for label in labels if label is not None]
    if not any(label.style == "colon" or side_of(label.name) == "caller" for label in found):
        return False
    names = {label.name.casefold() for label in found}
    take_turns = 1 < len(names) < len(found) and 2 * len(found) > sum(map(bool, lines))
    return take_turns or any(label.is_role for label in found)


def _labels_each_turn(lines: Sequence[str], labels: _Labels) -> bool:
    """Return whether the caller's lines have labels too, from the first one on."""
    first = next(at for at, label in enumerate(labels) if label is not None)
    if any(is_sentence(line) and ":" not in line and not is_about_call(line) for line in lines[:first]):
        return False
    return any(label and is_speaker(label.name) and side_of(label.name) != "agent" for label in labels)


def _with_callers_label(lines: Sequence[str], labels: _Labels) -> Iterator[str]:
    """Label each bare sentence that follows a finished one, unless it stands between the agent and the caller."""
    caller = next((label.name for label in labels if label and side_of(label.name) == "caller"), None)
    above: Label | None = None
    for at, (line, label) in enumerate(zip(lines, labels, strict=True)):
        above = label or above
        is_new = above and above.text and lines[at - 1].endswith((".", "?", "!")) and line[:1].isupper()
        if label is None and caller and above and is_new and ":" not in line and not is_about_call(line):
            below = next(filter(None, labels[at:]), None)
            is_wrapped = side_of(above.name) != "caller" and below and side_of(below.name) == "caller"
            yield line if is_wrapped else f"{caller}: {line}"
        else:
            yield line


def _line_by_line(lines: Sequence[str], labels: _Labels) -> Iterator[Utterance]:
    """Yield an utterance for each line. One that has no label, and none just above it, has no speaker."""
    speaker = ""
    for line, label in zip(lines, labels, strict=True):
        speaker, text = (label.name, label.text) if label else (speaker, line)
        if text and (speaker or not _is_heading(text)):
            if is_speaker(speaker):
                yield Utterance(speaker, text)
            speaker = ""


def _is_heading(line: str) -> bool:
    """Return whether the line is a timestamp, or says that the call began or ended. A caller may say "10:30"."""
    is_spoken_time = re.fullmatch(r"(?i)\d\d?:\d\d( ?[ap]\.?m\.?)?", line) is not None
    return is_about_call(line) or (re.fullmatch(TIMESTAMP, line) is not None and not is_spoken_time)
