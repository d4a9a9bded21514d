"""Loads the clips that recognisers transcribe: the user's recordings, and phrases for a voice to say."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from linesim.audio.files import AUDIO_SUFFIXES, read_audio
from linesim.audio.levels import active_level_dbov
from linesim.config.project import Project
from linesim.errors import LinesimError
from linesim.language.words import contains, words
from linesim.scenarios import documents, load
from linesim.userfiles import tables
from linesim.userfiles.loaders import resolve_path
from linesim.userfiles.tables import TableRow, alternatives, read_rows
from linesim.userfiles.text import FileError, read_text

Term = tuple[str, ...]
"""The accepted spellings of a key term. The first is the one that reports show."""

_TRANSCRIPT_SUFFIXES = (".txt", ".lab")
_COLUMNS = {
    "text": ("transcript", "transcription", "sentence", "reference"),
    "audio": ("audiofilepath", "audiopath", "audiofile", "file", "filename", "filepath", "path", "wav", "recording"),
    "key": ("keys", "terms", "keyterms"),
    "language": ("lang", "locale"),
}  # fmt: skip
_MAX_TRANSCRIPT, _MAX_PHRASE = 20_000, 1000
_CHARACTERS_PER_S = 15
_AUDIO_NAME = re.compile(rf"(?i)\S({'|'.join(map(re.escape, AUDIO_SUFFIXES))})\b")


@dataclass(frozen=True)
class BenchClip:
    """A piece of speech with its transcript. If it has no recording, a voice says the text."""

    text: str
    recording: Path | None
    language: str
    terms: tuple[Term, ...] = ()
    numbers: bool = True

    @property
    def name(self) -> str:
        """The name that seeds its noise and losses. It depends on neither the other clips nor the current folder."""
        return f"{self.recording.name}: {self.text}" if self.recording else self.text

    def duration_s(self) -> float:
        """Estimate a phrase's duration, or read a recording, so that a bad one is refused before anything is paid."""
        if self.recording is None:
            return len(self.text) / _CHARACTERS_PER_S
        if active_level_dbov(audio := read_audio(self.recording)) is None:
            raise LinesimError(f"{self.recording} is silent. Give a recording with speech in it.")
        return audio.duration_s


def choose_clips(
    project: Project, paths: Sequence[Path], language: str, terms: Sequence[str], recordings_only: bool
) -> list[BenchClip]:
    """Load the clips at `paths`, or else the project's goldens. Add each of `terms` to the clips that say it."""
    if not paths and not (project.folder / "goldens").is_dir():
        raise LinesimError(
            "There is no goldens/ here. Name recordings or a text file, or run `linesim init`."
        )
    paths = paths or [project.folder / "goldens"]
    clips = [clip for clip in load_clips(paths, language) if clip.recording or not recordings_only]
    if not clips:
        missing = "recording with a transcript" if recordings_only else "speech"
        raise LinesimError(f"There is no {missing} in {', '.join(map(str, paths))}. Name other files.")
    added = [alternatives(term) for term in terms]
    for term in added:
        if not any(_says(clip, term) for clip in clips):
            raise LinesimError(f'--term "{"|".join(term)}" is in no transcript. Check its spelling.')
    return [
        replace(clip, terms=(*(term for term in added if _says(clip, term)), *clip.terms)) for clip in clips
    ]


def load_clips(paths: Sequence[Path], language: str) -> list[BenchClip]:
    """Return the clips at `paths`. A clip that comes twice is returned once, with the key terms of both."""
    clips: dict[tuple[str, Path | None, str], BenchClip] = {}
    transcripts = _transcripts_by_stem(paths)  # The shell expands calls/* to transcripts too.
    paired = {_transcript_of(path, transcripts) for path in paths if path.suffix.lower() in AUDIO_SUFFIXES}
    for clip in (clip for path in paths if path not in paired for clip in _from_path(path, language)):
        key = clip.text, clip.recording and clip.recording.resolve(), clip.language
        first = clips.get(key, clip)
        clips[key] = replace(first, terms=tuple(dict.fromkeys(first.terms + clip.terms)))
        if len(clips) > tables.MAX_ROWS:
            raise LinesimError(f"There are over {tables.MAX_ROWS:,} clips. Name fewer of them at a time.")
    return list(clips.values())


def _says(clip: BenchClip, term: Term) -> bool:
    return any(contains(clip.text, spelling, clip.language) for spelling in term)


