"""What recognisers return: a transcript with its language, and the likelihood of a given text."""

from dataclasses import dataclass


@dataclass(frozen=True)
class RecogniserId:
    """A recogniser's name, and the revision of its model if it has one."""

    name: str
    revision: str | None = None


@dataclass(frozen=True)
class RecognisedSpeech:
    """One recogniser's text for a piece of audio, in the language that was spoken."""

    text: str
    recogniser: RecogniserId
    language: str
    language_probability: float | None = None
    """How probable the model finds that language. It is None if the language was not detected."""
    possible_language: str | None = None
    """Another language that the speech may be in, so that the text may be a translation."""


@dataclass(frozen=True)
class TokenScore:
    """The natural logarithm of the probability of the token at `text[start:end]`, given the tokens before it."""

    start: int
    end: int
    log_prob: float


@dataclass(frozen=True)
class TextScore:
    """How likely one model finds a text for a piece of audio. Scores of different models are not comparable."""

    text: str
    recogniser: RecogniserId
    tokens: tuple[TokenScore, ...]

    @property
    def log_prob(self) -> float:
        return sum(token.log_prob for token in self.tokens)

    def log_prob_of(self, start: int, end: int) -> float:
        """Return the sum over the tokens that overlap `text[start:end]`."""
        return sum(token.log_prob for token in self.tokens if token.start < end and token.end > start)
