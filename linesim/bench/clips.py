"""What the recognisers are to hear: the user's recordings, and lines for a voice to say."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from linesim.audio.files import AUDIO_SUFFIXES, read_audio
from linesim.audio.levels import active_level_dbov
from linesim.errors import LinesimError
from linesim.scenarios import load
from linesim.speech.words import contains, words
from linesim.userfiles import tables
from linesim.userfiles.loaders import resolve_path
from linesim.userfiles.tables import TableRow, alternatives, read_rows
from linesim.userfiles.text import FileError, read_text

Term = tuple[str, ...]
"""The spellings of one thing. The first is its name."""

_TRANSCRIPTS = (".txt", ".lab")
_COLUMNS = {
    "text": ("transcript", "transcription", "sentence", "reference"),
    "audio": ("audiofilepath", "audiopath", "audiofile", "file", "filename", "filepath", "path", "wav", "recording"),
    "key": ("keys", "terms", "keyterms"),
    "language": ("lang", "locale"),
}  # fmt: skip
_LONGEST_TEXT, _LONGEST_TO_SAY = 20_000, 1000
_CHARACTERS_PER_S = 15
_AUDIO_NAME = re.compile(rf"(?i)\S({'|'.join(map(re.escape, AUDIO_SUFFIXES))})\b")


@dataclass(frozen=True)
class Clip:
    text: str
    recording: Path | None
    """None for a line that a voice says."""
    language: str
    terms: tuple[Term, ...] = ()
    numbers: bool = True

    @property
    def name(self) -> str:
        """Its damage derives from this, so it owes nothing to the other clips or to the current folder."""
        return f"{self.recording.name}: {self.text}" if self.recording else self.text

    def duration_s(self) -> float:
        """A guess for a line. A recording is read, so that a bad one is refused before anything is paid for."""
        if self.recording is None:
            return len(self.text) / _CHARACTERS_PER_S
        if active_level_dbov(audio := read_audio(self.recording)) is None:
            raise LinesimError(f"{self.recording} is silent. Give a recording with speech in it.")
        return audio.duration_s


def load_clips(paths: Sequence[Path], language: str) -> list[Clip]:
    """What comes twice is heard once, with the key terms of both."""
    clips: dict[tuple[str, Path | None, str], Clip] = {}
    transcripts = _transcripts(list(paths))  # as the shell gives them, for calls/*
    paired = {_beside(path, transcripts) for path in paths if path.suffix.lower() in AUDIO_SUFFIXES}
    for clip in (clip for path in paths if path not in paired for clip in _clips(path, language)):
        key = clip.text, clip.recording and clip.recording.resolve(), clip.language
        first = clips.get(key, clip)
        clips[key] = replace(first, terms=tuple(dict.fromkeys(first.terms + clip.terms)))
        if len(clips) > tables.MAX_ROWS:
            raise LinesimError(f"There are over {tables.MAX_ROWS:,} clips. Bench a part of them at a time.")
    return list(clips.values())


def with_terms(clips: list[Clip], terms: Sequence[Term]) -> list[Clip]:
    """Each term counts in the clips that say it."""
    for term in terms:
        if not any(_says(clip, term) for clip in clips):
            raise LinesimError(f'--term "{"|".join(term)}" is in no transcript. Check its spelling.')
    return [
        replace(clip, terms=(*(term for term in terms if _says(clip, term)), *clip.terms)) for clip in clips
    ]


def _says(clip: Clip, term: Term) -> bool:
    return any(contains(clip.text, spelling, clip.language) for spelling in term)


def _clips(path: Path, language: str) -> Iterator[Clip]:
    suffix = path.suffix.lower()
    if path.is_dir():
        yield from _in_folder(path, language)
    elif not path.is_file():
        raise LinesimError(f"{path} does not exist. Name recordings, a manifest, a text file or goldens.")
    elif suffix in load.SUFFIXES:
        yield from _of_goldens(path, language)
    elif suffix in AUDIO_SUFFIXES:
        yield _with_transcript(path, _transcripts(list(path.parent.iterdir())), language)
    elif suffix in (*tables.SUFFIXES, ".txt", ""):
        yield from (_of_row(row, language) for row in read_rows(path, _COLUMNS))
    else:
        raise FileError(path, None, "is no audio, manifest (.csv, .tsv, .jsonl), text file (.txt) or golden.")


def _in_folder(folder: Path, language: str) -> Iterator[Clip]:
    files = sorted(
        file
        for file in folder.rglob("*")
        if file.is_file() and not any(part.startswith(".") for part in file.relative_to(folder).parts)
    )
    recordings, transcripts = (
        [file for file in files if file.suffix.lower() in AUDIO_SUFFIXES],
        _transcripts(files),
    )
    paired = any(_beside(recording, transcripts) for recording in recordings)
    if not paired and any(file.suffix.lower() in load.SUFFIXES for file in files):
        yield from _of_goldens(folder, language)
    elif not recordings:
        raise FileError(folder, None, "holds no audio and no goldens. For a manifest, name the file.")
    else:
        yield from (_with_transcript(recording, transcripts, language) for recording in recordings)


def _transcripts(files: list[Path]) -> dict[Path, Path]:
    return {file.with_suffix(""): file for file in files if file.suffix.lower() in _TRANSCRIPTS}


def _beside(recording: Path, transcripts: dict[Path, Path]) -> Path | None:
    return transcripts.get(recording) or transcripts.get(recording.with_suffix(""))


def _with_transcript(recording: Path, transcripts: dict[Path, Path], language: str) -> Clip:
    if not (file := _beside(recording, transcripts)):
        cure = f"Write what is said in {recording.stem}.txt beside it, or name a manifest."
        raise FileError(recording, None, f"has no transcript. {cure}")
    return _checked(Clip(" ".join(read_text(file).split()), recording, language), TableRow(file, None, {}))


def _of_row(row: TableRow, language: str) -> Clip:
    recording = None
    if "audio" in row.cells:
        recording = resolve_path(row.get("audio"), row.path.parent)
        if len(row.get("audio")) > 255 or not recording.is_file():
            cure = "Paths are relative to the manifest."
            raise row.error(f'there is no audio file "{row.get("audio"):.200}". {cure}')
    elif any(map(_AUDIO_NAME.search, [row.get("text"), *row.others])):
        raise row.error('this row names a recording. That needs a .csv or .tsv with a column called "audio".')
    terms = tuple(filter(None, map(alternatives, re.split(r";|,(?!\d{3})", row.get("key")))))
    return _checked(Clip(row.get("text"), recording, row.get("language") or language, terms), row)


def _checked(clip: Clip, row: TableRow) -> Clip:
    if len(clip.text) > (most := _LONGEST_TEXT if clip.recording else _LONGEST_TO_SAY):
        raise row.error(f"the text is over {most:,} characters long. Split it.")
    if not words(clip.text, clip.language):
        raise row.error('there are no words in the "text". Write what is said.')
    for term in clip.terms:
        if not _says(clip, term):
            raise row.error(f'the key term "{term[0]}" is not in the text. Check its spelling.')
    return clip


def _of_goldens(path: Path, language: str) -> Iterator[Clip]:
    for found in load.load_goldens([path]):
        golden = found.golden.as_recorded()
        for step in golden.input:
            spoken_in = golden.main_language if golden.language else language
            if step.action in ("say", "play", "interrupt") and words(step.text or "", spoken_in):
                yield Clip(
                    step.text or "",
                    found.path_of(step.play) if step.play else None,
                    spoken_in,
                    tuple(map(tuple, step.key)),
                    golden.numbers if step.numbers is None else step.numbers,
                )
