"""Checks, before any call is dialled, that our own recognisers understand what the caller will say.

Speech that they do not understand is tried more slowly, and then in another voice, unless the run names a pace or
several voices. The result depends only on the text, the voices and the recognisers, and never on the line or the seed,
so that a replay says the same.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache

from linesim.audio.samples import Audio, to_int16
from linesim.caller.conversation import SpeechAdjustment
from linesim.caller.synthesis import StepSynthesiser, is_hum
from linesim.errors import LinesimError
from linesim.judges.checks import quoted
from linesim.judges.losses import Loss, lost_in
from linesim.judges.unclear_speech import expected_texts, is_spelled_otherwise
from linesim.language.matching import find
from linesim.language.tables import base_language
from linesim.runs.plan import Notice
from linesim.scenarios.golden import Golden
from linesim.scenarios.step import Step
from linesim.speech.cache import EncryptedTranscriptCache
from linesim.speech.engines import Recogniser, Voice, model_revision
from linesim.speech.moonshine import MoonshineRecogniser
from linesim.speech.recognisers import Recognisers
from linesim.speech.whisper import WhisperRecogniser

SLOWER_PACE = 0.85

_PHONE_RATE = 8000
_ADVICE = {
    "key": "Add what was heard to the term's spellings under `key`, or spell the term with [spell ...]",
    "value": "Write it with [digits ...] or [spell ...], or split it with [pause]",
    "negation": "Reword it",
    "line": "Reword it",
}


@dataclass(frozen=True)
class CheckedSpeech:
    """How one text is to be said, and what our own recognisers made of it."""

    synthesiser: StepSynthesiser
    heard: str
    losses: list[Loss]
    faults: list[Loss]
    """These are the losses, without the names that were only spelled otherwise."""
    missed: list[str]
    """These are the texts that the golden expects in a tool's arguments or the outcome, and that were not heard."""

    @property
    def is_exact(self) -> bool:
        return not self.faults and not self.missed

    def delivery(self, usual: StepSynthesiser, *, is_fixed: bool = False) -> SpeechAdjustment:
        chosen = self.synthesiser
        return SpeechAdjustment(
            voice=None if chosen.voice is usual.voice else chosen.voice.name,
            pace=None if chosen.pace == usual.pace else chosen.pace,
            clean_reference=self.heard if self.losses or (is_fixed and self.missed) else None,
        )


