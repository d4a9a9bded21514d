"""Reads the caller's lines from the `transcript` of a replay fixture."""

import re
from pathlib import Path
from typing import Any

from linesim.transcripts.labels import find_labels, is_sentence
from linesim.transcripts.notes import split_notes
from linesim.transcripts.speakers import UnknownCaller, caller_labels, is_speaker, side_of
from linesim.transcripts.text import is_about_call, parse_text, tidy_lines
from linesim.transcripts.timestamps import TIMESTAMP
from linesim.transcripts.utterance import Utterance
from linesim.userfiles.validation import as_list


def caller_lines(transcript: Any, path: Path) -> list[Any]:
    """Return what the caller says, without labels. Raise `ValueError` if the labels do not show who that is.

    A line with no label is the caller's, except in a text whose turns all begin with labels, where it is wrapped.
    """
    items = (
        transcript.splitlines() if isinstance(transcript, str) else list(map(_as_line, as_list(transcript)))
    )
    lines = [" ".join(tidy_lines(item)).strip() if isinstance(item, str) else "" for item in items]
    labels = find_labels(lines)
    names = [label.name.casefold() for label in labels if label]
    has_roles = any(label and label.is_role for label in labels)
    if not has_roles and not (1 < len(set(names)) < len(names) and 2 * len(names) > sum(map(bool, lines))):
        return [
            item.strip() if isinstance(item, str) else item
            for item in items
            if item is not None and str(item).strip()
        ]
    first = next(at for at, label in enumerate(labels) if label)
    only_agent = (
        all(side_of(label.name) == "agent" for label in labels if label and label.is_role) and has_roles
    )
    is_whole = not any(
        is_sentence(line) and ":" not in line and not is_about_call(line) for line in lines[:first]
    )
    if isinstance(transcript, str) and is_whole and not (only_agent and len(set(names)) == 1):
        said = parse_text(transcript, path)
    else:
        said, speaker = [], ""
        for item, line, label in zip(items, lines, labels, strict=True):
            if label is not None:
                speaker = label.name
            text = label.text if label else line if isinstance(item, str) or item is None else str(item)
            if text and (label or speaker or not _is_heading(text)):
                said += [Utterance(speaker, text)] if is_speaker(speaker) else []
                speaker = ""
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


def _is_heading(line: str) -> bool:
    """Return whether the line is a timestamp, or says that the call began or ended. A caller may say "10:30"."""
    is_spoken_time = re.fullmatch(r"(?i)\d\d?:\d\d( ?[ap]\.?m\.?)?", line) is not None
    return is_about_call(line) or (re.fullmatch(TIMESTAMP, line) is not None and not is_spoken_time)
