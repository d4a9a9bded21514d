"""Where an imported call came from and what evidence it has, and what an import left to earlier runs."""

from typing import Literal

from pydantic import BaseModel

Channel = Literal["left", "right"]
_Verdict = Literal["held", "broken", "not_judged", "skipped"]


class ImportSource(BaseModel):
    """The origin of a call that linesim did not place."""

    file: str
    is_unread: bool = False
    """Whether the file, or this part of it, could not be read as a call. A later import tries it again."""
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
    """Whether the transcript has placeholders, such as "[inaudible]", for some of the agent's words."""
    masked_after_judging: bool = False
    """Whether the golden's expectations are those that were judged before card numbers were masked."""

    @property
    def words_source(self) -> str:
        """The name of the transcript that the words are from, for a call that linesim did not transcribe."""
        return f"{self.platform}'s transcript" if self.platform else "the transcript"


class ImportSummary(BaseModel):
    """What a run of imported calls was judged by, and the calls that it left out."""

    expectations: str
    """It is equal for runs that have the same expectations and budgets."""
    is_changed: bool = False
    """Whether the run was judged again by other expectations than it was imported with."""
    earlier: dict[_Verdict, int] = {}
    """The verdicts of the calls that were skipped because earlier runs have them. They count in the run's verdict."""
    earlier_runs: list[str] = []
    """The runs that have those calls. The ones with calls that did not hold come first."""
    duplicates: int = 0
    """How many calls were skipped because the same files had them twice."""
    judged_anew: int = 0
    """How many of the run's calls an earlier run has too, judged by other expectations or settings."""
    ignored_files: int = 0
    notes: list[str] = []

    def add_earlier(self, verdict: _Verdict, run: str) -> None:
        self.earlier[verdict] = self.earlier.get(verdict, 0) + 1
        others = [each for each in self.earlier_runs if each != run]
        if verdict in ("broken", "not_judged"):
            self.earlier_runs = [run, *others]
        elif run not in self.earlier_runs:
            self.earlier_runs.append(run)
