"""What one speaker said at one go, as a transcript or a platform's export has it."""

from dataclasses import dataclass
from typing import Literal

Side = Literal["caller", "agent"]

MS_PER_LETTER = 65
"""Speech has about this pace, by which a time that is not given is estimated."""


@dataclass(frozen=True)
class Utterance:
    """One speaker's words. Times are milliseconds from the start of the call, and None means not known."""

    speaker: str
    """It is the transcript's own label, until `assign_sides` replaces that with "caller" or "agent"."""
    text: str
    start_ms: int | None = None
    end_ms: int | None = None
    cut_off: bool = False
    """Whether the source says that the speaker was interrupted before the end."""
    line: int | None = None
    """The line of the file on which it begins."""
    doubts: tuple[str, ...] = ()
    """Each is a sentence about a nearby line that may or may not belong to these words, and how it was read."""
    omitted_line: int | None = None
    """A later line that has no speaker and was left out, though it may be more of these words."""
