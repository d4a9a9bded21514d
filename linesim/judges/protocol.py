"""What a package needs in order to add a judge through the entry point group `linesim.judges`."""

from collections.abc import Iterable, Set
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Protocol

from pydantic import BaseModel

from linesim.record.call import CallRecord, Check

if (
    TYPE_CHECKING
):  # The media process imports this module with a plugin, and the model judge is slow to import.
    from linesim.judges.model import ModelJudge


class NoSettings(BaseModel):
    """The settings of a judge that takes none. A golden asks for such a judge with `true`."""


@dataclass(frozen=True)
class JudgeContext:
    """What a judge is given for one call, besides the record and the recording."""

    settings: Any
    """What the golden gives under the judge's name, as an instance of the judge's `settings` model."""
    model: "ModelJudge"
    """A judge that needs "model" gets a check from `await model.check(name, rubric, record)`."""
    folder: Path
    """The project's folder. A record's `source` is relative to it."""


class Judge(Protocol):
    """A judge that a golden asks for by its `name`, as a key under `expect`. Each call gets a new instance."""

    name: ClassVar[str]
    settings: ClassVar[type[BaseModel] | None] = NoSettings
    """It validates the key's value as the golden loads. Only a built-in judge that reads other keys has None."""
    needs: ClassVar[Set[str]] = frozenset({"transcript"})
    """Any of "transcript", "log", "audio" and "model". The judge is not run on a call that lacks one."""
    context: JudgeContext

    def __init__(self, context: JudgeContext) -> None:
        self.context = context

    async def check(self, record: CallRecord, recording: Path | None) -> Iterable[Check]:
        """Return at least one check. This runs on the loop that drives other calls, so it must not block."""