class SpeechChecker:
    """Checks the caller's speech for one run. It opens a recogniser or another voice only when it needs one."""

    def __init__(
        self, open_recognisers: Callable[[], Recognisers], other_voice: Callable[[str], Voice | None]
    ) -> None:
        self.notices: list[Notice] = []
        """There is one for each text that was not understood, or that could not be checked."""
        self._open_recognisers, self._other_voice = cache(open_recognisers), other_voice
        self._transcripts = EncryptedTranscriptCache()
        self._checked: dict[str, CheckedSpeech | None] = {}
        self._unchecked_languages: set[str] = set()

    def check(
        self,
        step: Step,
        golden: Golden,
        usual: StepSynthesiser,
        locate: Callable[[str], object] = str,
        *,
        is_fixed: bool = False,
    ) -> CheckedSpeech | None:
        """Return None if the step is not checked. `locate` puts the step's file and line before a message.

        With `is_fixed`, no other voice or pace is tried.
        """
        if not (text := step.say or step.interrupt) or is_hum(text):
            return None
        numbers = golden.numbers if step.numbers is None else step.numbers
        has_aside = any(each.aside for each in golden.all_steps)
        expected = [each for each in expected_texts(golden) if find(str(step.text), each, usual.language)]
        key = repr(
            (
                text,
                step.key,
                expected,
                numbers,
                has_aside,
                usual.voice.name,
                usual.language,
                usual.pace,
                is_fixed,
            )
        )
        if key not in self._checked:
            bare = Step.model_construct(say=text, key=step.key, numbers=numbers)
            self._checked[key] = self._choose(bare, expected, usual, has_aside, locate, is_fixed)
        return self._checked[key]

    def _choose(
        self,
        step: Step,
        expected: list[str],
        usual: StepSynthesiser,
        has_aside: bool,
        locate: Callable[[str], object],
        is_fixed: bool,
    ) -> CheckedSpeech | None:
        if usual.language in self._unchecked_languages:
            return None
        try:
            first = self._listen(step, expected, usual)
        except LinesimError as error:
            self._unchecked_languages.add(usual.language)
            self._note(f"the caller's speech is not checked before dialling. {error}")
            return None
        if first.is_exact:
            return first
        tried, obstacle = [first], ""
        try:
            for synthesiser in () if is_fixed else self._alternatives(usual, has_aside):
                if (checked := self._listen(step, expected, synthesiser)).is_exact:
                    return checked
                tried.append(checked)
        except LinesimError as error:
            obstacle = f" No other voice could be tried. {error}"
        if understood := [each for each in tried if not each.faults]:
            return understood[0]
        self._note(f"{locate(_describe(str(step.text), first, is_fixed))}{obstacle}")
        return first

    def _alternatives(self, usual: StepSynthesiser, has_aside: bool) -> Iterator[StepSynthesiser]:
        yield replace(usual, pace=SLOWER_PACE)
        voice = self._other_voice(usual.language)
        if voice is not None and not (has_aside and voice.name == usual.second_voice().name):
            yield replace(usual, voice=voice)
            yield replace(usual, voice=voice, pace=SLOWER_PACE)

    def _listen(self, step: Step, expected: list[str], synthesiser: StepSynthesiser) -> CheckedSpeech:
        """Return the best transcript. Speech that one recogniser understands is not at fault for another's error."""
        speech = replace(synthesiser, rate=_PHONE_RATE, handset="normal").step(step)
        audio, said, language = Audio(speech.samples, _PHONE_RATE), str(step.text), synthesiser.language
        # No voice could mend a key term that the text does not have.
        absent = {loss.text for loss in lost_in(said, said, step.key, False, language)}
        key, results = [term for term in step.key if term[0] not in absent], []
        for recogniser in self._recognisers(language):
            heard = self._transcribe(recogniser, audio, base_language(language))
            losses = lost_in(said, heard, key, bool(step.numbers), language)
            faults = [loss for loss in losses if not is_spelled_otherwise(loss, said, heard, language)]
            missed = [each for each in expected if not find(heard, each, language)]
            results.append(CheckedSpeech(synthesiser, heard, losses, faults, missed))
            if not losses and not missed:
                break
        return min(reversed(results), key=lambda each: (len(each.faults), len(each.losses), len(each.missed)))

    def _recognisers(self, language: str) -> Iterator[Recogniser]:
        """Moonshine comes before Whisper, since it takes a third of the time and most speech needs only one."""
        recognisers = self._open_recognisers()
        if isinstance(recognisers.first, WhisperRecogniser):
            every = recognisers.every(language)
            yield from sorted(every, key=lambda each: not isinstance(each, MoonshineRecogniser))
        else:
            yield recognisers.first
            yield from recognisers.others(language)

    def _transcribe(self, recogniser: Recogniser, audio: Audio, language: str) -> str:
        asked = repr((recogniser.name, model_revision(recogniser), language)).encode()
        request = asked + to_int16(audio.samples).tobytes()
        if (heard := self._transcripts.get(request)) is None:
            heard = recogniser.transcribe(audio, language=language)
            self._transcripts.put(request, heard)
        return heard

    def _note(self, text: str) -> None:
        self.notices.append(Notice("Note", text))


def _describe(said: str, checked: CheckedSpeech, is_fixed: bool) -> str:
    fault, heard = checked.faults[0], quoted(checked.heard) if checked.heard else "nothing"
    lost = "most of its words" if fault.kind == "line" else quoted(fault.text)
    if is_fixed:
        voice, pace = checked.synthesiser.voice.name, checked.synthesiser.pace
        return (
            f"in the voice {voice} at pace {pace:g}, linesim's own recogniser heard {quoted(said)} as {heard}. "
            "If the agent fails from there on, the call is not judged."
        )
    return (
        f"the caller may not be understood. It says {quoted(said)}, and linesim's own recogniser heard {heard}, "
        f"which loses {lost}. {_ADVICE[fault.kind]}, or `play` a recording."
    )
