"""Reads a transcript's file, in the format that its suffix names."""

from pathlib import Path

from linesim.transcripts.messages import read_messages, read_table
from linesim.transcripts.text import parse_text
from linesim.transcripts.utterance import Utterance
from linesim.userfiles.text import FileError, read_text

_MAX_UTTERANCES, _MAX_CHARACTERS = 5000, 50_000
_TEXT = (".txt", ".text", ".md", ".log", ".vtt", ".srt")
_TABLES = (".csv", ".tsv")
SUFFIXES = (*_TEXT, *_TABLES, ".json", ".jsonl", ".ndjson", ".yaml", ".yml")


def read_transcript(path: Path) -> list[Utterance]:
    """Return what was said, under the file's own labels. Notes such as "[inaudible]" are still in the text."""
    suffix = path.suffix.lower()
    if suffix in _TEXT:
        utterances = parse_text(read_text(path), path)
    else:
        utterances = read_table(path) if suffix in _TABLES else read_messages(path)
    if not utterances:
        raise FileError(path, None, "has no message that was spoken. Give each one a speaker and its text.")
    if len(utterances) > _MAX_UTTERANCES:
        raise FileError(path, None, f"has over {_MAX_UTTERANCES:,} turns. Give one call's transcript.")
    if long := next((each for each in utterances if len(each.text) > _MAX_CHARACTERS), None):
        raise FileError(path, long.line, f"a turn has over {_MAX_CHARACTERS:,} characters. Check its labels.")
    return utterances
