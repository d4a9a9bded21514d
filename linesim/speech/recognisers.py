"""The recognisers of a run: a first one for every phrase, and others that give a second opinion on doubtful ones."""

import contextlib
from collections.abc import Callable, Iterable, Sequence
from functools import cache, partial
from typing import Protocol, runtime_checkable

from linesim.audio.samples import Audio
from linesim.config.secrets import Secrets
from linesim.errors import LinesimError
from linesim.language.tables import base_language
from linesim.language.words import words
from linesim.speech.engines import (
    Effort,
    EngineOptions,
    Recogniser,
    RecogniserEngine,
    model_revision,
    open_recogniser,
)
from linesim.speech.moonshine import MoonshineRecogniser, open_moonshine
from linesim.speech.service_engines import ServiceRecogniser
from linesim.speech.transcripts import RecognisedSpeech, RecogniserId, TextScore
from linesim.speech.whisper import WhisperRecogniser, open_whisper
from linesim.speech.whisper_model import CAREFUL_ENGLISH_MODEL, CAREFUL_MODEL, LARGE_MODEL, larger_model

CAREFUL = "careful"

_PLAINLY_FROM = 0.85  # A language that is this probable leaves no other enough to be suspected.

_ForLanguage = Callable[[str], Recogniser | None]

# A process loads each of these models once, however many runs use it.
_shared_whisper, _shared_moonshine = cache(open_whisper), cache(open_moonshine)


@runtime_checkable
class Scorer(Protocol):
    """A recogniser that can also say how likely given texts are, by forced decoding."""

    def score(self, audio: Audio, texts: Sequence[str], language: str) -> list[TextScore]:
        """Return a score for each text, or an empty list if the audio cannot be scored."""


