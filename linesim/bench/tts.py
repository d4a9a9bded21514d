"""Voices reading values back over a line, to a listener that errs too.

So that its errors are not taken for a voice's, it also hears a control: linesim's own voice, dictating the
same value over the same damage.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from linesim.audio.levels import active_level_dbov
from linesim.audio.samples import Audio
from linesim.bench.harness import Provider, Rig, numbered
from linesim.bench.items import KINDS, Item
from linesim.bench.scores import (
    CONTROL,
    Reading,
    Scores,
    TtsBench,
    TtsCell,
    Verdict,
    differences,
    median_ms,
    rate,
    worst,
)
from linesim.bench.values import Kind
from linesim.errors import LinesimError
from linesim.speech.engines import Recogniser, VerbatimVoice, Voice


class Control:
    def __init__(self, voice: Voice) -> None:
        self.name, self.read = voice.name, voice.say


@dataclass(frozen=True)
class TtsTrial:
    rig: Rig
    """Its first line is the clean one."""
    items: list[Item]
    voices: list[Provider[VerbatimVoice]]
    """The control is among them."""
    listener: Provider[Recogniser]
    control_voice: str
    pass_rate: float | None = None

    def attempts(self) -> Iterator[Reading]:
        for number, item in enumerate(self.items, 1):
            for voice in self.voices:
                yield from self._readings(number, item, voice)

    def result(self, readings: list[Reading], interrupted: bool) -> TtsBench:
        _explain(readings, self.rig.lines[0].label)
        kinds = [kind for kind in KINDS if any(item.kind == kind for item in self.items)]
        groups = defaultdict(list)
        scores: dict[str, Scores] = {voice.name: {} for voice in self.voices if voice.name != CONTROL}
        for each in readings:
            groups[each.voice, each.line].append(each)
            if each.right is not None and each.voice != CONTROL:
                scores[each.voice][each.item, each.line, each.iteration] = each.right, 1
        cells = [
            self._cell(voice.name, line.label, kind, self.rig.rounds(line), groups[voice.name, line.label])
            for line in self.rig.lines
            for voice in self.voices
            for kind in (*kinds, None)
        ]
        return TtsBench(
            **self.rig.heading(),
            verdict=worst(cell.verdict for cell in cells),
            interrupted=interrupted,
            pass_rate=self.pass_rate,
            listener=self.listener.name,
            control_voice=self.control_voice,
            results=cells,
            differences=differences(scores),
            readings=readings,
        )

    def _readings(self, number: int, item: Item, voice: Provider[VerbatimVoice]) -> Iterator[Reading]:
        text = item.dictated if voice.name == CONTROL else item.text
        audio, took_ms, failure = None, None, None
        try:
            audio, took_ms = voice.ask(number, lambda engine: engine.read(text))
        except LinesimError as error:
            failure = str(error)
        stem = f"{numbered(number, item.kind)}_{numbered(self.voices.index(voice) + 1, voice.name)}"
        silent = audio is not None and active_level_dbov(audio) is None
        for line, iteration in self.rig.passes:
            reading = Reading(
                voice=voice.name,
                item=number,
                kind=item.kind,
                value=item.spellings[0],
                text=text,
                line=line.label,
                iteration=iteration,
                took_ms=took_ms,
                error=failure,
            )
            if silent:
                reading.heard, reading.right, reading.cause = "", False, "voice"
            elif audio is not None:
                try:
                    carried, reading.delivered = self.rig.carry(audio, item.text, line, iteration)
                except LinesimError as error:  # all of its sound lies outside the line's band
                    reading.error = str(error)
                else:
                    reading.audio = self.rig.keep(carried, stem, line, iteration)
                    self._listen(reading, item, carried)
            yield reading

    def _listen(self, reading: Reading, item: Item, audio: Audio) -> None:
        try:
            heard, _ = self.listener.ask(
                reading.item, lambda it: it.transcribe(audio, language=item.language)
            )
        except LinesimError as error:
            reading.error = f"the listener failed: {error}"
        else:
            reading.heard, reading.right = heard, item.is_in(heard)

    def _cell(
        self, voice: str, line: str, kind: Kind | None, rounds: int, readings: list[Reading]
    ) -> TtsCell:
        asked = rounds * sum(kind in (None, item.kind) for item in self.items)
        made = [each for each in readings if kind in (None, each.kind)]
        judged = [each for each in made if each.right is not None]
        return TtsCell(
            voice=voice,
            line=line,
            kind=kind,
            verdict=_verdict(judged, asked, None if kind or voice == CONTROL else self.pass_rate),
            asked=asked,
            judged=len(judged),
            right=rate((each.item, bool(each.right), 1) for each in judged),
            causes=Counter(each.cause for each in judged if each.cause),
            median_ms=None if voice == CONTROL else median_ms(made),
        )


def _verdict(judged: list[Reading], asked: int, pass_rate: float | None) -> Verdict:
    """A voice breaks only on failures that the listener does not share with the control."""
    if pass_rate is not None:
        surely_wrong = sum(
            each.cause == "voice" or (each.cause == "line" and bool(each.control_right)) for each in judged
        )
        if (asked - surely_wrong) / asked < pass_rate:
            return "broken"
        if sum(bool(each.right) for each in judged) / asked < pass_rate:
            return "not_judged"
    return "not_judged" if len(judged) < asked else "measured" if pass_rate is None else "held"


def _explain(readings: list[Reading], clean: str) -> None:
    right = {(each.voice, each.item, each.line, each.iteration): each.right for each in readings}
    understood = {(each.voice, each.item) for each in readings if each.right}
    for each in readings:
        if each.voice == CONTROL:
            continue
        each.control_right = right.get((CONTROL, each.item, each.line, each.iteration))
        if each.right is not False or each.cause:
            continue
        own, control = (right.get((who, each.item, clean, 1)) for who in (each.voice, CONTROL))
        # A reading that was understood on any line had the value in it.
        is_the_voice = own is False and control and (each.voice, each.item) not in understood
        each.cause = "line" if own else "voice" if is_the_voice else "listener"
