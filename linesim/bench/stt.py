"""Recognisers over the same clips, with the same damage.

What became of a clip's key terms and numbers in a transcript.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from linesim.audio.files import read_audio, vocabulary_terms
from linesim.audio.samples import Audio
from linesim.bench.clips import Clip
from linesim.bench.harness import Provider, Rig, numbered
from linesim.bench.scores import (
    Scores,
    Spellings,
    SttBench,
    SttCell,
    TermHeard,
    Transcript,
    Verdict,
    column_name,
    differences,
    median_ms,
    rate,
    worst,
)
from linesim.errors import LinesimError
from linesim.judges.alignment import align
from linesim.speech.engines import Recogniser, Voice
from linesim.speech.words import Word, find_term, same_words, word_errors, words
from linesim.userfiles.tables import read_rows

_SPARE_WORDS = 3
_NEARBY = 8

_LONGEST_VOCABULARY = 2000
_SHORTEST_SENTENCE = 4


def terms_heard(clip: Clip, heard: str) -> list[TermHeard]:
    """Each time that a term is said counts, and needs a hearing of its own."""
    said, got = words(clip.text, clip.language), words(heard, clip.language)
    places, found, taken = align(said, got), [], set[range]()
    written = partial(_as_written, heard, got, clip.language)
    for term in clip.terms:
        spellings = [words(spelling, clip.language) for spelling in term]
        spans, hearings = _everywhere(spellings, said), _everywhere(spellings, got)
        for span in (span for span in spans if span not in taken):
            there = _opposite(span, places, len(got))
            near = [each for each in hearings if len(spans) == 1 or set(each) & set(there)]
            hearing = next((each for each in near if _is_whole(spellings, said, span, got, each)), None)
            if hearing:
                hearings.remove(hearing)
            shown = hearing or there[: len(span) + _SPARE_WORDS]
            found.append(TermHeard(term=term[0], heard_as=written(shown), right=bool(hearing)))
        taken.update(spans)
    for index, word in enumerate(said):
        if clip.numbers and word.is_number and (span := range(index, index + 1)) not in taken:
            at, there = places[index], _opposite(span, places, len(got))
            shown = there[: 1 + _SPARE_WORDS] if at is None else _number_at(at, word, got)
            found.append(TermHeard(term=word.text, heard_as=written(shown), right=at is not None))
    return found


def _everywhere(spellings: list[list[Word]], among: list[Word]) -> list[range]:
    spans, at = [], 0
    while found := [span for spelling in spellings if (span := find_term(spelling, among[at:]))]:
        first = min(found, key=lambda span: (span.start, -len(span)))
        spans.append(range(at + first.start, at + first.stop))
        at += first.stop
    return spans


def _is_whole(spellings: list[list[Word]], said: list[Word], span: range, got: list[Word], at: range) -> bool:
    """`find` also takes the end of a longer number, which is right only if that is what was said."""
    meant = [*spellings, said[span.start : span.stop]]
    return any(spelling and same_words(spelling, got[at.start : at.stop]) for spelling in meant)


def _opposite(span: range, places: Sequence[int | None], length: int) -> range:
    """What was heard between the nearest words on either side that were heard right."""
    before = max((place for place in places[: span.start] if place is not None), default=-1)
    return range(
        before + 1, min((place for place in places[span.stop :] if place is not None), default=length)
    )


def _number_at(start: int, number: Word, got: list[Word]) -> range:
    """It may have been heard in groups."""
    stops = range(start + 1, min(start + len(number.text), len(got)) + 1)
    return range(start, next((stop for stop in stops if same_words([number], got[start:stop])), start + 1))


def _as_written(heard: str, got: list[Word], language: str, span: range) -> str:
    """The recogniser's own spelling of these words, where it can be found: `words` makes "fifteen" into "15"."""
    wanted, pieces = [got[index].text for index in span], heard.split()
    if not wanted:
        return ""
    guess = span.start * len(pieces) // len(got)
    starts = sorted(
        range(max(guess - _NEARBY, 0), min(guess + _NEARBY, len(pieces))), key=lambda at: abs(at - guess)
    )
    for size in range(1, len(wanted) + _NEARBY + 2):
        for text in (" ".join(pieces[start : start + size]) for start in starts):
            if [word.text for word in words(text, language)] == wanted:
                return text.lower().strip('.,;:!?"“”')
    return " ".join(wanted)


def vocabulary_of(given: Sequence[str], clips: Sequence[Clip]) -> list[str]:
    """Each is a file of terms, or terms between commas."""
    lines = []
    for each in given:
        is_file = len(each) < 255 and (Path(each).is_file() or each.lower().endswith(".txt"))
        lines += [row.get("term") for row in read_rows(Path(each), {"term": ()})] if is_file else [each]
    terms = list(dict.fromkeys(term for line in lines for term in vocabulary_terms(line)))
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
