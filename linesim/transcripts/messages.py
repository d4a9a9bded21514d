"""Reads a transcript that is a list of messages: in JSON, JSON Lines, YAML, or the rows of a CSV file."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any
from unicodedata import normalize

from linesim.transcripts.speakers import is_speaker
from linesim.transcripts.text import MAX_LINES, parse_text, without_invisible
from linesim.transcripts.timestamps import TIMESTAMP, from_start_of_call, read_times
from linesim.transcripts.utterance import MS_PER_LETTER, Utterance
from linesim.userfiles.loaders import load_yaml
from linesim.userfiles.tables import read_rows
from linesim.userfiles.text import FileError, read_text
from linesim.userfiles.validation import Document, KeyPath

MAX_BYTES = 8 << 20

# The keys are in lower case, with only their letters. Of several that a message has, the earliest listed is used.
_KEYS = {
    "speaker": (
        *(
            "role",
            "speakerrole",
            "participantrole",
            "speakername",
            "speakerlabel",
            "speakerid",
            "participant",
            "from",
        ),
        *("sender", "author", "who", "party", "source", "hablante", "rol", "channel", "name", "type"),
    ),
    "text": (
        *(
            "content",
            "message",
            "utterance",
            "transcript",
            "transcription",
            "value",
            "body",
            "dialogue",
            "sentence",
        ),
        *("speech", "said", "texto", "mensaje", "words", "parts", "line"),
    ),
    "start": (
        *(
            "startms",
            "starttimems",
            "beginoffsetmillis",
            "offsetms",
            "starttime",
            "starts",
            "startsec",
            "startseconds",
        ),
        *("secondsfromstart", "begin", "offset", "inicio", "timestamp", "time", "createdat", "at", "t"),
    ),
    "end": (
        "endms",
        "endtimems",
        "endoffsetmillis",
        "endtime",
        "ends",
        "endsec",
        "endseconds",
        "stop",
        "fin",
    ),
}
_LISTS = ("messages", "transcript", "utterances", "turns", "conversation", "dialogue", "segments", "history")
_MAX_DEPTH = 4
_LONGEST_MS = 600_000
_SLOWEST_S_PER_LETTER = 8
"""No call has this much time for each letter, so times that seem to are in milliseconds."""
_NOT_A_LIST = "a transcript is a list of messages, each with a role and its content."


def read_table(path: Path) -> list[Utterance]:
    rows = read_rows(path, _KEYS)
    if "text" not in rows[0].cells:
        raise FileError(path, None, 'no header names a "text" column. Begin with: speaker,text')
    messages = []
    for row in rows:
        filled = list(filter(None, [*row.cells.values(), *row.others]))
        if row.get("text") and not row.get("speaker") and (len(filled) > 1 or row is not rows[-1]):
            raise row.error("nobody is named as saying this. Fill in its speaker.")
        if row.get("speaker"):
            messages.append((row.cells, row.line))
    return _utterances(messages)


def read_messages(path: Path) -> list[Utterance]:
    document = _load(path)
    found = list(_transcripts_in(document.data, ()))
    if not found:
        raise FileError(path, 1, _NOT_A_LIST)
    place, items = found[0]
    if any(_without_indexes(other) == _without_indexes(place) for other, _ in found[1:]):
        raise FileError(path, None, "holds more than one call. Put each call in a file of its own.")
    if isinstance(items, str) or all(isinstance(each, str) for each in items):
        text = items if isinstance(items, str) else "\n".join(items)
        return [replace(each, line=None) for each in parse_text(text, path)]
    if len(items) > MAX_LINES:
        raise FileError(path, None, f"has over {MAX_LINES:,} messages. Give one call's transcript.")
    messages = []
    for index, item in enumerate(items):
        fields = _fields(item)
        if fields is None or ("speaker" not in fields and _words(fields.get("text"))):
            cause = f"message {index + 1} has no speaker. Give it a role and its content."
            raise document.error((*place, index), cause) if document.lines else FileError(path, None, cause)
        if "speaker" in fields:
            messages.append((fields, document.lines.get((*place, index))))
    return _utterances(messages)


def _load(path: Path) -> Document:
    """Exports are large, so JSON is first given to the quick parser. The other one explains a mistake."""
    text, suffix = read_text(path, MAX_BYTES), path.suffix.lower()
    if suffix in (".jsonl", ".ndjson"):
        items = []
        for number, line in enumerate(text.split("\n"), 1):
            try:
                items += [json.loads(line, parse_int=str, parse_float=str)] if line.strip() else []
            except (ValueError, RecursionError):
                raise FileError(
                    path, number, "this is not JSON. Write a whole message on each line."
                ) from None
        return Document(path, items, {})
    try:
        return Document(path, json.loads(text, parse_int=str, parse_float=str), {})
    except (ValueError, RecursionError):
        documents = load_yaml(path)
    if len(documents) != 1:
        raise FileError(path, 1, "holds more than one call. Keep one." if documents else _NOT_A_LIST)
    for scalar in documents[0].scalars:
        if not scalar.style and re.match(r" #(\S| \d)", documents[0].source[scalar.end : scalar.end + 4]):
            raise documents[0].error(scalar.path, 'YAML drops the words after " #". Put the text in quotes.')
    return documents[0]


def _transcripts_in(data: Any, place: KeyPath) -> Iterator[tuple[KeyPath, Any]]:
    """Yield each list of messages and each transcript in text, the likeliest first."""
    if isinstance(data, list) and data:
        has_messages = any((fields := _fields(each)) and {"speaker", "text"} <= set(fields) for each in data)
        is_named = not place or _plain(place[-1]) in _LISTS
        if has_messages or (is_named and all(isinstance(each, str) for each in data)):
            yield place, data
            return
    if len(place) < _MAX_DEPTH and isinstance(data, dict | list):
        entries = list(data.items() if isinstance(data, dict) else enumerate(data))
        for key, value in sorted(
            entries, key=lambda each: (isinstance(each[1], str), _plain(each[0]) not in _LISTS)
        ):
            if isinstance(value, str) and _plain(key) in _LISTS and ":" in value:
                yield (*place, key), value
            elif _plain(key) in _LISTS or not _is_list_of_pairs(value):
                yield from _transcripts_in(value, (*place, key))


def _is_list_of_pairs(value: Any) -> bool:
    """Under a key such as "tags", a list of single keys and values is no conversation."""
    return isinstance(value, list) and all(isinstance(each, dict) and len(each) == 1 for each in value)


def _without_indexes(place: KeyPath) -> KeyPath:
    return tuple(part for part in place if isinstance(part, str))


def _fields(item: Any) -> dict[str, Any] | None:
    """Return a message's speaker, text and times, as far as it has them, or None if it is no message."""
    if isinstance(item, list) and len(item) == 2 and all(isinstance(each, str) for each in item):
        return {"speaker": item[0], "text": item[1]}
    if not isinstance(item, dict):
        return None
    plain = {_plain(key): value for key, value in item.items() if value is not None}
    fields = {}
    for name, others in _KEYS.items():
        order = ("role", name, *others) if name == "speaker" else (name, *others)
        if key := next((each for each in order if each in plain), None):
            fields[name] = plain[key]
    if isinstance(speaker := fields.get("speaker"), dict):
        fields["speaker"] = speaker.get("role") or speaker.get("name") or speaker.get("id")
    if not fields and len(item) == 1 and isinstance(text := next(iter(item.values())), str | int | float):
        return {"speaker": next(iter(item)), "text": text}  # This is the short form `caller: Hello`.
    return fields | {"cut_off": plain.get("interrupted") is True}


