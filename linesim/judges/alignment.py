"""Aligns what was said with what was heard: word by word, and the log's events with the caller's turns.

Order and words decide which events belong to a turn, since the agent's clock is not linesim's. An agent may split a
line in two, miss it, or take the television for the caller, so the assignment that explains the most words wins.
"""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice, takewhile

from rapidfuzz.distance import Indel, LCSseq

from linesim.judges.log_clock import LogClock
from linesim.judges.unmatched import caller_text, is_mostly_in, may_be_hearing_of, unmatched_hearings
from linesim.language.devanagari import romanised
from linesim.language.words import Word, in_spellings_of, readings, same_words, spoken_tokens, words
from linesim.record.call import CallRecord
from linesim.record.log import LogEvent
from linesim.record.turn import Turn

_LONGEST_COMPOUND, _LONGEST_NUMBER = 3, 16

_KEY_NAMES = {"pound": "#", "pounds": "#", "hash": "#", "star": "*", "asterisk": "*"}
_KEYPAD_WORD = re.compile(r"dtmf|key(s|ed|pad|press)?|press(ed)?|digits?|entered")
_LEAST_LIKENESS = 0.5

_MAX_EVENTS_PER_LINE = 6
_NEXT_EVENTS, _NEAREST_EVENTS = 4, 2
_BEAM_WIDTH = 5  # Each of the two rankings keeps this many candidates.
# Among equal matches, a step takes an event rather than none, and fewer events rather than more.
_FOR_AN_EVENT, _PER_EVENT, _PER_STRAY_WORD = 0.1, 0.01, 0.0001
# Keys count for less than one word, so that they never take the event of a spoken number.
_FOR_THE_KEYS, _PER_KEY_EVENT = 0.5, 0.2
_LEAST_MATCHED = 0.5


def match_log_to_turns(record: CallRecord) -> None:
    """Fill in `heard` and `log_index` on the caller's turns, and the record's `unmatched_hearings`.

    An event that takes a line's place in the log marks where its step began, even if it has nothing of the line.
    """
    if record.log is None:
        return
    heard = _EventIndex(record.log.events, "heard", record.golden.main_language)
    turns, matched = record.turns_of("caller"), dict[int, Turn]()
    lines = [
        _KeysScorer(turn.text, heard)
        if turn.text and presses_keys(record, turn)
        else _SpeechScorer(caller_text(turn), heard)
        for turn in turns
    ]
    shares, clock = _assign_in_time(record, lines, heard)
    for turn, line, share in zip(turns, lines, shares, strict=True):
        if not (own := [number for number in share if not line.is_out_of_time(number)]):
            continue
        text, turn.log_index = " ".join(heard.texts[number].strip() for number in own), heard.places[own[0]]
        if isinstance(line, _KeysScorer) or may_be_hearing_of(turn, text, heard.language):
            turn.heard = text
            matched |= {heard.places[number]: turn for number in own}
    record.unmatched_hearings = unmatched_hearings(record, matched, clock)
    may_be_unlogged = (t for t in turns if presses_keys(record, t) or (t.is_speech and not heard.places))
    if unlogged := [turn for turn in may_be_unlogged if turn.log_index is None]:
        _place_by_replies(record, record.log.events, unlogged)


def events_of_unknown_step(record: CallRecord, step: int) -> Iterator[LogEvent]:
    """Yield the events that count as the next step's, although nothing shows that they came after this step."""
    turns = [turn for turn in record.turns_of("caller") if turn.takes_floor and turn.log_index is not None]
    following = next((turn for turn in turns if turn.step > step), None)
    if record.log is None or following is None or not following.log_index_inferred:
        return
    events, start = record.log.events, following.log_index
    said_at = next((event.at for event in reversed(events[:start]) if event.type == "said"), None)
    replied_ms = max((turn.end_ms for turn in record.turns_of("agent") if turn.step <= step), default=0)
    waited_s = (following.end_ms - replied_ms) / 1000
    for event in takewhile(lambda event: event.type not in ("said", "heard"), events[start:]):
        if not (
            isinstance(said_at, float) and isinstance(event.at, float) and event.at - said_at >= waited_s
        ):
            yield event


def presses_keys(record: CallRecord, turn: Turn) -> bool:
    return turn.kind == "dtmf" or (turn.kind == "repeat" and bool(record.golden.input[turn.step - 1].dtmf))


