"""Works out what the recognisers must still be asked before a call's words can be judged."""

import contextlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from linesim.judges.branches import turns_that_may_ask
from linesim.judges.cut_words import turns_that_seem_cut
from linesim.judges.evidence import Evidence
from linesim.judges.transcripts import TermCandidate
from linesim.judges.wording import evidence_needed
from linesim.language.dictation import read_digits
from linesim.language.spoken import spell_out
from linesim.language.tables import base_language
from linesim.record.call import CallRecord
from linesim.record.turn import Phrase, TermScore, Turn
from linesim.userfiles.patterns import PatternTimeout

_MAX_SCORED_TERMS = (
    8  # This bounds the models' work on one turn. The terms most like what was heard come first.
)


class _Substitution(NamedTuple):
    """One transcript as it was heard, and with each wording of a term in place of the closest words."""

    term: str
    transcript: int
    heard: str
    with_term: list[str]


@dataclass
class ScoringRequest:
    """The texts that the models must score on the audio of some consecutive phrases of a turn."""

    turn: Turn
    phrases: list[Phrase]
    language: str
    substitutions: list[_Substitution] = field(default_factory=list)

    @property
    def texts(self) -> list[str]:
        return list(
            dict.fromkeys(text for each in self.substitutions for text in (each.heard, *each.with_term))
        )

    def scores(self, recogniser: str, log_probs: Mapping[str, float]) -> Iterator[TermScore]:
        """Yield one model's scores of the terms, given its log probability of each of `texts`."""
        for term, transcript, heard, with_term in self.substitutions:
            log_ratio = round(max(log_probs[text] for text in with_term) - log_probs[heard], 2)
            yield TermScore(term=term, transcript=transcript, recogniser=recogniser, log_ratio=log_ratio)


def turns_to_hear_again(record: CallRecord) -> list[Turn]:
    """Return the agent's turns on which a check depends. For a term that was heard, that is where it was heard."""
    turns = {}
    deciding = (evidence.turn for evidence in _deciding_evidence(record))
    for turn in (*deciding, *turns_that_seem_cut(record), *turns_that_may_ask(record)):
        if turn.phrases and not all(phrase.transcripts for phrase in turn.phrases):
            turns[turn.start_ms] = turn
    return list(turns.values())


def plan_trials(record: CallRecord) -> list[ScoringRequest]:
    """Return what must be scored to settle the terms that the transcripts leave in doubt."""
    by_turn: dict[int, dict[tuple[str, bool], Evidence]] = {}
    for evidence in _deciding_evidence(record):
        if evidence.turn.phrases and all(phrase.transcripts for phrase in evidence.turn.phrases):
            doubts = by_turn.setdefault(evidence.turn.start_ms, {})
            for spelling in evidence.doubted:
                doubts[spelling, evidence.term.forbidden] = evidence
                if (logged := evidence.logged_instead(spelling)) is not None and not any(logged.heard):
                    doubts[logged.spellings[0], False] = logged
    trials: dict[tuple[int, range], ScoringRequest] = {}
    for start_ms, doubts in by_turn.items():
        ranked = sorted(doubts.items(), key=lambda doubt: doubt[1].likeness(doubt[0][0]), reverse=True)
        for (spelling, _), evidence in ranked[:_MAX_SCORED_TERMS]:
            numbers = _phrases_touched(evidence, spelling)
            phrases = (evidence.turn.phrases or [])[numbers.start : numbers.stop]
            language = phrases[0].language or base_language(evidence.language)
            trial = trials.setdefault((start_ms, numbers), ScoringRequest(evidence.turn, phrases, language))
            known = {(each.term, each.transcript) for each in trial.substitutions}
            trial.substitutions += [
                each
                for each in _substitutions(evidence, spelling, numbers)
                if (each.term, each.transcript) not in known
            ]
    return [trial for trial in trials.values() if trial.substitutions]


def _deciding_evidence(record: CallRecord) -> Iterator[Evidence]:
    """Yield the evidence on which the checks depend. A term that every transcript of a turn has needs no other."""
    for check in evidence_needed(record):
        with contextlib.suppress(PatternTimeout):  # The judge reports it.
            yield from [evidence for evidence in check if all(evidence.heard)][:1] or check


def _phrases_touched(evidence: Evidence, spelling: str) -> range:
    touched = [
        transcript.phrases_at(place.span)
        for transcript, place in zip(evidence.transcripts, evidence.places[spelling], strict=True)
    ]
    first = min(each.start for each in touched)
    return range(first, max(first + 1, *(each.stop for each in touched)))


def _substitutions(evidence: Evidence, spelling: str, numbers: range) -> Iterator[_Substitution]:
    places = evidence.places[spelling]
    for number, (transcript, place) in enumerate(zip(evidence.transcripts, places, strict=True)):
        heard = " ".join(transcript.parts[numbers.start : numbers.stop])
        if evidence.heard[number] or not heard.strip():
            continue
        offset = sum(len(part) + 1 for part in transcript.parts[: numbers.start])
        before, after = heard[: max(place.span.start - offset, 0)], heard[max(place.span.end - offset, 0) :]
        texts = [
            _joined(before, wording, after)
            for wording in _wordings(spelling, place, places, evidence.language)
        ]
        # The words beside the term may change its meaning, as "not" does, or make it part of a longer value.
        with_term = [text for text in dict.fromkeys(texts) if evidence.term.found_in(text, evidence.language)]
        if with_term:
            yield _Substitution(spelling, number, heard, with_term)


def _wordings(
    spelling: str, place: TermCandidate, places: list[TermCandidate], language: str
) -> Iterator[str]:
    """Yield the ways in which a model may write the term. It finds an unusual way unlikely, whatever it hears."""
    yield spelling
    yield from (other.words for other in places if other.is_term)
    yield spelling.replace("@", " at ")
    if not any(map(str.isdigit, place.words)):
        yield spell_out(spelling, language)
        if spelling.isdigit():
            yield read_digits(spelling, base_language(language))


def _joined(before: str, wording: str, after: str) -> str:
    if before.rstrip()[-1:] in ("", ".", "?", "!"):
        wording = wording[:1].upper() + wording[1:]
    space_before = " " if before[-1:].isalnum() and before[-1].isascii() else ""
    space_after = " " if after[:1].isalnum() and after[0].isascii() else ""
    return before + space_before + wording + space_after + after
