"""Finds the calls in files and folders, and pairs each transcript or export with its recording.

Only files that were found in the given folders are opened, whatever path or URL an export names.
"""

import contextlib
import os
import re
from bisect import bisect_left
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from pathlib import Path

from linesim.audio.files import AUDIO_SUFFIXES, channel_count
from linesim.errors import LinesimError
from linesim.record.store import EVENTS
from linesim.results.imports.exports import EXPORT_SUFFIXES, Conversation, read_exports
from linesim.transcripts.files import SUFFIXES, read_transcript
from linesim.transcripts.notes import breaks_off, masked_values, split_notes
from linesim.transcripts.speakers import UnknownCaller, assign_sides
from linesim.transcripts.utterance import Utterance
from linesim.userfiles.text import FileError

MAX_FILES = 100_000

_MIN_ID_LENGTH = 8
_LOST_WORDS = re.compile(
    r"inaudible|intelligible|inteligible|indis|unclear|garbled|cross-? ?talk", re.IGNORECASE
)
_TIMED_SUFFIXES = (".vtt", ".srt")


@dataclass(frozen=True)
class CallFiles:
    """One call, or a file or a part of one that cannot be read."""

    file: Path
    conversation: Conversation | None = None
    recording: Path | None = None
    error: str | None = None


class CallFinder:
    """Lists the files at once, and reads them one call at a time."""

    def __init__(self, paths: Sequence[Path], caller: str | None, excluded: Collection[Path] = ()) -> None:
        """`caller` is the caller's label in transcripts. `excluded` has files and folders that are no calls."""
        self._caller, self._excluded = caller, {path.resolve() for path in excluded}
        self._unreadable: list[CallFiles] = []
        self._listings: dict[Path, dict[str, list[Path]]] = {}
        self.ignored = 0
        """How many files in the folders are neither recordings nor transcripts, by their suffixes."""
        found: dict[Path, Path] = {}
        for file in (file for path in paths for file in self._files_at(path)):
            found.setdefault(file.resolve(), file)
            if len(found) > MAX_FILES:
                raise LinesimError(f"There are over {MAX_FILES:,} files. Import one folder at a time.")
        self._texts = sorted((file for file in found.values() if not _is_recording(file)), key=_richest_first)
        listed = (file for stems in self._listings.values() for files in stems.values() for file in files)
        self._paired = {file for file in listed if _is_recording(file) and file.resolve() not in found}
        """The recordings that are no calls by themselves. One beside a named export may still be its call's."""
        recordings = [*filter(_is_recording, found.values()), *self._paired]
        self._recordings = sorted((file.stem, str(file)) for file in recordings)
        if not (found or self._unreadable):
            raise LinesimError(
                f"There is no recording, transcript or export in {', '.join(map(str, paths))}. "
                "Give files such as call.wav, call.txt or call.json, or a folder that has them."
            )

    def calls(self) -> Iterator[CallFiles]:
        yield from self._unreadable
        last_read = None
        for file in self._texts:
            # Two files with one stem, such as call.json and call.txt, are forms of one call.
            if file.with_suffix("") != last_read:
                count, only = 0, None
                for count, only in enumerate(self._calls_in(file), 1):  # noqa: B007
                    yield only
                if count == 1 and only is not None and only.error is None:
                    last_read = file.with_suffix("")
        for _, name in self._recordings:
            if (recording := Path(name)) not in self._paired:
                yield CallFiles(recording, recording=self._choose(self._beside(recording)))

    def _files_at(self, path: Path) -> Iterator[Path]:
        if path.is_dir():
            yield from self._files_under(path)
        elif not path.is_file():
            raise LinesimError(f"There is no file or folder at {path}. Check the path.")
        elif not _is_call_file(path):
            cause = "this is no recording, transcript or export, by its suffix. Name it .wav, .txt or .json."
            self._unreadable.append(CallFiles(path, error=f"{path}: {cause}"))
        else:
            yield path
            yield from self._listing(path.parent).get(path.stem, [])

    def _listing(self, folder: Path) -> dict[str, list[Path]]:
        """Return the recordings, transcripts and exports in the folder of a file that was named, by their stems."""
        if folder not in self._listings:
            stems = self._listings[folder] = {}
            with contextlib.suppress(OSError):
                for file in folder.iterdir():
                    if _is_call_file(file) and file.is_file() and self._is_wanted(file):
                        stems.setdefault(file.stem, []).append(file)
        return self._listings[folder]

    def _files_under(self, top: Path) -> Iterator[Path]:
        def report(error: OSError) -> None:
            folder = Path(error.filename)
            self._unreadable.append(CallFiles(folder, error=f"{folder}: cannot be read ({error.strerror})."))

        for folder, subfolders, names in os.walk(top, onerror=report):
            subfolders[:] = sorted(name for name in subfolders if self._is_wanted(Path(folder, name)))
            for file in filter(self._is_wanted, (Path(folder, name) for name in sorted(names))):
                if _is_call_file(file) and file.is_file() and file.stem.lower() != "readme":
                    yield file
                else:
                    self.ignored += 1

    def _is_wanted(self, path: Path) -> bool:
        is_hidden = path.name.startswith(".") or path.name == "__MACOSX"
        is_run = all(os.path.isfile(path / name) for name in ("run.json", EVENTS))  # noqa: PTH113
        return not (is_hidden or is_run) and path.resolve() not in self._excluded

    def _calls_in(self, file: Path) -> Iterator[CallFiles]:
        exported = read_exports(file) if file.suffix.lower() in EXPORT_SUFFIXES else iter(())
        first, second = next(exported, None), next(exported, None)
        if first is None or (second is None and isinstance(first, FileError)):
            yield self._transcript(file, first)
            return
        for each in (first, second):
            if each is not None:
                yield self._exported(file, each, is_alone=second is None)
        for each in exported:
            yield self._exported(file, each, is_alone=False)

    def _exported(self, file: Path, call: Conversation | FileError, *, is_alone: bool) -> CallFiles:
        if isinstance(call, FileError):
            return CallFiles(file, error=str(call))
        recordings = self._named_after(call.id) if call.id and len(call.id) >= _MIN_ID_LENGTH else []
        if is_alone:
            recordings += self._beside(file)
        if is_alone and not recordings and call.recording_name:
            recordings = self._beside(file.parent / call.recording_name)
        return CallFiles(file, call, self._choose(recordings))

    def _transcript(self, file: Path, json_error: FileError | None) -> CallFiles:
        recording = self._choose(self._beside(file))
        try:
            return CallFiles(file, _without_notes(self._with_sides(read_transcript(file))), recording)
        except UnknownCaller as error:  # Its own message quotes the call, which may have a card number.
            names = ", ".join(error.first_words)
            return CallFiles(file, error=f"{file}: {error.problem} Give --caller NAME, with one of: {names}.")
        except LinesimError as error:
            return CallFiles(file, error=str(json_error or error))

    def _with_sides(self, utterances: Sequence[Utterance]) -> list[Utterance]:
        """A folder may have files of several kinds, so one that lacks the given label may still show its caller."""
        try:
            return assign_sides(utterances, self._caller)
        except UnknownCaller:
            return assign_sides(utterances)

    def _beside(self, file: Path) -> list[Path]:
        found = (Path(name) for stem, name in self._beginning(file.stem) if stem == file.stem)
        return [each for each in found if each.parent == file.parent]

    def _named_after(self, id: str) -> list[Path]:
        return [Path(name) for stem, name in self._beginning(id) if not stem[len(id) :][:1].isalnum()]

    def _beginning(self, prefix: str) -> Iterator[tuple[str, str]]:
        indexes = range(bisect_left(self._recordings, (prefix, "")), len(self._recordings))
        return takewhile(lambda each: each[0].startswith(prefix), map(self._recordings.__getitem__, indexes))

    def _choose(self, recordings: Sequence[Path]) -> Path | None:
        """Take all of one call's recordings, and return a stereo one if there is one."""
        self._paired.update(recordings)
        if len(set(recordings)) < 2:
            return next(iter(recordings), None)
        return max(recordings, key=lambda each: channel_count(each) == 2)


def _without_notes(utterances: Sequence[Utterance]) -> Conversation:
    """A note such as "[inaudible]" is no word of its speaker's, but it may stand in the place of some."""
    call = Conversation()
    for each in utterances:
        words, notes = split_notes(each.text)
        if each.speaker == "agent" and (masked_values(words) or any(map(_LOST_WORDS.search, notes))):
            call.has_placeholders = True
        if each.speaker == "agent" and each.omitted_line is not None:
            call.has_placeholders = True
            call.warnings.append(
                f"Line {each.omitted_line} of the transcript has no speaker, and may be the agent's. "
                "Give it a label, or take it out."
            )
        if any(map(str.isalnum, words)):
            call.utterances.append(replace(each, text=words, cut_off=each.cut_off or breaks_off(each.text)))
    return call


def _is_recording(file: Path) -> bool:
    return file.suffix.lower() in AUDIO_SUFFIXES


def _is_call_file(file: Path) -> bool:
    return _is_recording(file) or file.suffix.lower() in SUFFIXES


def _richest_first(file: Path) -> tuple[str, bool, bool, str]:
    suffix = file.suffix.lower()
    return str(file.with_suffix("")), suffix not in EXPORT_SUFFIXES, suffix not in _TIMED_SUFFIXES, suffix
