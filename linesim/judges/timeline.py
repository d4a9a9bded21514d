"""Finds the events of a call that rules name: what the agent said and did, and what the caller did.

Where the evidence may lack an event, the list has a doubtful occurrence for it, so that no absence is taken as proven.
"""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace

from linesim.formatting import format_moment
from linesim.judges.actions import tools_unreadable
from linesim.judges.checks import (
    Judgement,
    Scope,
    not_judged,
    quoted,
    quoted_alternatives,
    screener_answer,
    skipped,
    with_voice_advice,
    without_log_evidence,
)
from linesim.judges.completion import (
    CANNOT_HANG_UP,
    describe_transfer,
    is_destination,
    transfer_destination,
    why_transfer_is_unseen,
)
from linesim.judges.evidence import Term
from linesim.judges.fields import FieldComparison
from linesim.judges.order import LOG, TIME, Interval, Occurrence
from linesim.judges.positions import AT_THE_END, STAGE, TURNS, CallPositions, Positions
from linesim.judges.spoken_events import heard_occurrences, hidden_words, only_logged
from linesim.judges.tool_calls import (
    MAY_BE_OMITTED,
    MAY_BE_ONE_CALL,
    count_calls,
    doubt_about_args,
    doubt_about_name,
    doubt_about_success,
    fits,
    has_args,
    plain_name,
)
from linesim.judges.wording import recorded_turns
from linesim.language.matching import find
from linesim.record.branches import number_in_call
from linesim.record.call import CallRecord
from linesim.record.log import LogEvent
from linesim.record.turn import Turn
from linesim.scenarios.expect import ExpectedTool

_NEEDS_A_CALL = skipped("the agent logged no transfer, but only a spoken call (--voice) shows every one")