def keys_in(text: str, pressed: str, language: str) -> str:
    """Return the keys that an event reports, as in "4821#", "4 8 2 1 pound" or "DTMF: 4821". Speech has none.

    Digits among other words count if a word names the keypad, or if they resemble the keys that were pressed.
    """
    keys, others = "", []
    for piece in re.split(r"([*#])", text):
        for token in [piece] if piece in ("*", "#") else spoken_tokens(piece, language):
            if token[0].isdigit() or token in ("*", "#") or token in _KEY_NAMES:
                keys += _KEY_NAMES.get(token, token)
            elif re.fullmatch("[a-d]+", token) and re.search("[A-D]", pressed):
                keys += token.upper()
            else:
                others.append(token)
    labelled = any(_KEYPAD_WORD.fullmatch(token) for token in others)
    alike = len(pressed) > 2 and Indel.normalized_similarity(keys, pressed) >= _LEAST_LIKENESS
    return keys if not others or labelled or alike else ""


def align(said: Sequence[Word], heard: Sequence[Word]) -> list[int | None]:
    """Return, for each word said, the position of the word that it was heard as, or None if it was not heard."""
    return _Aligner(said).align(heard)


def without_fillers(line: Sequence[Word]) -> list[Word]:
    """Return the words without hesitations, unless there is nothing else."""
    return [word for word in line if not word.is_hesitation] or list(line)


class _Aligner:
    """Aligns one line with any number of things that it may have been heard as."""

    def __init__(self, said: Sequence[Word]) -> None:
        self._said, self._keys = said, [_key(word) for word in said]
        self._runs: dict[str, list[tuple[int, Sequence[Word]]]] = {}
        """It maps a text without spaces to the runs of words that read so. Shorter and earlier runs rank first."""
        for size in range(1, _LONGEST_COMPOUND + 1):
            for start in range(len(said) - size + 1):
                run = said[start : start + size]
                for reading in readings(run):
                    self._runs.setdefault(reading, []).append((size * len(said) + start, run))

    def align(self, heard: Sequence[Word]) -> list[int | None]:
        keys: list[str] = []
        positions: list[int] = []
        at, heard = 0, in_spellings_of(self._said, heard)
        while at < len(heard):
            longest = _LONGEST_NUMBER if heard[at].is_number else _LONGEST_COMPOUND
            spelling, used = self._spelling(heard[at : at + longest])
            keys += map(_key, spelling)
            positions += [at] * len(spelling)
            at += used
        places: list[int | None] = [None] * len(self._keys)
        for block in LCSseq.editops(self._keys, keys).as_matching_blocks():
            places[block.a : block.a + block.size] = positions[block.b : block.b + block.size]
        return places

    def _spelling(self, ahead: Sequence[Word]) -> tuple[Sequence[Word], int]:
        """Return the first words ahead, spelt as they were said if only spaces or a number's form differ."""
        matches: list[tuple[int, int, Sequence[Word]]] = []
        text = also = ""
        for used, word in enumerate(ahead, 1):
            text, also = text + word.text, also + (word.alternative or word.text)
            for reading in {text, also} & self._runs.keys():
                fitting = (
                    (rank, used, run) for rank, run in self._runs[reading] if same_words(run, ahead[:used])
                )
                matches += islice(fitting, 1)
        _, used, run = min(matches, key=lambda match: match[:2], default=(0, 1, ahead[:1]))
        return run, used


def _key(word: Word) -> str:
    return "no" if word.is_negation else word.text


@dataclass(frozen=True)
class _Candidate:
    """One way to assign the events before `stop` to the lines so far."""

    score: float = 0
    stop: int = 0
    passed_over: int = 0
    share: range = range(0)
    before: "_Candidate | None" = None


class _EventIndex:
    """The log's events of one type, indexed by their words and by the first two letters of those."""

    def __init__(self, events: Sequence[LogEvent], kind: str, language: str) -> None:
        self.language = language
        self.places = [place for place, event in enumerate(events) if event.type == kind]
        self.events = [events[place] for place in self.places]
        self.texts = [event.text or "" for event in self.events]
        self.words = [words(text, language) for text in self.texts]
        self._having: dict[str, list[int]] = defaultdict(list)
        for number, text in enumerate(self.texts):
            keypad = {"#"} if set(text) & set("0123456789*#") else set()
            for key in _index_keys(self.words[number]) | keypad:
                self._having[key].append(number)

    def possible_starts(self, keys: Iterable[str], start: int) -> Iterator[int]:
        """Yield the events at which a line may begin: the next few, and the nearest with each of its keys."""
        yield from range(start, min(start + _NEXT_EVENTS, len(self.places)))
        for key in keys:
            having = self._having.get(key, [])
            first = bisect_left(having, start)
            yield from having[first : first + _NEAREST_EVENTS]


