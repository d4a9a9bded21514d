"""The benchmark of speech recognisers, which all transcribe the same clips with the same noise and losses."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path

from linesim.audio.files import read_audio
from linesim.audio.samples import Audio
from linesim.bench.clips import BenchClip
from linesim.bench.harness import Harness, TimedEngine, cost_note, numbered_slug, open_timed
from linesim.bench.scores import (
    BenchVerdict,
    PairedCounts,
    SttAttempt,
    SttResult,
    SttScore,
    TermSpellings,
    column_name,
    median_ms,
    paired_differences,
    rate_with_interval,
    worst_verdict,
)
from linesim.bench.terms import terms_heard
from linesim.errors import LinesimError
from linesim.formatting import pluralise
from linesim.language.words import word_errors, words
from linesim.runs.callers import resolve_callers
from linesim.speech.bench_engines import bench_recogniser, charges
from linesim.speech.engines import Recogniser, VoicePicker, vocabulary_terms, voice_engine
from linesim.userfiles.tables import read_rows

_MAX_VOCABULARY_CHARACTERS = 2000
_MIN_SENTENCE_WORDS = 4


class SttBenchmark:
    """Has each recogniser transcribe each clip on each line, and again with the vocabulary if there is one."""

    def __init__(
        self,
        harness: Harness,
        clips: list[BenchClip],
        names: Sequence[str],
        vocabulary: Sequence[str],
        max_wer: float | None,
    ) -> None:
        project, run = harness.project, harness.project.config.run
        self.harness, self._clips, self._max_wer = harness, clips, max_wer
        self._engines = {
            name: bench_recogniser(name, project.secrets, project.folder, harness.language)
            for name in names or [run.stt]
        }
        self._vocabulary = _load_vocabulary(vocabulary, clips)
        if (callers := resolve_callers(project, [])).has_several_voices:
            raise LinesimError("This bench speaks in one voice. Name one with --caller-voice.")
        self._voices = VoicePicker(run.tts, callers.only_voice, [], project.secrets)
        self._requests_per_clip = len(harness.passes) * (2 if self._vocabulary else 1)
        self.attempt_count = len(clips) * self._requests_per_clip * len(self._engines)
        self._voice_is_paid = charges(voice_engine(run.tts), run.tts, project.secrets)
        paid_phrases = sum(clip.recording is None for clip in clips) if self._voice_is_paid else 0
        paid_engines = sum(engine.is_paid for engine in self._engines.values())
        self.paid_requests = paid_phrases + len(clips) * self._requests_per_clip * paid_engines
        self._columns: list[tuple[TimedEngine[Recogniser], bool]] = []
        """Each recogniser, and whether it is given the vocabulary."""

    def describe(self) -> Iterator[str]:
        clips, tts = self._clips, self.harness.project.config.run.tts
        minutes = sum(clip.duration_s() for clip in clips) * self._requests_per_clip / 60
        phrases = [clip.text for clip in clips if clip.recording is None]
        parts = [pluralise(len(clips) - len(phrases), "recording")] if len(phrases) < len(clips) else []
        if phrases:
            characters = sum(map(len, phrases))
            parts.append(f"{pluralise(len(phrases), 'phrase')} for {tts} to say ({characters:,} characters)")
        yield f"Speech: {' and '.join(parts)}.{cost_note(self._voice_is_paid) if phrases else ''}"
        for name, engine in self._engines.items():
            yield (
                f"{name} will get up to {pluralise(len(clips) * self._requests_per_clip, 'request')}, "
                f"with about {max(minutes, 0.1):.1f} minutes of speech.{cost_note(engine.is_paid)}"
            )

    def open(self, stack: ExitStack) -> None:
        for name, engine in self._engines.items():
            recogniser = open_timed(stack, name, engine)
            self._columns.append((recogniser, False))
            if self._vocabulary and _takes_vocabulary(recogniser):
                self._columns.append((recogniser, True))
        self.attempt_count = len(self._clips) * len(self.harness.passes) * len(self._columns)

    def attempts(self) -> Iterator[SttAttempt]:
        # A phrase that cannot be synthesised stops the benchmark here, before any recogniser is paid.
        for clip in self._clips:
            if clip.recording is None:
                self._clean_audio(clip)
        for number, clip in enumerate(self._clips, 1):
            source = self._clean_audio(clip)
            for line, iteration in self.harness.passes:
                audio, delivered = self.harness.degrade(source, clip.name, line, iteration)
                saved = self.harness.save_audio(audio, numbered_slug(number, clip.name), line, iteration)
                for recogniser, hinted in self._columns:
                    blank = SttAttempt(
                        recogniser=recogniser.name,
                        hinted=hinted,
                        clip=number,
                        recording=clip.recording.as_posix() if clip.recording else None,
                        text=clip.text,
                        line=line.label,
                        iteration=iteration,
                        audio=saved,
                        delivered=delivered,
                    )
                    yield self._transcribe(blank, clip, audio, recogniser)

    def result(self, transcripts: list[SttAttempt], interrupted: bool) -> SttResult:
        groups = defaultdict(list)
        scores: dict[str, PairedCounts] = {
            column_name(each.name, hinted): {} for each, hinted in self._columns
        }
        for each in transcripts:
            if each.word_errors is not None and each.words:
                column = scores[column_name(each.recogniser, each.hinted)]
                column[each.clip, each.line, each.iteration] = each.word_errors, each.words
            groups[each.line, each.recogniser, each.hinted].append(each)
        cells = [
            self._score(*key, len(self._clips) * self.harness.iterations(line), groups[key])
            for line in self.harness.lines
            for key in [(line.label, recogniser.name, hinted) for recogniser, hinted in self._columns]
        ]
        return SttResult(
            **self.harness.result_fields(),
            verdict=worst_verdict(cell.verdict for cell in cells),
            interrupted=interrupted,
            max_wer=self._max_wer,
            vocabulary=self._vocabulary,
            takes_no_vocabulary=[each.name for each, _ in self._columns if not _takes_vocabulary(each)],
            results=cells,
            differences=paired_differences(scores),
            spellings=_count_spellings(transcripts),
            transcripts=transcripts,
        )

    def _clean_audio(self, clip: BenchClip) -> Audio:
        if clip.recording:
            return read_audio(clip.recording)
        return self._voices.caller(clip.language).say(clip.text)

    def _transcribe(
        self, attempt: SttAttempt, clip: BenchClip, audio: Audio, recogniser: TimedEngine[Recogniser]
    ) -> SttAttempt:
        hint = ", ".join(self._vocabulary) if attempt.hinted else None
        try:
            heard, attempt.took_ms = recogniser.ask(
                attempt.clip, lambda engine: engine.transcribe(audio, language=clip.language, vocabulary=hint)
            )
        except LinesimError as error:
            attempt.error = str(error)
            return attempt
        attempt.word_errors, attempt.words = word_errors(clip.text, heard, clip.language)
        attempt.heard, attempt.terms = heard, terms_heard(clip, heard)
        return attempt

    def _score(
        self, line: str, recogniser: str, hinted: bool, asked: int, made: list[SttAttempt]
    ) -> SttScore:
        judged = [each for each in made if each.heard is not None]
        errors = rate_with_interval((each.clip, each.word_errors or 0, each.words or 0) for each in judged)
        terms = rate_with_interval(
            (each.clip, sum(term.right for term in each.terms), len(each.terms)) for each in judged
        )
        verdicts: list[BenchVerdict] = ["measured"]
        if self._max_wer is not None and errors:
            verdicts.append("held" if errors.share <= self._max_wer else "broken")
        if (pass_rate := self.harness.pass_rate) is not None:
            verdicts.append("not_judged" if not terms else "held" if terms.share >= pass_rate else "broken")
        return SttScore(
            line=line,
            recogniser=recogniser,
            hinted=hinted,
            verdict=worst_verdict(verdicts) if len(judged) == asked else "not_judged",
            asked=asked,
            judged=len(judged),
            word_error_rate=errors,
            key_terms=terms,
            median_ms=median_ms(judged),
        )


def _takes_vocabulary(recogniser: TimedEngine[Recogniser]) -> bool:
    return getattr(recogniser.engine, "takes_vocabulary", True)


def _count_spellings(transcripts: list[SttAttempt]) -> list[TermSpellings]:
    seen: dict[tuple[str, str, bool], tuple[Counter[str], Counter[str]]] = {}
    for each in transcripts:
        for term in each.terms:
            wrong, right = seen.setdefault((term.term, each.recogniser, each.hinted), (Counter(), Counter()))
            (right if term.right else wrong)[term.heard_as] += 1
    return [
        TermSpellings(
            term=term,
            recogniser=name,
            hinted=hinted,
            right=dict(right.most_common()),
            wrong=dict(wrong.most_common()),
        )
        for (term, name, hinted), (wrong, right) in seen.items()
    ]


def _load_vocabulary(given: Sequence[str], clips: Sequence[BenchClip]) -> list[str]:
    """Return the terms. Each of `given` is a file of terms, or a list of them with commas between."""
    lines = []
    for each in given:
        is_file = len(each) < 255 and (Path(each).is_file() or each.lower().endswith(".txt"))
        lines += [row.get("term") for row in read_rows(Path(each), {"term": ()})] if is_file else [each]
    terms = list(dict.fromkeys(term for line in lines for term in vocabulary_terms(line)))
    if given and not 0 < len(", ".join(terms)) <= _MAX_VOCABULARY_CHARACTERS:
        raise LinesimError(f"--vocabulary takes 1 to {_MAX_VOCABULARY_CHARACTERS:,} characters of terms.")
    hints = {
        language: _normalise(", ".join(terms), language) for language in {clip.language for clip in clips}
    }
    for clip in clips if terms else ():
        said = _normalise(clip.text, clip.language)
        if len(said.split()) >= _MIN_SENTENCE_WORDS and said in hints[clip.language]:
            raise LinesimError(f'--vocabulary gives away all of "{clip.text}". List terms, not what is said.')
    return terms


def _normalise(text: str, language: str) -> str:
    return f" {' '.join(word.text for word in words(text, language))} "
