"""Decides which repetitions in the agent's audio are faults: a reply said twice unasked, or a phrase that loops.

The audio finds them, since a recogniser often writes a repeated phrase once. The transcript tells them from what is
rightly alike: a list, a number with the same digit many times, or a request to hold.
"""

import re
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby

import numpy as np

from linesim.audio.detector import Span
from linesim.audio.repetition import Repetition, find_repetitions
from linesim.audio.samples import Audio
from linesim.audio.voice_faults import holds_speech
from linesim.judges.voice import Segment
from linesim.language.dialogue_acts import invites_repeat, offers_menu
from linesim.language.fillers import announces_wait, is_filler
from linesim.language.likeness import differs_only_slightly
from linesim.language.words import Word, words
from linesim.record.call import CallRecord
from linesim.record.findings import Finding
from linesim.record.turn import Turn

_REPROMPT_MS = 1800  # An agent that has waited this long for the caller may say its words again.
_ANNOUNCEMENT_PAUSE_MS, _ANNOUNCEMENT_MS = 800, 2200
_MARGIN_MS = 400

_LOOP_ROUNDS, _SHORTEST_LOOP_MS = 4, 1300
_SHORTEST_REPLY_MS, _FEWEST_WORDS, _WORDY_REPLY_MS = 450, 3, 900
_WHOLE = 0.9  # Rounds with this share of the speech are all that the agent said.

_SAME_WORDS_LIKENESS, _MISHEARD_LIKENESS, _SAME_AUDIO_LIKENESS = 0.42, 0.6, 0.8
_LONG_ROUND_MS = 2000
_WRITTEN_REPEATS_PER_S = 1.2
_LONGEST_SYLLABLE_MS, _LONGEST_WORD_MS, _LONGEST_DIGIT_MS = 300, 600, 700
_LONGEST_ROUND_WORDS = 120
_REPEATED_CHARACTERS = re.compile(r"(.{1,12}?)\1+")

_HANDLED_TWICE = "one turn of the caller's is handled twice"
_LOOPS = "the language model or the voice loops"