class Timeline:
    """The events of one call. A method may raise `PatternTimeout` if it is given a pattern of the user's."""

    def __init__(self, record: CallRecord) -> None:
        self.record, self.positions = record, CallPositions(record)
        self._heard: dict[Hashable, list[Occurrence]] = {}

    @property
    def answer(self) -> Occurrence:
        """The moment at which the call was answered. In an imported call, it may be any before the first words."""
        record, at_ms = self.record, self.record.answered_ms
        first_ms = min((turn.start_ms for turn in record.turns), default=0)
        time = Interval(0, first_ms) if at_ms is None else Interval(at_ms, at_ms)
        when = "" if at_ms is None else f" at {format_moment(at_ms)}"
        return Occurrence(f"the call was answered{when}", {TIME: time})

    def said(self, term: Term, *, only_recorded: bool = False, or_logged: bool = False) -> list[Occurrence]:
        """Return where the agent said the term.

        `only_recorded` leaves out the speech before a voicemail's beep, or before a screener connects a person.
        With `or_logged`, words that the agent only logged count too, as they do for `not`.
        """
        record, key = self.record, (tuple(term.spellings), term.pattern, term.forbidden, only_recorded)
        if key not in self._heard:
            screened = screener_answer(record) if only_recorded and record.golden.input else []
            self._heard[key] = [
                occurrence
                for index, turn in enumerate(record.turns)
                if turn.speaker == "agent" and turn not in screened
                for part in (recorded_turns(record, [turn]) if only_recorded else [turn])
                for occurrence in heard_occurrences(self.positions, term, index, part)
            ]
        found = list(self._heard[key])
        # An imported transcript is the log's own words.
        is_the_log = record.imported is not None and not record.is_transcribed_by_linesim
        if or_logged and not is_the_log:
            found += list(only_logged(self.positions, term, found))
        if or_logged and record.log is not None and not record.log.ended:
            found.append(
                self._unlogged(f"the agent may have logged {term}", not_judged(record.log.incomplete_reason))
            )
        is_silent = record.golden.expect.silent or bool(
            record.received and record.received.packets and not record.speech
        )
        if or_logged and record.mode == "spoken" and not (record.turns_of("agent") or is_silent):
            found.append(
                Occurrence(f"the agent may say {term}", doubt=not_judged("the agent said nothing to judge"))
            )
        return [*found, *hidden_words(record, term)]

    def called(self, tool: ExpectedTool, *, generous: bool, must_succeed: bool) -> list[Occurrence]:
        """Return the calls to the tool. With `generous`, they are matched as `not_tools` matches them.

        With `must_succeed`, a call that the log shows to have failed is doubtful.
        """
        record, log, unseen = self.record, self.record.log, f"{tool.name} may have been called"
        if (unreadable := tools_unreadable(Scope(record, record.golden.expect))) or log is None:
            return [Occurrence(unseen, doubt=unreadable, is_logged=True)]
        found = list(self._calls(tool, generous, must_succeed))
        names = dict.fromkeys(str(call.name) for call in log.of("tool"))
        if plain_name(tool.name) not in map(plain_name, names):
            if generous and (doubt := doubt_about_name(tool.name, names, self._expected_tools())):
                found.append(Occurrence(unseen, doubt=not_judged(doubt), is_logged=True))
            elif log.may_omit_tools:
                omitted = without_log_evidence(record, MAY_BE_OMITTED.format(tool.name))
                found.append(Occurrence(unseen, doubt=omitted, is_logged=True))
        if log.omission_reason:
            found.append(self._unlogged(unseen, without_log_evidence(record, log.omission_reason)))
        return found

    def transfers(self, to: str | None = None, *, is_forbidden: bool = False) -> list[Occurrence]:
        """Return the transfer that ended the call, to this destination if one is given.

        A text run skips the question of a forbidden transfer that the agent did not log, as it skips a budget.
        """
        record, events = self.record, self.positions.events
        logged = [index for index, event in enumerate(events) if event.type == "transfer"]
        if (destination := transfer_destination(record)) is not None:
            ending = self._ending(describe_transfer(record, destination))
            if logged:
                place = self.positions.logged(logged[-1], "").positions[LOG]
                ending = replace(ending, positions={**ending.positions, LOG: place})
            return [ending] if to is None or is_destination(to, destination) else []
        if not logged:
            is_skipped = is_forbidden and record.mode == "written"
            unseen = _NEEDS_A_CALL if is_skipped else why_transfer_is_unseen(record)
            return [] if unseen is None else [Occurrence("the call may have been transferred", doubt=unseen)]
        found = self.positions.logged(logged[-1], "the agent logged a transfer")
        named = record.log and record.log.transferred_to
        if (record.imported is not None or record.mode == "written") and (to is None or named):
            return [found] if to is None or is_destination(to, str(named)) else []
        doubt = why_transfer_is_unseen(record) or not_judged(f"{found.what}, but none came over the line")
        return [replace(found, doubt=doubt)]

    def hangups(self) -> list[Occurrence]:
        """Return the agent's own hang-up. Leaving by a transfer is none."""
        record = self.record
        if record.ended_by == "caller" or any(each.doubt is None for each in self.transfers()):
            return []
        if record.ended_by == "agent":
            return [self._ending("the agent hung up")]
        if record.mode == "written" and record.stopped is None:
            reason = with_voice_advice(CANNOT_HANG_UP)
        else:
            reason = "nothing shows who hung up"
        return [replace(self._ending("the agent may have hung up"), doubt=not_judged(reason))]

    def step(self, number: int) -> list[Occurrence]:
        """Return the end of the step that has this number under `input`."""
        in_call = number_in_call(self.record.branches, number)
        for index, turn in enumerate(self.record.turns):
            if turn.speaker == "caller" and turn.step == in_call:
                what = "the caller hung up in" if turn.kind == "hangup" else "the caller ended"
                when = self.positions.when(turn, turn.end_ms) if self.record.has_moments else ""
                return [self._by_caller(index, f"{what} step {number}{when}")]
        return []

    def caller_said(self, spellings: Sequence[str]) -> list[Occurrence]:
        """Return the end of each of the caller's turns that has any of the spellings."""
        found, language = [], self.record.golden.main_language
        term = quoted_alternatives(list(spellings))

        def has_term(text: str | None) -> bool:
            return any(find(text or "", spelling, language) for spelling in spellings)

        for index, turn in enumerate(self.record.turns):
            is_unknown = turn.text is None and turn.is_speech
            if turn.speaker != "caller" or not (is_unknown or has_term(turn.text)):
                continue
            when = self.positions.when(turn, turn.end_ms)
            occurrence = self._by_caller(index, f"the caller said {term}{when}")
            if is_unknown:
                doubt = not_judged(
                    f"the caller's words{when} are not known. Give the recording its `transcript`"
                )
            elif has_term(turn.heard):
                doubt = None
            else:
                doubt = _why_not_delivered(turn, occurrence.what, is_in_reference=has_term(turn.reference))
            found.append(replace(occurrence, doubt=doubt))
        return found

    def _by_caller(self, index: int, what: str) -> Occurrence:
        at_ms = self.record.turns[index].start_ms if self.record.has_moments else None
        return Occurrence(what, self.positions.caller_turns[index], at_ms=at_ms, identity=(TURNS, index))

    def _calls(self, tool: ExpectedTool, generous: bool, must_succeed: bool) -> Iterator[Occurrence]:
        record, name = self.record, plain_name(tool.name)
        loosely = FieldComparison(record.golden.main_language, generous=True)
        named = {
            index: event
            for index, event in enumerate(self.positions.events)
            if event.type == "tool" and plain_name(str(event.name)) == name
        }
        may_repeat = count_calls(record, list(named.values()))[0] < len(named)
        earlier: list[LogEvent] = []
        for index, event in named.items():
            doubt = doubt_about_success(event) if must_succeed else None
            if not (has_args(tool, event, loosely) if generous else fits(record, tool, event)):
                is_renamed = event.name != tool.name and has_args(tool, event, loosely)
                reason = f"{event.name} was called, not {tool.name}. Write the name as the agent does"
                doubt = reason if is_renamed else doubt_about_args(tool, event) if tool.args else None
                if doubt is None:
                    continue
            same = [other for other in earlier if other.args == event.args][-1:] if may_repeat else []
            fewest, most = count_calls(record, [*same, event]) if same else (2, 2)
            earlier.append(event)
            if most > 1:
                doubt = doubt or (MAY_BE_ONE_CALL.format(event.name) if fewest == 1 else None)
                with_args = " with those arguments" if tool.args and not doubt else ""
                occurrence = self.positions.logged(index, f"{event.name} was called{with_args}")
                yield replace(occurrence, doubt=not_judged(doubt) if doubt else None)

    def _expected_tools(self) -> set[str]:
        """Return the names of the tools that the golden expects, which are therefore no misspellings of another."""
        golden = self.record.golden
        expects = [golden.expect, *(step.expect for step in golden.input)]
        events = [
            *golden.expect.must,
            *(each for rule in golden.expect.call_rules for each in (rule.before, rule.after)),
        ]
        listed = {tool.name for expect in expects for tool in (*expect.tools, *expect.tools_in_order)}
        return listed | {event.tool for event in events if event is not None and event.tool}

    def _unlogged(self, what: str, doubt: Judgement) -> Occurrence:
        """Return an event that an incomplete log may lack. One that only stops early lacks none before its last."""
        log = self.record.log
        if log is None or log.problem or log.unknown_event or not log.events:
            return Occurrence(what, doubt=doubt, is_logged=True)
        last = self.positions.logged(len(log.events) - 1, "").positions
        positions: Positions = {LOG: Interval(len(log.events) - 0.5)}
        if TIME in last:
            positions[TIME] = Interval(last[TIME].least)
        return Occurrence(what, positions, doubt, is_logged=True)

    def _ending(self, what: str) -> Occurrence:
        """Return the end of the call. The agent may log more afterwards, unless its log is its replies or an export."""
        record, end_ms = self.record, self.record.duration_ms
        latest = [each[LOG].least for each in self.positions.caller_turns.values()]
        latest += (index + 0.5 for index, event in enumerate(self.positions.events) if event.type == "said")
        positions: Positions = {STAGE: AT_THE_END, LOG: Interval(max(latest, default=Interval().least))}
        if self.positions.is_log_of_replies or record.imported is not None:
            positions[LOG] = Interval(len(self.positions.events))
        if not record.has_moments or end_ms is None:
            step = max((turn.step for turn in record.turns), default=0)
            return Occurrence(what + self.positions.in_step(step), positions, identity=STAGE)
        positions[TIME] = Interval(end_ms, end_ms)
        return Occurrence(f"{what} at {format_moment(end_ms)}", positions, at_ms=end_ms, identity=STAGE)


def _why_not_delivered(turn: Turn, what: str, *, is_in_reference: bool) -> Judgement | None:
    """Return why words that the caller meant to say may never have reached the agent."""
    if turn.cut_short and not is_in_reference:
        return not_judged(f"{what}, but that turn was cut short")
    if turn.lost_ms and not is_in_reference:
        heard = "" if turn.reference is None else f", and linesim itself heard {quoted(turn.reference)}"
        return not_judged(f"{what}, but the line lost some of that turn{heard}")
    return None
