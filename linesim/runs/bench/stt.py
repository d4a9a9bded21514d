"""Recognisers over the same clips, with the same damage."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from linesim.audio.files import read_audio
from linesim.audio.samples import Audio
from linesim.errors import LinesimError
from linesim.runs.bench.clips import Clip
from linesim.runs.bench.rates import Scores, differences, median_ms, rate, worst
from linesim.runs.bench.results import Spellings, SttBench, SttCell, Transcript, Verdict, column_name
from linesim.runs.bench.rig import Provider, Rig, numbered
from linesim.runs.bench.tables import rows_of
from linesim.runs.bench.terms import terms_heard
from linesim.speech.engines import Recogniser, Voice
from linesim.speech.payloads import terms_of
from linesim.speech.words import word_errors, words

_LONGEST_VOCABULARY = 2000
_SHORTEST_SENTENCE = 4


def vocabulary_of(given: Sequence[str], clips: Sequence[Clip]) -> list[str]:
    """Each is a file of terms, or terms between commas."""
    lines = []
    for each in given:
        is_file = len(each) < 255 and (Path(each).is_file() or each.lower().endswith(".txt"))
        lines += [row.get("term") for row in rows_of(Path(each), {"term": ()})] if is_file else [each]
    terms = list(dict.fromkeys(term for line in lines for term in terms_of(line)))
    if given and not 0 < len(", ".join(terms)) <= _LONGEST_VOCABULARY:
        raise LinesimError(f"--vocabulary takes 1 to {_LONGEST_VOCABULARY:,} characters of terms.")
    hints = {language: _plain(", ".join(terms), language) for language in {clip.language for clip in clips}}
    for clip in clips if terms else ():
        said = _plain(clip.text, clip.language)
        if len(said.split()) >= _SHORTEST_SENTENCE and said in hints[clip.language]:
            raise LinesimError(f'--vocabulary gives away all of "{clip.text}". List terms, not what is said.')
    return terms


def _plain(text: str, language: str) -> str:
    return f" {' '.join(word.text for word in words(text, language))} "


@dataclass(frozen=True)
class SttTrial:
    rig: Rig
    clips: list[Clip]
    recognisers: list[Provider[Recogniser]]
    voice: Callable[[str], Voice]
    """For a language."""
    vocabulary: list[str]
    max_wer: float | None = None
    pass_rate: float | None = None

    @property
    def columns(self) -> list[tuple[Provider[Recogniser], bool]]:
        return [
            (each, hinted)
            for each in self.recognisers
            for hinted in (False, True)[: 1 + bool(self.vocabulary and _takes_vocabulary(each))]
        ]

    def attempts(self) -> Iterator[Transcript]:
        for clip in self.clips:  # a line that cannot be said stops the bench before any recogniser is paid
            if clip.recording is None:
                self._source(clip)
        for number, clip in enumerate(self.clips, 1):
            source = self._source(clip)
            for line, iteration in self.rig.passes:
                audio, delivered = self.rig.carry(source, clip.name, line, iteration)
                kept = self.rig.keep(audio, numbered(number, clip.name), line, iteration)
                for recogniser, hinted in self.columns:
                    blank = Transcript(
                        recogniser=recogniser.name,
                        hinted=hinted,
                        clip=number,
                        recording=clip.recording.as_posix() if clip.recording else None,
                        text=clip.text,
                        line=line.label,
                        iteration=iteration,
                        audio=kept,
                        delivered=delivered,
                    )
                    yield self._heard(blank, clip, audio, recogniser)

    def result(self, transcripts: list[Transcript], interrupted: bool) -> SttBench:
        groups = defaultdict(list)
        scores: dict[str, Scores] = {column_name(each.name, hinted): {} for each, hinted in self.columns}
        for each in transcripts:
            if each.word_errors is not None and each.words:
                column = scores[column_name(each.recogniser, each.hinted)]
                column[each.clip, each.line, each.iteration] = each.word_errors, each.words
            groups[each.line, each.recogniser, each.hinted].append(each)
        cells = [
            self._cell(*key, len(self.clips) * self.rig.rounds(line), groups[key])
            for line in self.rig.lines
            for key in [(line.label, recogniser.name, hinted) for recogniser, hinted in self.columns]
        ]
        return SttBench(
            **self.rig.heading(),
            verdict=worst(cell.verdict for cell in cells),
            interrupted=interrupted,
            pass_rate=self.pass_rate,
            max_wer=self.max_wer,
            vocabulary=self.vocabulary,
            takes_no_vocabulary=[each.name for each in self.recognisers if not _takes_vocabulary(each)],
            results=cells,
            differences=differences(scores),
            spellings=_spellings(transcripts),
            transcripts=transcripts,
        )

    def _source(self, clip: Clip) -> Audio:
        return read_audio(clip.recording) if clip.recording else self.voice(clip.language).say(clip.text)

    def _heard(
        self, it: Transcript, clip: Clip, audio: Audio, recogniser: Provider[Recogniser]
    ) -> Transcript:
        hint = ", ".join(self.vocabulary) if it.hinted else None
        try:
            heard, it.took_ms = recogniser.ask(
                it.clip, lambda engine: engine.transcribe(audio, language=clip.language, vocabulary=hint)
            )
        except LinesimError as error:
            it.error = str(error)
            return it
        it.word_errors, it.words = word_errors(clip.text, heard, clip.language)
        it.heard, it.terms = heard, terms_heard(clip, heard)
        return it

    def _cell(self, line: str, recogniser: str, hinted: bool, asked: int, made: list[Transcript]) -> SttCell:
        judged = [each for each in made if each.heard is not None]
        errors = rate((each.clip, each.word_errors or 0, each.words or 0) for each in judged)
        terms = rate((each.clip, sum(term.right for term in each.terms), len(each.terms)) for each in judged)
        verdicts: list[Verdict] = ["measured"]
        if self.max_wer is not None and errors:
            verdicts.append("held" if errors.share <= self.max_wer else "broken")
        if self.pass_rate is not None:
            verdicts.append(
                "not_judged" if not terms else "held" if terms.share >= self.pass_rate else "broken"
            )
        return SttCell(
            line=line,
            recogniser=recogniser,
            hinted=hinted,
            verdict=worst(verdicts) if len(judged) == asked else "not_judged",
            asked=asked,
            judged=len(judged),
            word_error_rate=errors,
            key_terms=terms,
            median_ms=median_ms(judged),
        )


def _takes_vocabulary(recogniser: Provider[Recogniser]) -> bool:
    return getattr(recogniser.engine, "takes_vocabulary", True)


def _spellings(transcripts: list[Transcript]) -> list[Spellings]:
    seen: dict[tuple[str, str, bool], tuple[Counter[str], Counter[str]]] = {}
    for each in transcripts:
        for term in each.terms:
            counts = seen.setdefault((term.term, each.recogniser, each.hinted), (Counter(), Counter()))
            counts[term.right][term.heard_as] += 1
    return [
        Spellings(
            term=term,
            recogniser=name,
            hinted=hinted,
            right=dict(right.most_common()),
            wrong=dict(wrong.most_common()),
        )
        for (term, name, hinted), (wrong, right) in seen.items()
    ]