class RepetitionInspector:
    """Finds the `delivery` judge's faults that only the audio shows."""

    def __init__(self, record: CallRecord) -> None:
        self._record = record
        self._said = record.turns_of("caller")
        self._said_starts = [turn.start_ms for turn in self._said]
        self._prompts = {(turn.step, turn.attempt): turn for turn in self._said if turn.takes_floor}
        self._last_reply: list[Segment] = []
        """The segment of the agent's last turn, and a short one with no turn if that followed it."""

    def inspect(self, segment: Segment) -> Iterator[Finding]:
        before, is_short = self._last_reply, segment.end_ms - segment.start_ms < _REPROMPT_MS
        if segment.turn is not None:
            self._last_reply = [segment]
        else:
            self._last_reply = [*before, segment] if before and is_short else []
        findings = list(self._findings([segment]))
        if not findings and before and self._began_before_prompt_ended(segment):
            findings = list(self._findings([*before, segment], across_ms=segment.start_ms))
        yield from findings

    def _began_before_prompt_ended(self, segment: Segment) -> bool:
        """Return whether the turn cannot be an answer, and so may be the second round of the turn before."""
        prompt = self._prompt_of(segment.turn)
        return bool(prompt and segment.speech and segment.speech[0].start_ms < prompt.end_ms)

    def _prompt_of(self, turn: Turn | None) -> Turn | None:
        return None if turn is None else self._prompts.get((turn.step, turn.attempt))

    def _findings(self, segments: Sequence[Segment], across_ms: int | None = None) -> Iterator[Finding]:
        """With `across_ms`, yield only a repetition whose rounds lie on both sides of that time."""
        first = segments[0]
        spans = {span.start_ms: span for segment in segments for span in segment.speech}
        for speech in _without_long_pauses(list(spans.values())):
            start_ms = max(speech[0].start_ms - _MARGIN_MS, first.start_ms)
            audio = _audio_between(segments, start_ms, speech[-1].end_ms + _MARGIN_MS)
            within = [Span(span.start_ms - start_ms, span.end_ms - start_ms) for span in speech]
            for found in find_repetitions(audio, within):
                first_ms, second_ms = start_ms + found.start_ms, start_ms + found.second_round_ms
                if across_ms is not None and not first_ms < across_ms < start_ms + found.end_ms:
                    continue
                text = _text_between(segments, first_ms, start_ms + found.end_ms)
                if self._is_fault(found, text, first.turn, first_ms, second_ms) and holds_speech(audio):
                    yield _finding(found, second_ms, first.step)
                    break

    def _is_fault(
        self, found: Repetition, text: str, turn: Turn | None, first_ms: int, second_ms: int
    ) -> bool:
        heard = words(text, self._record.golden.main_language)
        if not _is_long_enough(found, heard) or not _says_the_same(found, heard):
            return False
        is_paced = found.pause_ms >= _ANNOUNCEMENT_PAUSE_MS
        is_hold = bool(heard) and is_filler(text)
        if found.rounds >= _LOOP_ROUNDS:
            is_announcement = is_paced or found.round_ms >= _ANNOUNCEMENT_MS
            return not (is_announcement and (is_hold or announces_wait(text) or offers_menu(text)))
        if is_hold or (is_paced and (announces_wait(text) or offers_menu(text))):
            return False
        if found.share < _WHOLE and _gives_number_twice(heard):
            return False
        prompt = self._prompt_of(turn)
        if prompt is not None and (
            invites_repeat(prompt.text or "") or (is_paced and prompt.kind == "silence")
        ):
            return False
        return not self._caller_spoke(first_ms, second_ms)

    def _caller_spoke(self, first_ms: int, second_ms: int) -> bool:
        """Return whether the caller interrupted the first round, or said anything that the second may answer."""
        first = max(bisect_right(self._said_starts, first_ms) - 1, 0)
        return any(
            turn.end_ms > first_ms
            and turn.kind != "silence"
            and (turn.over_agent or turn.end_ms <= second_ms)
            for turn in self._said[first : bisect_left(self._said_starts, second_ms)]
        )


def _finding(found: Repetition, at_ms: int, step: int) -> Finding:
    kind, cause = "repeated", _HANDLED_TWICE
    what = "its reply" if found.share >= _WHOLE else "a part of its reply"
    reason = f"the agent said {what} again, though the caller had not asked for that"
    if found.rounds >= _LOOP_ROUNDS:
        kind, cause, reason = "loop", _LOOPS, f"the agent said one phrase {found.rounds} times over"
    elif found.rounds > 2:
        reason = f"the agent said {what} {found.rounds} times, though the caller had not asked for that"
    return Finding(kind=kind, at_ms=at_ms, step=step, reason=reason, usual_cause=cause)


def _is_long_enough(found: Repetition, heard: Sequence[Word]) -> bool:
    """People say "no, no" and "bye bye", so a word or two must come more often than twice."""
    if found.rounds >= _LOOP_ROUNDS:
        return found.rounds * found.round_ms >= _SHORTEST_LOOP_MS
    is_wordy = len({word.text for word in heard}) >= _FEWEST_WORDS and found.share >= _WHOLE
    return bool(heard) and found.round_ms >= (_SHORTEST_REPLY_MS if is_wordy else _WORDY_REPLY_MS)


