"""Gives an imported call an id that follows from its content, and finds the calls that earlier imports have."""

import contextlib
import hashlib
import json
import re
from pathlib import Path
from typing import Any

from linesim.config.project import Project
from linesim.errors import LinesimError
from linesim.record.call import Verdict
from linesim.record.reader import finished_calls, run_folders
from linesim.results.imports.sources import CallFiles
from linesim.results.recovery import open_and_recover

_CONTENT_DIGITS, _SETTINGS_DIGITS = 12, 6
_ID_ENDING = re.compile(rf"-([0-9a-f]{{{_CONTENT_DIGITS}}})([0-9a-f]{{{_SETTINGS_DIGITS}}})$")


class ImportHistory:
    """The verdicts of the calls in the project's imports. `settings` are all that may change a call's verdict."""

    def __init__(self, project: Project, settings: Any) -> None:
        self.settings_key = _digest(settings)[:_SETTINGS_DIGITS]
        self._judged: dict[str, tuple[Verdict, str]] = {}
        self._judged_otherwise: set[str] = set()
        for folder in reversed(run_folders(project.folder)):
            with contextlib.suppress(LinesimError):  # The calls of a damaged run are imported again.
                run = open_and_recover(folder, project)
                if run.imports is not None:
                    # `runs judge` may have judged the run by other expectations than its ids stand for.
                    self._add(folder, is_as_imported=not run.imports.is_changed)

    def earlier_verdict(self, content_key: str) -> tuple[Verdict, str] | None:
        """Return the call's verdict by these settings, and the name of the run that has it."""
        return self._judged.get(content_key)

    def was_judged_otherwise(self, content_key: str) -> bool:
        return content_key in self._judged_otherwise

    def _add(self, folder: Path, *, is_as_imported: bool) -> None:
        for call in finished_calls(folder):
            if found := _ID_ENDING.search(call["call"]):
                if found[2] == self.settings_key and is_as_imported:
                    self._judged[found[1]] = call["verdict"], folder.name
                else:
                    self._judged_otherwise.add(found[1])


def content_key(files: CallFiles) -> str:
    """Return a key that is equal for one call, wherever its files are and whatever they are called.

    A call whose export has grown, by its analysis say, or that has gained a recording, gets a new key.
    """
    parts: list[Any] = []
    if (call := files.conversation) is not None and call.id is not None:
        parts += [
            call.platform,
            call.id,
            len(call.utterances),
            call.log and len(call.log.events),
            call.problem,
        ]
    elif call is not None:
        parts += [(each.speaker, each.text, each.start_ms, each.end_ms) for each in call.utterances]
        parts += [call.log and call.log.model_dump(mode="json"), call.has_placeholders, call.ended_by]
    if files.recording is not None:
        try:
            with files.recording.open("rb") as file:
                parts.append(hashlib.file_digest(file, "sha256").hexdigest())
        except OSError as error:
            raise LinesimError(f"{files.recording}: cannot be read ({error.strerror}).") from None
    return _digest(parts)[:_CONTENT_DIGITS]


def _digest(data: Any) -> str:
    return hashlib.sha256(json.dumps(data, sort_keys=True).encode()).hexdigest()
