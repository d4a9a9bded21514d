"""Gathers what a record shows about one term in one of the agent's turns: transcripts, scores and the log."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from statistics import fmean

from linesim.judges.checks import Scope, quoted_alternatives
from linesim.judges.transcripts import TermCandidate, find_spelling, language_of, places_of, transcripts_of
from linesim.language.hindi_numbers import has_misspelt_value
from linesim.language.likeness import closest_stretch, coverage, likeness, sounds_inside
from linesim.language.matching import same_value
from linesim.language.tables import base_language
from linesim.language.values import analyse
from linesim.language.words import words
from linesim.record.call import CallRecord
from linesim.record.turn import Turn
from linesim.userfiles.patterns import search

# These are likenesses of sound, from 0 to 100.
_NEAR = 50  # Where the recognisers disagree, words that are this like the term may be a mishearing of it.
_NEAR_AGREED = 70  # Words on which they agree must be more like it.
_PLAYED = 70  # A logged sentence that is this like a transcript was played.
_SAME_REPLY = 80  # A transcript that is this like the log holds nothing that the log leaves out.

_WORD_PART = re.compile(r"\w{0,100}")


@dataclass(frozen=True)
class Term:
    """What a check looks for: any of some spellings, or a pattern. A forbidden term is matched generously."""

    spellings: Sequence[str] = ()
    pattern: str | None = None
    forbidden: bool = False

    def __str__(self) -> str:
        return quoted_alternatives(list(self.spellings)) if self.pattern is None else f"/{self.pattern}/"

    def found_in(self, text: str, language: str, *, spoken: bool = True) -> str | None:
        """Return the words of the text that are the term, or None. A transcript's case does not count."""
        if self.pattern is not None:
            found = search(self.pattern, text, ignore_case=spoken)
            return None if found is None else _whole_words(text, *found.span())
        spans = (find_spelling(text, each, language, generous=self.forbidden) for each in self.spellings)
        return next((text[span.start : span.end] for span in spans if span is not None), None)