def _utterances(messages: Sequence[tuple[Mapping[str, Any], int | None]]) -> list[Utterance]:
    spoken = [
        (fields, line, words)
        for fields, line in messages
        if (words := _words(fields.get("text"))) and is_speaker(str(fields["speaker"]))
    ]
    numbers = [number for fields, _, _ in spoken if (number := _number(fields.get("start"))) is not None]
    letters = sum(len(words) for _, _, words in spoken)
    are_ms = bool(numbers) and max(numbers) - min(numbers) > _SLOWEST_S_PER_LETTER * letters

    def times(value: Any) -> tuple[int | None, int | None]:
        if (number := _number(value)) is not None:
            return round(number if are_ms else number * 1000), None
        return (
            read_times(value) if isinstance(value, str) and re.fullmatch(TIMESTAMP, value) else (None, None)
        )

    utterances = []
    for fields, line, words in spoken:
        start_ms, end_ms = times(fields.get("start"))
        end_ms = times(fields.get("end"))[0] or end_ms
        doubts = tuple(
            f'The time "{fields[key]!s:.30}" of "{words:.30}" could not be read.'
            for key in ("start", "end")
            if fields.get(key)
            and _number(fields[key]) is None
            and not re.fullmatch(TIMESTAMP, str(fields[key]))
        )
        if start_ms is not None and end_ms is not None and not 0 <= end_ms - start_ms <= _LONGEST_MS:
            end_ms = None  # It is on another clock than the start.
        if start_ms is None and end_ms is not None:
            start_ms = max(end_ms - MS_PER_LETTER * len(words), 0)
        speaker = " ".join(str(fields["speaker"]).split()).removesuffix(":")
        utterances.append(
            Utterance(speaker, words, start_ms, end_ms, bool(fields.get("cut_off")), line, doubts)
        )
    return from_start_of_call(utterances)


def _words(content: Any) -> str:
    """Return the text of a message's content, which may be a list of parts. A tool's part has none."""
    if isinstance(content, dict):
        is_tool = "tool" in str(content.get("type"))
        content = None if is_tool else content.get("text") or content.get("transcript") or content.get("word")
        content = None if isinstance(content, dict | list) else content
    if isinstance(content, list):
        return " ".join(filter(None, (_words(part) for part in content if not isinstance(part, list))))
    text = "" if content is None else str(content).lower() if isinstance(content, bool) else str(content)
    return " ".join(without_invisible(text).encode(errors="replace").decode().split())


def _number(value: Any) -> float | None:
    found = re.fullmatch(
        r"(?i)\+?(\d{1,14}(?:[.,]\d{1,20})?(?:e[-+]?[01]?\d)?) ?s?", normalize("NFKC", str(value))
    )
    return float(found[1].replace(",", ".")) if found else None


def _plain(key: str | int) -> str:
    return re.sub(r"[\W_]+", "", str(key).casefold())
