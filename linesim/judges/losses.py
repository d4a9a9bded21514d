"""Finds what a listener lost of a line that was said: key terms, values, negations, or most of its words."""

import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Literal

from linesim.judges.alignment import align, without_fillers
from linesim.language.matching import Span, find, find_all
from linesim.language.mentions import find_mention
from linesim.language.values import Value, values
from linesim.language.words import words

_LEAST_SHARE, _UNDERSTOOD_SHARE = 0.5, 0.8
_CONTEXT_WORDS, _MOST_SEARCHED_WORDS = 4, 100
_PAUSE_MARK = re.compile(r"[,.;](?=\s)")


@dataclass(frozen=True)
class Loss:
    """Something of a line that a listener did not get right."""

    kind: Literal["key", "line", "value", "negation"]
    """It is `line` if under half of the words were heard."""
    text: str
    """The text as it was said. For a key term it is the first spelling."""
    places: frozenset[int]
    """The positions of the words that were lost, among the line's words."""
    instead: str = ""
    """The values or the negation that were heard in its place, if any were."""


def lost_in(said: str, heard: str, key: Sequence[Sequence[str]], numbers: bool, language: str) -> list[Loss]:
    """Return everything that `heard` lost of `said`. Values count only with `numbers`."""
    return HeardLineAlignment(said, heard, key, numbers, language).losses