class _SpeechScorer:
    """Scores runs of events as one spoken line. No run can score more than `most`."""

    def __init__(self, text: str, events: _EventIndex) -> None:
        self._line, self.events = without_fillers(words(text, events.language)), events
        self.keys = _index_keys(self._line)
        self.most = len(self._line) + _FOR_AN_EVENT - _PER_EVENT
        self._aligner = _Aligner(self._line)
        self.fits_in_time: Callable[[LogEvent], bool] = lambda event: True

    def is_clearly(self, number: int) -> bool:
        """Return whether most of the event's words are in the line."""
        return is_mostly_in(self.events.words[number], self._line)

    def is_out_of_time(self, number: int) -> bool:
        """Words outweigh a time, since an agent may log a line late."""
        return not (self.fits_in_time(self.events.events[number]) or self.is_clearly(number))

    def stops(self, start: int) -> list[int]:
        """Several events are one line only if the first and the last have something of it."""
        if self.is_out_of_time(start):
            return []
        last = min(start + _MAX_EVENTS_PER_LINE, len(self.events.words)) if self._is_related(start) else start
        return [start + 1, *(stop for stop in range(start + 2, last + 1) if self._is_related(stop - 1))]

    def score(self, share: range) -> float:
        heard = [word for number in share for word in self.events.words[number]]
        places = self._aligner.align(heard) if self._is_related(share.start) else []
        matched = sum(place is not None for place in places)
        stray = min(abs(len(heard) - len(self._line)), 50)
        return matched + _FOR_AN_EVENT - _PER_EVENT * len(share) - _PER_STRAY_WORD * stray

    def _is_related(self, number: int) -> bool:
        has_key = any(_initials(word) in self.keys for word in self.events.words[number])
        return has_key and not self.is_out_of_time(number)


class _KeysScorer:
    """Scores runs of events as a `dtmf` step, which takes as many events in a row as report keys."""

    def __init__(self, pressed: str, events: _EventIndex) -> None:
        self._pressed, self.events, self._longest = pressed, events, 2 * len(pressed) + 1
        self.keys = {"#"}
        self.most = _FOR_AN_EVENT + _FOR_THE_KEYS + _PER_KEY_EVENT * self._longest
        self._read: dict[int, str] = {}

    def is_out_of_time(self, number: int) -> bool:
        return False

    def stops(self, start: int) -> list[int]:
        stop, last = start, min(start + self._longest, len(self.events.texts))
        while stop < last and self._keys_in(stop):
            stop += 1
        return list(range(start + 1, stop + 1))

    def score(self, share: range) -> float:
        likeness = Indel.normalized_similarity(self._pressed, "".join(map(self._keys_in, share)))
        return _FOR_AN_EVENT + _FOR_THE_KEYS * likeness + _PER_KEY_EVENT * len(share)

    def _keys_in(self, number: int) -> str:
        if number not in self._read:
            self._read[number] = keys_in(self.events.texts[number], self._pressed, self.events.language)
        return self._read[number]


def _index_keys(line: Sequence[Word]) -> set[str]:
    return {key for word in line for key in (word.text, _initials(word))}


def _initials(word: Word) -> str:
    """Return the word's first two letters, in the Latin alphabet if it is in Devanagari."""
    return romanised(word.text)[:2]


def _assign_in_time(
    record: CallRecord, lines: Sequence[_SpeechScorer | _KeysScorer], heard: _EventIndex
) -> tuple[list[range], LogClock | None]:
    """Assign the events by their words, and again if the log's times then show that one came at another moment."""
    shares = _assign_events(lines)
    spoken = [
        (turn, line, share)
        for turn, line, share in zip(record.turns_of("caller"), lines, shares, strict=True)
        if isinstance(line, _SpeechScorer)
    ]
    clear = [
        (turn, heard.events[share[-1]])
        for turn, line, share in spoken
        if share and line.is_clearly(share[-1])
    ]
    if (clock := LogClock.find(record, clear)) is None:
        return shares, None
    for turn, line, _ in spoken:
        line.fits_in_time = partial(clock.may_be_of, turn=turn)
    is_wrong = any(line.is_out_of_time(number) for _, line, share in spoken for number in share)
    return _assign_events(lines) if is_wrong else shares, clock