class Evidence:
    """The evidence on one term in one spoken turn. `logged` is what the agent logged as said around that turn."""

    def __init__(self, record: CallRecord, turn: Turn, term: Term, logged: Sequence[str]) -> None:
        self._record, self.turn, self.term, self._logged = record, turn, term, logged
        self.language, self.transcripts = language_of(record, turn), transcripts_of(record, turn)
        self._texts = [transcript.text for transcript in self.transcripts]

    @cached_property
    def spellings(self) -> list[str]:
        """The term's spellings. Those of a pattern are what it matches in the transcripts and the log."""
        if self.term.pattern is None:
            return list(self.term.spellings)
        found = (self.term.found_in(text, self.language) for text in [*self._texts, self.played or ""])
        return [each for each in dict.fromkeys(found) if each and any(map(str.isalnum, each))]

    @cached_property
    def heard(self) -> list[bool]:
        """Whether each transcript has the term. How a recogniser writes the same values does not count."""
        by_words = Term(self.spellings, forbidden=self.term.forbidden)
        having = [
            text
            for text in self._texts
            if any(term.found_in(text, self.language) is not None for term in (self.term, by_words))
        ]
        alike = having if self.term.pattern is None else []
        return [
            text in having or any(same_value(text, other, self.language) for other in alike)
            for text in self._texts
        ]

    @property
    def is_heard_twice(self) -> bool:
        """Whether two recognisers of different families both heard the term."""
        return len({each.family for each, has in zip(self.transcripts, self.heard, strict=True) if has}) > 1

    @cached_property
    def places(self) -> dict[str, list[TermCandidate]]:
        """For each spelling, the closest words in each transcript."""
        return {
            spelling: places_of(spelling, self._texts, self.language, generous=self.term.forbidden)
            for spelling in self.spellings
        }

    @cached_property
    def doubted(self) -> list[str]:
        """The spellings that may have been said although a transcript lacks them, with the likeliest first."""
        if all(self.heard) or self.is_heard_twice:
            return []
        ranked = sorted(self.spellings, key=self.likeness, reverse=True)
        return list(filter(self._is_near, ranked)) or (ranked[:1] if self.played else [])

    def _is_near(self, spelling: str) -> bool:
        """Return whether some words sound enough like the spelling to be a mishearing of it."""
        if self.is_spelt_by_ear:
            return True
        alike = self.likeness(spelling)
        is_alike = alike >= _NEAR_AGREED or (alike >= _NEAR and self.rival(spelling) is None)
        return is_alike or self.is_run_together(spelling)

    @property
    def is_spelt_by_ear(self) -> bool:
        """Whether the turn is in Hindi, where Whisper may write a word so wrongly that only its scores can tell."""
        return base_language(self.language) == "hi"

    def has_misspelt_value(self, spelling: str) -> bool:
        """Return whether the spelling has a number, and a transcript has a value that may be misspelt in part."""
        if not (self.is_spelt_by_ear and digits_of(spelling, self.language)):
            return False
        return any(has_misspelt_value(analyse(text, self.language).passage.tokens) for text in self._texts)

    def is_run_together(self, spelling: str) -> bool:
        """Return whether a transcript has the sounds of the spelling's words, divided into other words."""
        return " " in spelling and any(sounds_inside(spelling, text, self.language) for text in self._texts)

    def likeness(self, spelling: str) -> float:
        return max(place.likeness for place in self.places[spelling])

    def rival(self, spelling: str) -> str | None:
        """Return the words on which two transcripts agree in the spelling's place. Their numbers are enough.

        Models of one family make the same errors, so their agreement counts only if no other family listened.
        """
        places = zip(self.transcripts, self.places[spelling], strict=True)
        lacking = [(transcript.family, place.words) for transcript, place in places if not place.is_term]
        has_one_family = len({transcript.family for transcript in self.transcripts}) == 1
        for (family, one), (other_family, other) in combinations(lacking, 2):
            if (has_one_family or family != other_family) and _agree(one, other, spelling, self.language):
                return one
        return None

    def log_ratio(self, spelling: str) -> float | None:
        """Return the models' mean score of the spelling against its strongest rival, or None if it has none."""
        rivals: dict[int, list[float]] = {}
        for score in self.turn.scores:
            if (
                score.term == spelling
                and score.transcript < len(self.heard)
                and not self.heard[score.transcript]
            ):
                rivals.setdefault(score.transcript, []).append(score.log_ratio)
        return min(map(fmean, rivals.values()), default=None)

    @cached_property
    def played(self) -> str | None:
        """A logged sentence that has the term, and that the turn's audio plainly is."""
        having = (text for text in self._logged if self.term.found_in(text, self.language) is not None)
        return next(
            (
                text
                for text in having
                if any(coverage(text, each, self.language) >= _PLAYED for each in self._texts)
            ),
            None,
        )

    @cached_property
    def log_denies(self) -> bool:
        """Whether the log has all that the turn's audio has, and nothing that could be the term."""
        logged = " ".join(self._logged)
        generous = Term(self.spellings, forbidden=True)
        if not logged or any(
            term.found_in(logged, self.language) is not None for term in (self.term, generous)
        ):
            return False
        return any(coverage(text, logged, self.language) >= _SAME_REPLY for text in self._texts)

    def logged_instead(self, spelling: str) -> "Evidence | None":
        """Return the evidence on the words that a log without the term has in the spelling's place."""
        logged = " ".join(self._logged)
        if not self.log_denies or (stretch := closest_stretch(logged, spelling, self.language)) is None:
            return None
        return Evidence(self._record, self.turn, Term([logged[stretch.span.start : stretch.span.end]]), ())


def logged_replies(record: CallRecord, step: int | None) -> list[str]:
    """Return what the agent logged as said in the step, or in the whole call if the log does not show its start."""
    events = Scope(record, record.golden.expect, step).events("said")
    if events is None and record.log is not None:
        events = record.log.of("said")
    return [event.text or "" for event in events or []]


def digits_of(text: str, language: str) -> str:
    """Return the digits of all the numbers in the text, whether they are written in figures or in words."""
    return "".join(filter(str.isdigit, "".join(word.text for word in words(text, language))))


def _agree(one: str, other: str, spelling: str, language: str) -> bool:
    digits = digits_of(one, language)
    if digits == digits_of(other, language) and digits not in ("", digits_of(spelling, language)):
        return True
    return same_value(one, other, language) or likeness(one, other, language) == 100


def _whole_words(text: str, start: int, end: int) -> str:
    """Return a part of the text, with the rest of any word that it cuts."""
    if start < end and text[start].isalnum():
        start -= len(_WORD_PART.findall(text[max(start - 100, 0) : start][::-1])[0])
    if start < end and text[end - 1].isalnum():
        end += len(_WORD_PART.findall(text[end : end + 100])[0])
    return text[start:end]