def _says_the_same(found: Repetition, heard: Sequence[Word]) -> bool:
    """Return whether the rounds have the same words, and are more than the digits of a number."""
    if any(not all(map(_is_character, unit)) for unit in _written_rounds(heard, found.round_ms)):
        return True
    holds_words = found.share >= _WHOLE and found.rounds < _LOOP_ROUNDS and sum(map(_is_word, heard)) >= 2
    if not holds_words and found.rounds * found.round_ms <= _repeated_characters(heard) * _LONGEST_DIGIT_MS:
        return False
    # Different syllables with one vowel, as in "at half past ten", sound much alike.
    if found.round_ms <= _LONGEST_SYLLABLE_MS and found.share < _WHOLE / 2:
        return found.likeness >= _SAME_AUDIO_LIKENESS
    # A transcript that has each round, and no two the same, is a list such as "Monday at nine, Monday at ten".
    written_repeats = len(heard) - len({word.text for word in heard})
    is_list = written_repeats >= _WRITTEN_REPEATS_PER_S * (found.rounds - 1) * found.round_ms / 1000
    if not is_list:
        return found.worst_likeness >= _SAME_WORDS_LIKENESS
    return found.worst_likeness >= (
        _MISHEARD_LIKENESS if _may_be_misheard(found, heard) else _SAME_AUDIO_LIKENESS
    )


def _may_be_misheard(found: Repetition, heard: Sequence[Word]) -> bool:
    """Return whether the two halves of a long reply differ as a recogniser's slips do.

    The items of a list differ in a number or a day, or in one word. If they differ in more, they do not sound alike.
    """
    if found.rounds != 2 or found.share < _WHOLE or found.round_ms < _LONG_ROUND_MS:
        return False
    counts = Counter(word.text for word in heard)
    odd = [word for word in heard if counts[word.text] % 2]
    if any(word.is_number or word.text.endswith("day") for word in odd):
        return False
    texts = list(dict.fromkeys(word.text for word in odd))
    return len(texts) > 2 or (len(texts) == 2 and differs_only_slightly(texts[0], texts[1], "en"))


def _written_rounds(heard: Sequence[Word], round_ms: int) -> Iterator[Sequence[Word]]:
    """Yield the runs of words that come twice in a row, and that can take as long as a round."""
    _, codes = np.unique([word.text for word in heard], return_inverse=True)
    for length in range(1, min(len(heard) // 2, _LONGEST_ROUND_WORDS) + 1):
        matches = np.convolve(codes[length:] == codes[:-length], np.ones(length, int), "valid")
        for start in np.flatnonzero(matches == length)[::length]:
            unit = heard[start : start + length]
            if sum(len(word.text) if word.is_number else 1 for word in unit) * _LONGEST_WORD_MS >= round_ms:
                yield unit


def _repeated_characters(heard: Sequence[Word]) -> int:
    """Return how many digits and spelled letters lie in runs that repeat, in the number that has most of them."""
    numbers = ("".join(word.text for word in run) for is_one, run in groupby(heard, _is_character) if is_one)
    return max(
        (sum(len(run[0]) for run in _REPEATED_CHARACTERS.finditer(each)) for each in numbers), default=0
    )


def _gives_number_twice(heard: Sequence[Word]) -> bool:
    numbers = [word.text for word in heard if word.is_number and len(word.text) >= 3]
    return len(set(numbers)) < len(numbers)


def _is_character(word: Word) -> bool:
    return word.is_number or len(set(word.text)) == 1 or word.text == "oh"


def _is_word(word: Word) -> bool:
    return not _is_character(word)


def _without_long_pauses(spans: Sequence[Span]) -> Iterator[Sequence[Span]]:
    first = 0
    for stop in range(1, len(spans) + 1):
        if stop == len(spans) or spans[stop].start_ms - spans[stop - 1].end_ms >= _REPROMPT_MS:
            yield spans[first:stop]
            first = stop


def _audio_between(segments: Sequence[Segment], start_ms: int, end_ms: int) -> Audio:
    rate = segments[0].narrowband.rate
    first, last = ((at_ms - segments[0].start_ms) * rate // 1000 for at_ms in (start_ms, end_ms))
    return Audio(np.concatenate([segment.narrowband.samples for segment in segments])[first:last], rate)


def _text_between(segments: Sequence[Segment], start_ms: int, end_ms: int) -> str:
    phrases = {
        phrase.start_ms: phrase.text or ""
        for segment in segments
        for phrase in (segment.turn.phrases or [] if segment.turn else [])
        if phrase.start_ms < end_ms and start_ms < phrase.end_ms
    }
    return " ".join(phrases.values())
