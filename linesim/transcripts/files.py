"""Reads a transcript's file, in the format that its suffix names."""

from pathlib import Path

from linesim.transcripts.messages import read_messages, read_table
from linesim.transcripts.text import parse_text
from linesim.transcripts.utterance import Utterance
from linesim.userfiles.text import FileError, read_text

_TEXT = (".txt", ".text", ".md", ".log", ".vtt", ".srt")
_TABLES = (".csv", ".tsv")
SUFFIXES = (*_TEXT, *_TABLES, ".json", ".jsonl", ".ndjson", ".yaml", ".yml")


def read_transcript(path: Path) -> list[Utterance]:
    """Return what was said, under the file's own labels. Notes such as "[inaudible]" are still in the text."""
    suffix = path.suffix.lower()
    if suffix in _TEXT:
        return parse_text(read_text(path), path)
    if not (utterances := read_table(path) if suffix in _TABLES else read_messages(path)):
        raise FileError(path, None, "has no message that was spoken. Give each one a speaker and its text.")
    return utterances