def _assign_events(lines: Iterable[_SpeechScorer | _KeysScorer]) -> list[range]:
    """Return a run of events for each line, in order. It is a beam search, so each line costs about the same."""
    candidates = [_Candidate()]
    for line in lines:
        candidates = _most_promising(_extended(candidates, line))
    shares, best = [], candidates[-1]
    while best.before is not None:
        shares.append(best.share)
        best = best.before
    return shares[::-1]


def _extended(candidates: list[_Candidate], line: _SpeechScorer | _KeysScorer) -> list[_Candidate]:
    """In both lists, each candidate uses more events than the one before it, and scores higher."""
    stops = [candidate.stop for candidate in candidates]
    starts = {start for stop in stops for start in line.events.possible_starts(line.keys, stop)}
    options = [(candidate.stop, -1, candidate) for candidate in candidates]
    for start in starts:
        before = candidates[bisect_left(stops, start + 1) - 1]
        options += [(stop, start, before) for stop in line.stops(start)]
    extended: list[_Candidate] = []
    for stop, start, before in sorted(options, key=lambda option: option[:2]):
        to_beat = extended[-1].score if extended else -1
        if before.score + line.most <= to_beat:
            continue
        share = range(0) if start < 0 else range(start, stop)
        score = before.score + (line.score(share) if share else 0)
        if score > to_beat:
            if extended and extended[-1].stop == stop:
                extended.pop()
            passed_over = before.passed_over + max(start - before.stop, 0)
            extended.append(_Candidate(score, stop, passed_over, share, before))
    return extended


def _most_promising(candidates: list[_Candidate]) -> list[_Candidate]:
    """The highest scores may come of a match far ahead, so those that passed over few events are kept too."""
    by_fewest_skips = sorted(candidates, key=lambda candidate: candidate.passed_over - candidate.score)
    kept = {candidate.stop for candidate in (*candidates[-_BEAM_WIDTH:], *by_fewest_skips[:_BEAM_WIDTH])}
    return [candidate for candidate in candidates if candidate.stop in kept]


def _place_by_replies(record: CallRecord, events: Sequence[LogEvent], unlogged: Sequence[Turn]) -> None:
    """A turn that has no `heard` event begins after what the agent logged of the reply before it.

    It is placed only if the next turn is, since the events of that one would otherwise count as its own.
    """
    logged, wanted = _logged_replies(record, events), {(turn.step, turn.attempt) for turn in unlogged}
    replies = {(turn.step, turn.attempt): turn for turn in record.turns_of("agent")}
    turns = [turn for turn in record.turns_of("caller") if turn.is_speech or turn.kind == "dtmf"]
    for number, turn in reversed(list(enumerate(turns))):
        place = turn.step, turn.attempt
        earlier = (turns[number - 1].step, turns[number - 1].attempt) if number else (0, 0)
        if place not in wanted or any(later.log_index is None for later in turns[number + 1 : number + 2]):
            continue
        if place in logged:
            first = start = logged[place][0]
            while start and events[start - 1].type not in ("said", "heard"):
                start -= 1
        else:
            first = start = logged[earlier][-1] + 1 if earlier in logged else 0
        if start and events[start - 1].type == "said" and earlier in replies:
            waited_s = (turn.end_ms - replies[earlier].end_ms) / 1000
            turn.log_index = start + _count_earlier(events[start - 1 : first + 1], waited_s)
            turn.log_index_inferred = True
        elif not number:
            turn.log_index = start


def _logged_replies(record: CallRecord, events: Sequence[LogEvent]) -> dict[tuple[int, int], list[int]]:
    """Return the indices of the `said` events of each of the agent's turns, if the words or the count agree."""
    said, replies = _EventIndex(events, "said", record.golden.main_language), record.turns_of("agent")
    shares = _assign_events(_SpeechScorer(turn.text or "", said) for turn in replies)
    one_each = len(replies) == len(said.places) and all(shares)
    logged = {}
    for turn, share in zip(replies, shares, strict=True):
        meant = [word for number in share for word in said.words[number]]
        played = words(turn.text or "", said.language)
        matched = sum(place is not None for place in align(meant, played))
        if one_each or matched >= max(_LEAST_MATCHED * min(len(meant), len(played)), 1):
            logged[turn.step, turn.attempt] = [said.places[number] for number in share]
    return logged


def _count_earlier(events: Sequence[LogEvent], waited_s: float) -> int:
    """Count the events between two replies that came, by their `at`, before the caller could have finished."""
    times = [event.at for event in events if isinstance(event.at, float)]
    if len(times) < len(events) or times[-1] - times[0] < waited_s:
        return 0
    return sum(at - times[0] < waited_s for at in times[1:-1])