class HeardLineAlignment:
    """One line as it was said, aligned with what one listener made of it."""

    def __init__(
        self, said: str, heard: str, key: Sequence[Sequence[str]], numbers: bool, language: str
    ) -> None:
        self._said, self._heard, self._language = said, heard, language
        self._words, self._got = without_fillers(words(said, language)), words(heard, language)
        self._starts = [word.start for word in self._words]
        self._places = align(self._words, self._got)
        self._heard_values = values(heard, language)
        aligned = [None if place is None else self._got[place] for place in self._places]
        self._ends_before = list(accumulate((word.end if word else 0 for word in aligned), max, initial=0))
        starts = (word.start if word else len(heard) for word in reversed(aligned))
        self._starts_after = list(accumulate(starts, min, initial=len(heard)))[::-1]
        self._missed = {index for index, place in enumerate(self._places) if place is None}
        self.losses = self._find_losses(key, numbers)
        """The lost key terms, then the whole line if most of it was lost, then the rest in the line's order."""

    @property
    def is_understood(self) -> bool:
        """Whether nothing was lost, and four words in five were heard right."""
        heard = len(self._words) - len(self._missed)
        return not self.losses and heard >= _UNDERSTOOD_SHARE * len(self._words)

    @property
    def has_same_words(self) -> bool:
        return not self._missed and len(self._got) <= len(self._words)

    def also_lost(self, loss: Loss) -> bool:
        """Return whether this listener lost the same of the line as another listener did."""
        if loss.kind == "line" and len(loss.places) == len(self._words):
            return self._is_most(len(self._missed))
        if loss.kind == "line":
            return not self._is_most(len(loss.places - self._missed))
        return any(
            (own.kind, own.text, own.places) == (loss.kind, loss.text, loss.places) for own in self.losses
        )

    def words_also_lost(self, loss: Loss) -> str:
        """Return the words of another listener's loss that this one missed too, as they were said."""
        spans = dict.fromkeys(
            (self._words[n].start, self._words[n].end) for n in sorted(loss.places & self._missed)
        )
        return " ".join(self._said[start:end] for start, end in spans)

    def _find_losses(self, key: Sequence[Sequence[str]], numbers: bool) -> list[Loss]:
        lost_keys, in_keys = [], set[int]()
        for term in key:
            came_through, places = self._key_term(term)
            if came_through:
                in_keys |= places
            else:
                lost_keys.append(Loss("key", term[0], frozenset(places)))
        details = []
        for value, came_through in self._values():
            places = set(span := self._words_in(value.start, value.end))
            if came_through:
                self._missed -= places
            elif numbers and not places <= in_keys:
                text = self._said[value.start : value.end]
                details.append(Loss("value", text, frozenset(places), self._values_in_place_of(span)))
        self._missed -= in_keys
        details += self._changed_negations()
        line = [Loss("line", self._said, frozenset(self._missed))] if self._is_most(len(self._missed)) else []
        return [*lost_keys, *line, *sorted(details, key=lambda loss: min(loss.places, default=0))]

    def _is_most(self, count: int) -> bool:
        return count > (1 - _LEAST_SHARE) * len(self._words)

    def _key_term(self, spellings: Sequence[str]) -> tuple[bool, set[int]]:
        """Return whether the term was heard in any spelling, and where the line has it.

        A term that is only a part of a value, such as a number's last four digits, is heard if that value is.
        """
        said, language = self._said, self._language
        came_through = any(find(self._heard, each, language) for each in spellings)
        if spans := [span for each in spellings if (span := find(said, each, language))]:
            return came_through, set(self._words_in(*min(spans)))
        parts = [span for each in spellings if (span := find_mention(said, each, language))]
        wholes = (
            said[value.start : value.end]
            for value in values(said, language)
            if any(part.start < value.end and value.start < part.end for part in parts)
        )
        return came_through or any(find(self._heard, whole, language) for whole in wholes), set()

    def _values(self) -> Iterator[tuple[Value, bool]]:
        """Yield each value with whether it was heard in its own place. A match serves for one value only."""
        used_to = 0
        for run in self._adjacent_values():
            matches, at = [], used_to
            for value in run:
                matches.append(match := self._match(self._said[value.start : value.end], run, at))
                at = match.end if match else at
            if len(run) > 1 and not all(
                matches
            ):  # Without punctuation, "two, seven" may be read as one value.
                joined = _PAUSE_MARK.sub(" ", self._said[run[0].start : run[-1].end])
                if match := self._match(joined, run, used_to):
                    matches, at = [match] * len(run), match.end
            used_to = at
            for value, match in zip(run, matches, strict=True):
                yield value, match is not None or self._has_same_digits(value)

    def _has_same_digits(self, value: Value) -> bool:
        """Return whether groups of digits came through as several values, as "two seven thirty" does in "2, 7:30"."""
        is_grouped = value.kind in ("number", "phone") and " " in self._said[value.start : value.end]
        places = [self._places[index] for index in self._words_in(value.start, value.end)]
        if not (is_grouped and value.text.isdigit() and places) or places[0] is None:
            return False
        return value.text.startswith(first := self._got[places[0]].text) and first != value.text

    def _adjacent_values(self) -> list[list[Value]]:
        runs: list[list[Value]] = []
        for value in values(self._said, self._language):
            if runs and not self._said[runs[-1][-1].end : value.start].strip(" ,.;"):
                runs[-1].append(value)
            else:
                runs.append([value])
        return runs

    def _match(self, text: str, run: Sequence[Value], used_to: int) -> Span | None:
        """Return the first match that lies between the words that were heard on either side of the run."""
        start, end = self._gap(self._words_in(run[0].start, run[-1].end))
        for match in self._matches(text, max(start, used_to), end):
            if match.start >= used_to and not (
                len(run) == 1 and self._is_name_beside_its_spelling(run[0], match)
            ):
                return match
        return None

    def _matches(self, text: str, start: int, end: int) -> list[Span]:
        """Return the matches that overlap a part of the heard text. Only the words around that part are read."""
        first = max(bisect_left(self._got, start, key=lambda word: word.start) - _CONTEXT_WORDS, 0)
        stop = bisect_left(self._got, end, key=lambda word: word.start) + _CONTEXT_WORDS
        if not (near := self._got[first : min(stop, first + _MOST_SEARCHED_WORDS)]):
            return []
        offset = near[0].start
        part = self._heard[offset : near[-1].end]
        # A recogniser may end a sentence or an event at each pause inside a long value.
        forms = {part, _PAUSE_MARK.sub(" ", part)}
        spans = {
            Span(offset + span.start, offset + span.end)
            for form in forms
            for span in find_all(form, text, self._language)
        }
        spans |= {
            Span(value.start, value.end)
            for value in self._heard_between(offset, near[-1].end)
            if self._heard[value.start : value.end] == text
        }
        return sorted(span for span in spans if span.start < end and start < span.end)

    def _is_name_beside_its_spelling(self, value: Value, match: Span) -> bool:
        """Return whether the match is the name in "Reyes, R E Y E Z", which shows nothing of the spelling."""
        if value.kind != "code":
            return False
        start, end = self._gap(self._words_in(value.start, value.end))
        codes = [each for each in self._heard_between(start, end) if each.kind == "code"]
        return bool(codes) and not any(each.start < match.end and match.start < each.end for each in codes)

    def _changed_negations(self) -> Iterator[Loss]:
        """Yield each negation that was lost, and each that was put between two words that were heard right."""
        for index in sorted(self._missed):
            if (word := self._words[index]).is_negation:
                yield Loss("negation", self._said[word.start : word.end], frozenset({index}))
        for index, (before, after) in enumerate(pairwise(self._places)):
            if before is None or after != before + 2 or not self._got[before + 1].is_negation:
                continue
            # "No, no" is still one refusal.
            if not any(word.is_negation for word in self._words[index : index + 2]):
                text = self._said[self._words[index].start : self._words[index + 1].end]
                instead = self._heard[self._got[before].start : self._got[before + 2].end]
                yield Loss("negation", text, frozenset({index, index + 1}), instead)

    def _values_in_place_of(self, span: range) -> str:
        found = self._heard_between(*self._gap(span))
        return self._heard[found[0].start : found[-1].end] if found else ""

    def _heard_between(self, start: int, end: int) -> list[Value]:
        first = bisect_left(self._heard_values, start + 1, key=lambda value: value.end)
        return self._heard_values[first : bisect_left(self._heard_values, end, key=lambda value: value.start)]

    def _gap(self, span: range) -> tuple[int, int]:
        """Return the offsets in the heard text between the nearest words on either side that were heard right."""
        return self._ends_before[span.start], self._starts_after[span.stop]

    def _words_in(self, start: int, end: int) -> range:
        return range(bisect_left(self._starts, start), bisect_left(self._starts, end))
