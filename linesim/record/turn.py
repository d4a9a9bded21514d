"""A turn of a call, with its phrases and their transcripts. Times are milliseconds from the start of the recording."""

from typing import Literal

from linesim.record.stored import StoredModel

Party = Literal["agent", "caller"]


class Transcript(StoredModel):
    """What one recogniser heard."""

    recogniser: str
    text: str


class TermScore(StoredModel):
    """How well a term fits the audio, in the place of the closest words of one transcript that lacks it."""

    term: str
    transcript: int
    """It is 0 for the turn's `text`, and counts from 1 through its phrases' `transcripts`."""
    recogniser: str
    """The recogniser whose model gave the score."""
    log_ratio: float
    """The natural logarithm of how much likelier the transcript is with the term than as it was heard."""


class Phrase(StoredModel):
    """A stretch of an agent's turn between pauses."""

    start_ms: int
    end_ms: int
    text: str | None = None
    language: str | None = None
    """The language in which it was transcribed: the golden's first, unless another was clearly spoken. It is None
    if the recogniser cannot tell languages apart."""
    language_probability: float | None = None
    possible_language: str | None = None
    """Another language that it may be in, so that its text may be a translation."""
    transcripts: list[Transcript] = []
    """What further recognisers heard. They are asked only when a check depends on the turn."""


class Turn(StoredModel):
    """What one party said or did before the other took over."""

    speaker: Party
    step: int
    """Steps count from 1. The greeting is step 0, and so is what the caller says on picking up."""
    attempt: int = 0
    """It increases within a step when the caller repeats it, or gives the plain answer of a `when` rule."""
    kind: str | None = None
    """For the caller's turn, this is its step's action, or `repeat`, `answer` or `pickup`."""
    start_ms: int
    end_ms: int
    text: str | None = None

    over_agent: bool = False
    """Whether the caller meant not to wait for its turn."""
    types_ahead: bool = False
    """Whether the caller began to press keys during the agent's speech."""
    yield_ms: int | None = None
    """The time from an interruption's first sample to the agent's last. It is None if the agent was silent."""
    yield_bounds_ms: tuple[int, int] | None = None
    """The least and the most that the time to yield may be. It is None unless that time is unsure."""
    after_yield_ms: int | None = None
    """How much the agent said over the rest of the interruption, after it had stopped."""
    heard: str | None = None
    """The caller's turn as the agent's log has it."""
    log_index: int | None = None
    """The index of the first event in the agent's log that belongs to the caller's turn."""
    log_index_inferred: bool = False
    """Whether `log_index` was inferred from the agent's logged replies, since no event marks the turn itself."""
    reference: str | None = None
    """The caller's turn as our own recogniser heard it, after the line."""
    clean_reference: str | None = None
    """The caller's turn as our own recogniser heard it before dialling, with no noise or loss, if it lost a word."""
    voice: str | None = None
    """The voice of the caller's turn, if the call's own voice was not understood."""
    pace: float | None = None
    """The pace of the caller's turn, if the usual pace was not understood."""
    cut_short: bool = False
    snr_db: float | None = None
    lost_ms: list[int] | None = None
    """The times at which the lost packets of the caller's turn would have been sent."""

    latency_ms: int | None = None
    latency_bounds_ms: tuple[int, int] | None = None
    """The least and the most that the latency may be. It is None unless the latency is unsure."""
    answer_ms: int | None = None
    """The latency past a filler such as "One moment"."""
    phrases: list[Phrase] | None = None
    second_text: str | None = None
    """The second recogniser's transcript of the agent's turn, which is made when a check depends on it."""
    scores: list[TermScore] = []
    """The scores of the terms that the transcripts leave in doubt."""

    @property
    def takes_floor(self) -> bool:
        """Whether what the agent says next is a reply to this turn of the caller's."""
        return self.kind not in ("pickup", "hangup") and not (
            self.over_agent and self.kind in ("backchannel", "cough", "aside")
        )

    @property
    def is_speech(self) -> bool:
        """Whether the caller's turn is speech that the agent should take in."""
        return self.kind in ("say", "play", "interrupt", "repeat", "answer") and not self.cut_short

    @property
    def is_timed(self) -> bool:
        """Whether the reply has a latency. What follows words said before the greeting may be the greeting."""
        asks = self.is_speech or (self.kind == "dtmf" and not self.cut_short)
        return asks and (self.kind == "interrupt" or not self.over_agent)


class UnmatchedHearing(StoredModel):
    """A `heard` event of the agent's log that is none of the caller's lines, such as a television's words."""

    text: str
    at_ms: int | None = None
    """It is None if the log's times do not show it."""
    turns_before: int
    """How many of the call's turns came before it."""
