"""A draft of a golden, and how it is written to disk."""

import io
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.scalarstring import DoubleQuotedScalarString

from linesim.audio.files import wav_bytes
from linesim.audio.samples import Audio
from linesim.config.project import Project
from linesim.errors import LinesimError
from linesim.record.store import write_atomically, writing
from linesim.scenarios.golden import HistoryMessage
from linesim.userfiles.output import create_private_folder

_SHARED_FOLDERS = ("goldens", "fixtures")
"""The user's own files go in these too, so git is never told to ignore all of one, even when it is new."""
_SPOKEN_KEYS = ("say", "interrupt", "backchannel", "transcript", "dtmf", "content")
_HEADER = """\
# A draft, which runs skip. Check the steps, write under `expect` what should have happened,
# and take `draft` out. This is what did happen:"""


@dataclass
class Draft:
    """A golden for the user to confirm, with the conversation that it was made from."""

    path: Path
    golden: dict[str, Any]
    conversation: list[HistoryMessage]
    clips: dict[Path, Audio] = field(default_factory=dict)
    is_private: bool = True
    """Whether it may hold a customer's words or voice, which git must ignore."""
    reading: str | None = None
    """A sentence that says who was taken for the caller."""
    to_check: list[str] = field(default_factory=list)
    """Each is a sentence about something that was left out, replaced or in doubt."""

    def write(self, project: Project) -> Iterator[Path]:
        """Write the clips and then the golden, and yield the path of each once it is written."""
        for path in self.clips:
            refuse_existing(path)
        files = {path: wav_bytes(clip) for path, clip in self.clips.items()}
        files[self.path] = project.secrets.redact(self._text()).encode(errors="replace")
        shared = [(project.folder / name).resolve() for name in _SHARED_FOLDERS]
        for path, data in files.items():
            if self.is_private:  # Git is told to ignore the file before it exists.
                with writing(path):
                    if path.parent.resolve() in shared:
                        path.parent.mkdir(exist_ok=True)
                    create_private_folder(path.parent, [path.name])
            write_atomically(path, [data], private=self.is_private)
            yield path

    def _text(self) -> str:
        comments = [
            f"#   {'caller' if each.role == 'user' else 'agent'}: {printable(each.content)}"
            for each in self.conversation
        ]
        comments += [f"# Check: {printable(sentence)}" for sentence in self.to_check]
        yaml, body = YAML(), io.StringIO()
        yaml.width = 1 << 20
        yaml.dump({"name": self.path.stem, "draft": True, **_with_quoted_speech(self.golden)}, body)
        return "\n".join([_HEADER, *comments, body.getvalue()])


def relative_path(file: Path, golden: Path) -> str:
    return Path(os.path.relpath(file, golden.parent)).as_posix()


def refuse_existing(path: Path) -> None:
    if path.exists() or path.is_symlink():
        raise LinesimError(f"{path} exists already. Give --out another name.")


def printable(text: str) -> str:
    """Return the start of the text as one line, which is safe in a comment and on a terminal."""
    return "".join(filter(str.isprintable, " ".join(text.split())))[:300]


def _with_quoted_speech(value: Any, key: str = "") -> Any:
    """In quotes, no words can be taken for a number, a key or a comment, even after the user has edited them."""
    if isinstance(value, dict):
        return {inner: _with_quoted_speech(each, inner) for inner, each in value.items()}
    if isinstance(value, list):
        return [_with_quoted_speech(each) for each in value]
    return DoubleQuotedScalarString(value) if isinstance(value, str) and key in _SPOKEN_KEYS else value
