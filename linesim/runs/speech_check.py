"""Checks, before any call is dialled, that our own recognisers understand what the caller will say.

Speech that they do not understand is tried more slowly, and then in another voice. The result depends only on the
text, the voices and the recognisers, and never on the line or the seed, so that a replay says the same.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache

from linesim.audio.samples import Audio, to_int16
from linesim.caller.conversation import SpeechAdjustment
from linesim.caller.synthesis import StepSynthesiser, is_hum
from linesim.errors import LinesimError
from linesim.judges.checks import quoted
from linesim.judges.losses import Loss, lost_in
from linesim.language.likeness import counterpart, likeness
from linesim.language.matching import find
from linesim.language.tables import MONTHS, base_language
from linesim.language.values import Value, values
from linesim.runs.plan import Notice
from linesim.scenarios.golden import Golden, Step
from linesim.speech.cache import EncryptedTranscriptCache
from linesim.speech.engines import Recogniser, Voice, model_revision
from linesim.speech.moonshine import MoonshineRecogniser
from linesim.speech.recognisers import Recognisers
from linesim.speech.whisper import WhisperRecogniser

SLOWER_PACE = 0.85

_PHONE_RATE = 8000
_NAME_LIKENESS, _WORD_LIKENESS = 55, 85
_CALENDAR_WORDS = {
    *map(str.lower, MONTHS),
    "monday",
    "tuesday",
    "wednesday",
    "thursday",
    "friday",
    "saturday",
    "sunday",
}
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

    def delivery(self, usual: StepSynthesiser) -> SpeechAdjustment:
        chosen = self.synthesiser
        return SpeechAdjustment(
            voice=None if chosen.voice is usual.voice else chosen.voice.name,
            pace=None if chosen.pace == usual.pace else chosen.pace,
            clean_reference=self.heard if self.losses else None,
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
        self, step: Step, golden: Golden, usual: StepSynthesiser, locate: Callable[[str], object] = str
    ) -> CheckedSpeech | None:
        """Return None if the step is not checked. `locate` puts the step's file and line before a message."""
        if not (text := step.say or step.interrupt) or is_hum(text):
            return None
        numbers = golden.numbers if step.numbers is None else step.numbers
        has_aside = any(each.aside for each in golden.input)
        expected = [each for each in _expected_texts(golden) if find(str(step.text), each, usual.language)]
        key = repr((text, step.key, expected, numbers, has_aside, usual.voice.name, usual.language))
        if key not in self._checked:
            bare = Step.model_construct(say=text, key=step.key, numbers=numbers)
            self._checked[key] = self._choose(bare, expected, usual, has_aside, locate)
        return self._checked[key]

    def _choose(
        self,
        step: Step,
        expected: list[str],
        usual: StepSynthesiser,
        has_aside: bool,
        locate: Callable[[str], object],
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
            for synthesiser in self._alternatives(usual, has_aside):
                if (checked := self._listen(step, expected, synthesiser)).is_exact:
                    return checked
                tried.append(checked)
        except LinesimError as error:
            obstacle = f" No other voice could be tried. {error}"
        if understood := [each for each in tried if not each.faults]:
            return understood[0]
        self._note(f"{locate(_describe(str(step.text), first))}{obstacle}")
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
            faults = [loss for loss in losses if not _is_spelled_otherwise(loss, said, heard, language)]
            missed = [each for each in expected if not find(heard, each, language)]
            results.append(CheckedSpeech(synthesiser, heard, losses, faults, missed))
            if not losses and not missed:
                break
        return min(reversed(results), key=lambda each: (len(each.faults), len(each.losses), len(each.missed)))

    def _recognisers(self, language: str) -> Iterator[Recogniser]:
        """Moonshine comes before Whisper, since it takes a third of the time and most speech needs only one."""
        recognisers = self._open_recognisers()
        if isinstance(recognisers.first, WhisperRecogniser):
            every = [recognisers.first, *recognisers.others(language)]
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


def _expected_texts(golden: Golden) -> list[str]:
    """Return each text that the golden expects in a tool's arguments or in the outcome."""
    expects = [golden.expect, *(step.expect for step in golden.input)]
    arguments = [tool.args for expect in expects for tool in (*expect.tools, *expect.tools_in_order)]
    return list(dict.fromkeys(_texts_in([golden.expect.outcome, arguments])))


def _texts_in(structure: object) -> Iterator[str]:
    if isinstance(structure, str):
        yield structure
    elif isinstance(structure, dict | list):
        for each in structure.values() if isinstance(structure, dict) else structure:
            yield from _texts_in(each)


def _is_spelled_otherwise(loss: Loss, said: str, heard: str, language: str) -> bool:
    """Return whether a key term or an email address was heard as words of the same sound."""
    if loss.kind != "key" and not (loss.kind == "value" and "@" in loss.text):
        return False
    if (span := find(said, loss.text, language)) is None:
        return False
    other = counterpart(said, span, heard, language)
    written, instead = said[span.start : span.end], heard[other.start : other.end]
    if found := values(written, language):
        pairs = [(one, other) for one in found for other in values(instead, language)]
        return len(pairs) == 1 and _is_same_address(*pairs[0], language)
    is_name = loss.text[0].isupper() or (span.start > 0 and written[0].isupper())
    is_name = is_name and written.lower() not in _CALENDAR_WORDS
    return likeness(written, instead, language) >= (_NAME_LIKENESS if is_name else _WORD_LIKENESS)


def _is_same_address(said: Value, heard: Value, language: str) -> bool:
    """Return whether two email addresses differ only in the spelling of their names."""
    if said.kind != "email" or heard.kind != "email":
        return False
    ours, theirs = (re.split(r"([^a-z]+)", each.text) for each in (said, heard))
    if ours[1::2] != theirs[1::2]:
        return False
    names = zip(ours[::2], theirs[::2], strict=True)
    return all(one == other or likeness(one, other, language) >= _NAME_LIKENESS for one, other in names)


def _describe(said: str, checked: CheckedSpeech) -> str:
    fault, heard = checked.faults[0], quoted(checked.heard) if checked.heard else "nothing"
    lost = "most of its words" if fault.kind == "line" else quoted(fault.text)
    return (
        f"the caller may not be understood. It says {quoted(said)}, and linesim's own recogniser heard {heard}, "
        f"which loses {lost}. {_ADVICE[fault.kind]}, or `play` a recording."
    )
