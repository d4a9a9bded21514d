"""The recognisers of a run: a first one for every phrase, and others that give a second opinion on doubtful ones."""

import contextlib
from collections.abc import Callable, Iterable, Sequence
from functools import cache, partial
from typing import Protocol, runtime_checkable

from linesim.audio.samples import Audio
from linesim.config.secrets import Secrets
from linesim.errors import LinesimError
from linesim.language.tables import base_language
from linesim.speech.engines import (
    Effort,
    EngineOptions,
    Recogniser,
    RecogniserEngine,
    model_revision,
    open_recogniser,
)
from linesim.speech.moonshine import MoonshineRecogniser, open_moonshine
from linesim.speech.transcripts import RecogniserId, TextScore, Transcript
from linesim.speech.whisper import WhisperRecogniser, open_whisper
from linesim.speech.whisper_model import CAREFUL_ENGLISH_MODEL, CAREFUL_MODEL

CAREFUL = "careful"

_ForLanguage = Callable[[str], Recogniser | None]

# A process loads each of these models once, however many runs use it.
_shared_whisper, _shared_moonshine = cache(open_whisper), cache(open_moonshine)


@runtime_checkable
class Scorer(Protocol):
    """A recogniser that can also say how likely given texts are, by forced decoding."""

    def score(self, audio: Audio, texts: Sequence[str], language: str) -> list[TextScore]:
        """Return a score for each text, or an empty list if the audio cannot be scored."""


class Recognisers:
    """The recognisers of one run. `second` and `careful` open the recogniser for a language, if there is one."""

    def __init__(
        self, first: Recogniser, *, second: _ForLanguage | None = None, careful: _ForLanguage | None = None
    ) -> None:
        self.first, self.id = first, _id_of(first)
        self._open_second, self._open_careful = second, careful
        self._others: dict[str, list[Recogniser]] = {}

    def prepare(self, languages: Iterable[str]) -> list[str]:
        """Download the models for these languages, and return a warning for each that a run must do without.

        Raise `LinesimError` if a model is missing that the user asked for by name.
        """
        warnings = []
        for language in sorted(set(map(base_language, languages))):
            if not getattr(self.first, "knows", lambda _: True)(language):
                warnings.append(
                    f'{self.id.name} cannot transcribe "{language}". Name another recogniser with --stt.'
                )
            careful = self._open_careful(language) if self._open_careful else None
            try:
                second = self._open_second(language) if self._open_second else None
            except LinesimError as error:
                second = None
                warnings.append(
                    f"There is no second recogniser, so doubtful words are less surely judged. {error}"
                )
            self._others[language] = [each for each in (second, careful) if each is not None]
        return warnings

    def others(self, language: str) -> list[Recogniser]:
        """Return the recognisers besides the first that know the language, with the most accurate last."""
        if (code := base_language(language)) not in self._others:
            # An agent may speak a language that nobody expected. Its call is judged with the models at hand.
            with contextlib.suppress(LinesimError):
                self.prepare([code])
        return self._others.setdefault(code, [])

    def transcribe(
        self, audio: Audio, language: str, *, effort: Effort = "usual", detect_language: bool = True
    ) -> Transcript:
        """Transcribe with the first recogniser. Speech that is clearly in another language stays in that one."""
        return _transcript(self.first, audio, language, effort, detect_language)

    def second_opinions(self, audio: Audio, language: str) -> list[Transcript]:
        """Transcribe with each of the other recognisers or, if there is none, again with the first and more care."""
        others = [
            _transcript(each, audio, language, "usual", detect_language=True)
            for each in self.others(language)
        ]
        return others or [_transcript(self.first, audio, language, "careful")]

    def score(self, audio: Audio, texts: Sequence[str], language: str) -> list[list[TextScore]]:
        """Return the scores of the texts by each model that can score this audio."""
        scorers = [each for each in (self.first, *self.others(language)) if isinstance(each, Scorer)]
        return [scores for each in scorers if (scores := each.score(audio, texts, language))]


def open_recognisers(stt: str = "whisper", secrets: Secrets | None = None) -> Recognisers:
    """Open the recognisers that `--stt` stands for. Only the first is downloaded, and none is loaded."""
    stt = stt.removesuffix(":")
    first = _shared_whisper(None) if stt in ("whisper", CAREFUL) else open_recogniser(stt, secrets)
    return Recognisers(
        first, second=partial(_second_for, first), careful=_careful_for if stt == CAREFUL else None
    )


def _second_for(first: Recogniser, language: str) -> Recogniser | None:
    """Return a recogniser of another family than the first, since models of one family make the same errors."""
    if language == "en" and not isinstance(first, MoonshineRecogniser):
        return _shared_moonshine(None)
    if isinstance(first, WhisperRecogniser):
        return None
    whisper = _shared_whisper(None)
    return whisper if whisper.knows(language) else None


def _careful_for(language: str) -> WhisperRecogniser:
    return _shared_whisper(_careful_model(language))


def _careful_model(language: str) -> str:
    return CAREFUL_ENGLISH_MODEL if base_language(language) == "en" else CAREFUL_MODEL


def _id_of(recogniser: Recogniser) -> RecogniserId:
    return RecogniserId(recogniser.name, model_revision(recogniser))


def _transcript(
    recogniser: Recogniser, audio: Audio, language: str, effort: Effort, detect_language: bool = False
) -> Transcript:
    if isinstance(recogniser, WhisperRecogniser):
        return recogniser.transcript(audio, language, effort=effort, detect_language=detect_language)
    text = recogniser.transcribe(audio, language=language, effort=effort)
    return Transcript(text, _id_of(recogniser), base_language(language))


class CarefulRecogniser:
    """`careful` where one transcript is wanted, as in a bench: the larger Whisper model for the language."""

    name = CAREFUL

    def __init__(self, options: EngineOptions) -> None:
        if options.argument:
            raise LinesimError(
                f'"careful" takes no model. To name one, use --stt whisper:{options.argument}.'
            )
        self._open = cache(partial(open_whisper, may_cache=options.may_cache))
        self._language = options.language

    def load(self) -> None:
        self._open(_careful_model(self._language)).load()

    def transcribe(
        self, audio: Audio, *, language: str = "en", vocabulary: str | None = None, effort: Effort = "usual"
    ) -> str:
        model = self._open(_careful_model(language))
        return model.transcribe(audio, language=language, vocabulary=vocabulary, effort=effort)


CAREFUL_ENGINE = RecogniserEngine(open=CarefulRecogniser, is_local=True, is_paid=False)