def _from_path(path: Path, language: str) -> Iterator[BenchClip]:
    suffix = path.suffix.lower()
    if path.is_dir():
        yield from _from_folder(path, language)
    elif not path.is_file():
        raise LinesimError(f"{path} does not exist. Name recordings, a manifest, a text file or goldens.")
    elif suffix in documents.SUFFIXES:
        yield from _from_goldens(path, language)
    elif suffix in AUDIO_SUFFIXES:
        yield _from_recording(path, _transcripts_by_stem(path.parent.iterdir()), language)
    elif suffix in (*tables.SUFFIXES, ".txt", ""):
        yield from (_from_row(row, language) for row in read_rows(path, _COLUMNS))
    else:
        raise FileError(path, None, "is not audio, a manifest (.csv, .tsv, .jsonl), a .txt file or a golden.")


def _from_folder(folder: Path, language: str) -> Iterator[BenchClip]:
    files = sorted(
        file
        for file in folder.rglob("*")
        if file.is_file() and not any(part.startswith(".") for part in file.relative_to(folder).parts)
    )
    recordings = [file for file in files if file.suffix.lower() in AUDIO_SUFFIXES]
    transcripts = _transcripts_by_stem(files)
    paired = any(_transcript_of(recording, transcripts) for recording in recordings)
    if not paired and any(file.suffix.lower() in documents.SUFFIXES for file in files):
        yield from _from_goldens(folder, language)
    elif not recordings:
        raise FileError(folder, None, "holds no audio and no goldens. For a manifest, name the file.")
    else:
        yield from (_from_recording(recording, transcripts, language) for recording in recordings)


def _transcripts_by_stem(files: Iterable[Path]) -> dict[Path, Path]:
    return {file.with_suffix(""): file for file in files if file.suffix.lower() in _TRANSCRIPT_SUFFIXES}


def _transcript_of(recording: Path, transcripts: dict[Path, Path]) -> Path | None:
    return transcripts.get(recording) or transcripts.get(recording.with_suffix(""))


def _from_recording(recording: Path, transcripts: dict[Path, Path], language: str) -> BenchClip:
    if not (file := _transcript_of(recording, transcripts)):
        fix = f"Write what is said in {recording.stem}.txt beside it, or name a manifest."
        raise FileError(recording, None, f"has no transcript. {fix}")
    text = " ".join(read_text(file).split())
    return _checked(BenchClip(text, recording, language), TableRow(file, None, {}))


def _from_row(row: TableRow, language: str) -> BenchClip:
    recording = None
    if "audio" in row.cells:
        recording = resolve_path(row.get("audio"), row.path.parent)
        if len(row.get("audio")) > 255 or not recording.is_file():
            fix = "Paths are relative to the manifest."
            raise row.error(f'there is no audio file "{row.get("audio"):.200}". {fix}')
    elif any(map(_AUDIO_NAME.search, [row.get("text"), *row.others])):
        raise row.error('this row names a recording. That needs a .csv or .tsv with a column called "audio".')
    terms = tuple(filter(None, map(alternatives, re.split(r";|,(?!\d{3})", row.get("key")))))
    return _checked(BenchClip(row.get("text"), recording, row.get("language") or language, terms), row)


def _checked(clip: BenchClip, row: TableRow) -> BenchClip:
    if len(clip.text) > (limit := _MAX_TRANSCRIPT if clip.recording else _MAX_PHRASE):
        raise row.error(f"the text is over {limit:,} characters long. Split it.")
    if not words(clip.text, clip.language):
        raise row.error('there are no words in the "text". Write what is said.')
    for term in clip.terms:
        if not _says(clip, term):
            raise row.error(f'the key term "{term[0]}" is not in the text. Check its spelling.')
    return clip


def _from_goldens(path: Path, language: str) -> Iterator[BenchClip]:
    for loaded in load.load_goldens([path]):
        golden = loaded.golden.as_recorded()
        for step in golden.input:
            spoken_in = golden.main_language if golden.language else language
            if step.action in ("say", "play", "interrupt") and words(step.text or "", spoken_in):
                yield BenchClip(
                    step.text or "",
                    loaded.path_of(step.play) if step.play else None,
                    spoken_in,
                    tuple(map(tuple, step.key)),
                    golden.numbers if step.numbers is None else step.numbers,
                )
