"""Where an imported call came from and what evidence it has, and what an import left to earlier runs."""

from typing import Literal

from pydantic import BaseModel

Channel = Literal["left", "right"]


class ImportSource(BaseModel):
    """The origin of a call that linesim did not place."""

    file: str
    platform: str | None = None
    platform_id: str | None = None
    audio: Literal["stereo", "mono"] | None = None
    """The words of a stereo call are linesim's own transcript. The recording of a mono one has the mix twice."""
    caller_channel: Channel | None = None
    """The caller's channel in the original. The stored recording always has the caller on the left."""
    times: Literal["audio", "reported", "none"] = "none"
    """Whether replies were timed on the audio, by the transcript's own times, or not at all."""
    has_moments: bool = False
    """Whether the turns' start times are real. If not, they only keep the turns in order."""
    unanswered_ms: dict[int, int] = {}
    """How long the caller waited after each step that was owed a reply and got none."""
    asked: list[str] = []
    """The keys that `--expect` gave. The golden's other expectations are the project's budgets."""
    has_placeholders: bool = False
    """Whether the platform replaced some of the agent's words with placeholders."""
    masked_after_judging: bool = False
    """Whether the golden's expectations are those that were judged before card numbers were masked."""

    @property
    def words_source(self) -> str:
        """The name of the transcript that the words are from, for a call that linesim did not transcribe."""
        return f"{self.platform}'s transcript" if self.platform else "the transcript"


class EarlierImports(BaseModel):
    """The calls that an import skipped, because earlier runs have judged them by the same expectations."""

    held: int = 0
    broken: int = 0
    not_judged: int = 0
    skipped: int = 0
    runs: list[str] = []

    @property
    def total(self) -> int:
        return self.held + self.broken + self.not_judged + self.skipped

    @property
    def verdicts(self) -> list[Literal["held", "broken", "not_judged", "skipped"]]:
        return [each for each in ("broken", "not_judged", "held", "skipped") if getattr(self, each)]
