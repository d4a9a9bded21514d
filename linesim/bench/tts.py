"""The benchmark of voices, which read values over a line to a recogniser, called the listener.

The listener makes errors too. So that those are not taken for a voice's, it also hears a control: linesim's own
voice, dictating the same value over the same noise and losses.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace

from linesim.audio.levels import active_level_dbov
from linesim.audio.samples import Audio
from linesim.bench.harness import Harness, TimedEngine, cost_note, numbered_slug, open_timed
from linesim.bench.items import KINDS, ReadbackItem
from linesim.bench.scores import (
    CONTROL,
    BenchVerdict,
    PairedCounts,
    TtsAttempt,
    TtsResult,
    TtsScore,
    median_ms,
    paired_differences,
    rate_with_interval,
    worst_verdict,
)
from linesim.bench.values import ItemKind
from linesim.errors import LinesimError
from linesim.formatting import pluralise
from linesim.line.conditions import Line
from linesim.speech.bench_engines import bench_recogniser, bench_voice
from linesim.speech.engines import DEFAULT_TTS, VerbatimVoice, Voice, VoicePicker, default_voices


class TtsBenchmark:
    """Has each voice, and the control, read each item on a clean line and then on each of the others."""

    def __init__(
        self, harness: Harness, items: list[ReadbackItem], names: Sequence[str], control_voice: str | None
    ) -> None:
        project, language = harness.project, harness.language
        defaults = default_voices(language)[:2]
        if not defaults and not (names and control_voice):
            raise LinesimError(
                f'There are no default voices for "{language}". Give --voice and --control-voice.'
            )
        others = [line for line in harness.lines if line.changed(name=None) != Line()]
        clean = Line(name="really clean" if any(line.label == "clean" for line in others) else "clean")
        self.harness, self._items = replace(harness, lines=[clean, *others]), items
        self._stt = project.config.run.stt
        self._listener_engine = bench_recogniser(self._stt, project.secrets, project.folder, harness.language)
        self._engines = {
            name: bench_voice(name, language, project.secrets, project.folder) for name in names or defaults
        }
        self._control_picker = VoicePicker(DEFAULT_TTS, control_voice, [], project.secrets)
        self.attempt_count = len(items) * len(self.harness.passes) * (len(self._engines) + 1)
        paid_readings = len(items) * sum(engine.is_paid for engine in self._engines.values())
        self.paid_requests = paid_readings + (self.attempt_count if self._listener_engine.is_paid else 0)

    def describe(self) -> Iterator[str]:
        counts = Counter(item.kind for item in self._items)
        yield f"Items: {', '.join(f'{counts[kind]} of kind {kind}' for kind in KINDS if counts[kind])}."
        sentences = pluralise(len(self._items), "sentence")
        characters = sum(len(item.text) for item in self._items)
        for name, engine in self._engines.items():
            yield f"{name} will read {sentences}, of {characters:,} characters in all.{cost_note(engine.is_paid)}"
        readings, cost = pluralise(self.attempt_count, "reading"), cost_note(self._listener_engine.is_paid)
        yield f"{self._stt} will listen to {readings}, the control's among them.{cost}"

    def open(self, stack: ExitStack) -> None:
        self._voices = [open_timed(stack, name, engine) for name, engine in self._engines.items()]
        self._control = self._control_picker.caller(self.harness.language)
        self._voices.append(TimedEngine[VerbatimVoice](CONTROL, _ControlVoice(self._control)))
        self._listener = open_timed(stack, self._stt, self._listener_engine)

    def attempts(self) -> Iterator[TtsAttempt]:
        for number, item in enumerate(self._items, 1):
            for voice in self._voices:
                yield from self._readings(number, item, voice)

    def result(self, readings: list[TtsAttempt], interrupted: bool) -> TtsResult:
        _assign_causes(readings, self.harness.lines[0].label)
        kinds = [kind for kind in KINDS if any(item.kind == kind for item in self._items)]
        groups = defaultdict(list)
        scores: dict[str, PairedCounts] = {voice.name: {} for voice in self._voices if voice.name != CONTROL}
        for each in readings:
            groups[each.voice, each.line].append(each)
            if each.right is not None and each.voice != CONTROL:
                scores[each.voice][each.item, each.line, each.iteration] = (1 if each.right else 0), 1
        cells = [
            self._score(
                voice.name, line.label, kind, self.harness.iterations(line), groups[voice.name, line.label]
            )
            for line in self.harness.lines
            for voice in self._voices
            for kind in (*kinds, None)
        ]
        return TtsResult(
            **self.harness.result_fields(),
            verdict=worst_verdict(cell.verdict for cell in cells),
            interrupted=interrupted,
            listener=self._listener.name,
            control_voice=self._control.name,
            results=cells,
            differences=paired_differences(scores),
            readings=readings,
        )

    def _readings(
        self, number: int, item: ReadbackItem, voice: TimedEngine[VerbatimVoice]
    ) -> Iterator[TtsAttempt]:
        text = item.dictated if voice.name == CONTROL else item.text
        audio, took_ms, failure = None, None, None
        try:
            audio, took_ms = voice.ask(number, lambda engine: engine.read(text))
        except LinesimError as error:
            failure = str(error)
        stem = (
            f"{numbered_slug(number, item.kind)}_{numbered_slug(self._voices.index(voice) + 1, voice.name)}"
        )
        silent = audio is not None and active_level_dbov(audio) is None
        for line, iteration in self.harness.passes:
            reading = TtsAttempt(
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
                    degraded, reading.delivered = self.harness.degrade(audio, item.text, line, iteration)
                except LinesimError as error:  # All of its sound lies outside the line's band.
                    reading.error = str(error)
                else:
                    reading.audio = self.harness.save_audio(degraded, stem, line, iteration)
                    self._listen(reading, item, degraded)
            yield reading

    def _listen(self, reading: TtsAttempt, item: ReadbackItem, audio: Audio) -> None:
        try:
            heard, _ = self._listener.ask(
                reading.item, lambda engine: engine.transcribe(audio, language=item.language)
            )
        except LinesimError as error:
            reading.error = f"the listener failed: {error}"
        else:
            reading.heard, reading.right = heard, item.is_in(heard)

    def _score(
        self, voice: str, line: str, kind: ItemKind | None, iterations: int, readings: list[TtsAttempt]
    ) -> TtsScore:
        asked = iterations * sum(kind in (None, item.kind) for item in self._items)
        made = [each for each in readings if kind in (None, each.kind)]
        judged = [each for each in made if each.right is not None]
        return TtsScore(
            voice=voice,
            line=line,
            kind=kind,
            verdict=_verdict(judged, asked, None if kind or voice == CONTROL else self.harness.pass_rate),
            asked=asked,
            judged=len(judged),
            right=rate_with_interval((each.item, 1 if each.right else 0, 1) for each in judged),
            causes=Counter(each.cause for each in judged if each.cause),
            median_ms=None if voice == CONTROL else median_ms(made),
        )


class _ControlVoice:
    def __init__(self, voice: Voice) -> None:
        self.read = voice.say


def _verdict(judged: list[TtsAttempt], asked: int, pass_rate: float | None) -> BenchVerdict:
    """Return the verdict. Only failures that the control does not share can break a voice."""
    if pass_rate is not None:
        surely_wrong = sum(
            each.cause == "voice" or (each.cause == "line" and bool(each.control_right)) for each in judged
        )
        if (asked - surely_wrong) / asked < pass_rate:
            return "broken"
        if sum(bool(each.right) for each in judged) / asked < pass_rate:
            return "not_judged"
    return "not_judged" if len(judged) < asked else "measured" if pass_rate is None else "held"


def _assign_causes(readings: list[TtsAttempt], clean: str) -> None:
    """Attribute each wrong reading to the line, the voice or the listener."""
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