class Recognisers:
    """The recognisers of one run. `second` and `careful` open the recogniser for a language, if there is one.

    `detector` opens the model that detects languages where the first recogniser cannot. `larger` opens the
    recognisers that begin with a larger Whisper model, for the languages that need one.
    """

    def __init__(
        self,
        first: Recogniser,
        *,
        second: _ForLanguage | None = None,
        careful: _ForLanguage | None = None,
        detector: Callable[[], WhisperRecogniser] | None = None,
        larger: Callable[[str], "Recognisers"] | None = None,
    ) -> None:
        self.first, self.id = first, _id_of(first)
        self._open_second, self._open_careful, self._open_detector = second, careful, detector
        self._others: dict[str, list[Recogniser]] = {}
        self._open_larger = larger
        self._larger: dict[str, Recognisers] = {}

    @property
    def is_built_in(self) -> bool:
        """Whether all are linesim's own local models, which any number of threads may use at once."""
        return isinstance(self.first, WhisperRecogniser | MoonshineRecogniser)

    def load(self, languages: Iterable[str]) -> None:
        """Load the first local model for each language, so that the first phrase need not wait for it."""
        for first in {self.for_call([language]).first for language in languages}:
            if isinstance(first, WhisperRecogniser | MoonshineRecogniser):
                first.load()

    def for_call(self, languages: Iterable[str]) -> "Recognisers":
        """Return the recognisers for a call in these languages. They are these, unless it needs a larger model."""
        if (model := larger_model(languages)) is None:
            return self
        self._prepare_larger(model)
        return self._larger[model]

    def _prepare_larger(self, model: str) -> list[str]:
        if model in self._larger:
            return []
        try:
            self._larger[model] = self._open_larger(model) if self._open_larger else self
        except LinesimError as error:
            self._larger[model] = self
            return [f"{self.id.name} listens in place of {model}, so fewer words can be judged. {error}"]
        return []

    def every(self, language: str) -> list[Recogniser]:
        """Return the recognisers of a call in the language, with the first one first."""
        own = self.for_call([language])
        return [own.first, *own.others(language)]

    def prepare(self, languages: Iterable[str]) -> list[str]:
        """Download the models for these languages, and return a warning for each that a run must do without.

        Raise `LinesimError` if a model is missing that the user asked for by name, or if a service refuses a request.
        """
        warnings = []
        if self._open_detector is not None and self._detector() is None:
            warnings.append("The agent's language is not judged, since whisper-base cannot be downloaded.")
        for language in sorted(set(map(base_language, languages))):
            if not getattr(self.first, "knows", lambda _: True)(language):
                warnings.append(
                    f'{self.id.name} cannot transcribe "{language}". Name another recogniser with --stt.'
                )
            if isinstance(self.first, ServiceRecogniser):
                self.first.check(language)
            if model := larger_model([language]):
                warnings += self._prepare_larger(model)
            warnings += self.for_call([language])._open_others(language)
            if language == "hi":  # Moonshine tells English from Hindi with English words in it.
                warnings += self._open_others("en") if self._open_larger else []
        return warnings

    def _open_others(self, language: str) -> list[str]:
        careful = self._open_careful(language) if self._open_careful else None
        second, warnings = None, []
        try:
            second = self._open_second(language) if self._open_second else None
        except LinesimError as error:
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
                self._open_others(code)
        return self._others.setdefault(code, [])

    def transcribe(
        self,
        audio: Audio,
        language: str,
        *,
        others: Sequence[str] = (),
        effort: Effort = "usual",
        detect_language: bool = True,
    ) -> RecognisedSpeech:
        """Transcribe with the first recogniser, in that language or one of `others`.

        Speech that is clearly in yet another language stays in that one.
        """

        def transcribe_with(recogniser: Recogniser) -> RecognisedSpeech:
            if detect_language and isinstance(recogniser, WhisperRecogniser):
                return recogniser.transcript(
                    audio, language, effort=effort, others=others, hear_as_english=self._hear_as_english
                )
            return _transcript(recogniser, audio, language, effort)

        heard = transcribe_with(self.first)
        if isinstance(self.first, ServiceRecogniser) and not words(heard.text):
            # A service also returns no words when it is faulty, or for speech in another language than it was told.
            whisper = self._detector()
            if whisper is None:
                raise LinesimError(
                    f"{self.id.name} heard no words in a phrase, and whisper-base cannot be downloaded to check that."
                )
            if whisper.knows(base_language(language)):
                return transcribe_with(whisper)
        return heard

    def detect_language(self, audio: Audio, expected: Sequence[str]) -> RecognisedSpeech | None:
        """Detect the language of speech that has a transcript in `expected[0]`, or return None if no model can.

        The result has no text if the speech is plainly in that language.
        """
        (language, *others), detector = expected, self._detector()
        if detector is None or not detector.knows(language):
            return None
        if (probability := detector.probability_of(audio, language)) >= _PLAINLY_FROM:
            return RecognisedSpeech("", _id_of(detector), language, probability)
        return detector.transcript(audio, language, others=others, hear_as_english=self._hear_as_english)

    def _detector(self) -> WhisperRecogniser | None:
        if isinstance(self.first, WhisperRecogniser) and self.first.is_multilingual:
            return self.first
        try:
            return self._open_detector() if self._open_detector else None
        except LinesimError:
            self._open_detector = None
            return None

    def _hear_as_english(self, audio: Audio) -> str:
        moonshine = (
            each for each in (self.first, *self.others("en")) if isinstance(each, MoonshineRecogniser)
        )
        return next((each.transcribe(audio) for each in moonshine), "")

    def second_opinions(self, audio: Audio, language: str) -> list[RecognisedSpeech]:
        """Transcribe with each of the other recognisers or, if there is none, again with the first and more care."""
        others = [_transcript(each, audio, language, "usual") for each in self.others(language)]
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
        first,
        second=partial(_second_for, first),
        careful=_careful_for if stt == CAREFUL else None,
        detector=partial(_shared_whisper, None),
        larger=partial(_with_larger_model, stt == CAREFUL) if stt in ("whisper", CAREFUL) else None,
    )


def _with_larger_model(is_careful: bool, model: str) -> Recognisers:
    """whisper-base gives the second opinion, except in a language that it cannot write."""
    first = _shared_whisper(model)

    def second(language: str) -> Recogniser | None:
        if language == "en":
            return _shared_moonshine(None)
        return None if larger_model([language]) == LARGE_MODEL else _shared_whisper(None)

    adds_careful = is_careful and model != LARGE_MODEL
    return Recognisers(
        first, second=second, careful=(lambda _: _shared_whisper(LARGE_MODEL)) if adds_careful else None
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


def _transcript(recogniser: Recogniser, audio: Audio, language: str, effort: Effort) -> RecognisedSpeech:
    """Transcribe in that language, and detect none."""
    if isinstance(recogniser, WhisperRecogniser):
        return recogniser.transcript(audio, language, effort=effort, detect_language=False)
    text = recogniser.transcribe(audio, language=language, effort=effort)
    return RecognisedSpeech(text, _id_of(recogniser), base_language(language))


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
        self._open_for(self._language).load()

    def transcribe(
        self, audio: Audio, *, language: str = "en", vocabulary: str | None = None, effort: Effort = "usual"
    ) -> str:
        model = self._open_for(language)
        return model.transcribe(audio, language=language, vocabulary=vocabulary, effort=effort)

    def _open_for(self, language: str) -> WhisperRecogniser:
        return self._open(LARGE_MODEL if larger_model([language]) else _careful_model(language))


CAREFUL_ENGINE = RecogniserEngine(open=CarefulRecogniser, is_local=True, is_paid=False)
