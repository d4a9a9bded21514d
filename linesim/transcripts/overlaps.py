"""Groups a caller's utterances into turns, and tells which of them were said over the agent, and when."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import Literal

from linesim.audio.detector import STOP_MS, Span
from linesim.language.dialogue_acts import read_reply
from linesim.language.fillers import invites_caller, is_backchannel, is_wordless
from linesim.language.sentences import sentences
from linesim.transcripts.notes import breaks_off, cuts_in, pressed_keys, split_notes
from linesim.transcripts.utterance import MS_PER_LETTER, Utterance

TurnKind = Literal["say", "interrupt", "backchannel"]

MAX_PAUSE_MS = 10_000
"""After a longer silence, what the caller says is a new turn."""

_TIMED_SHARE = 0.7  # An export may lack the end of a few of its utterances.
_EARLY_REPLY_MS = 500  # A reply that begins this close to the end of the agent's speech does not cut it off.
_AGENT_PAUSE_MS = 1500  # The agent that goes on within this time had not given up its turn.
_TALKS_ON_MS = 1000
_LONGEST_MURMUR_MS = 1200


@dataclass
class CallerTurn:
    """What the caller said before the agent took over, or over the agent."""

    kind: TurnKind
    parts: list[Utterance]
    after_ms: int | None = None
    """For a turn over the agent, this counts from the start of its reply, or from the end of a backchannel in it."""
    is_continued: bool = False
    """Whether the caller spoke again before the agent did."""


def caller_turns(utterances: Sequence[Utterance]) -> list[CallerTurn]:
    """Return the turns of the speaker "caller". Without the times at which speech ends, the wording must decide."""
    ends = sum(each.end_ms is not None for each in utterances)
    if all(each.start_ms is not None for each in utterances) and ends > _TIMED_SHARE * len(utterances):
        return _timed_turns(sorted(utterances, key=_start))
    return _untimed_turns(utterances)


def _timed_turns(utterances: Sequence[Utterance]) -> list[CallerTurn]:
    turns: list[CallerTurn] = []
    agent = _joined([each for each in utterances if each.speaker != "caller"])
    floor = Span(-1, -1)  # This is the caller's last turn that was no backchannel.
    for said in (each for each in utterances if each.speaker == "caller"):
        last = turns[-1] if turns else None
        reply = [
            each
            for each in agent
            if floor.start_ms < _start(each) <= _start(said) and _end(each) > floor.end_ms
        ]
        gap_ms = _start(said) - _end(last.parts[-1]) if last else 0
        has_keys = bool(last and (pressed_keys(said.text) or pressed_keys(last.parts[-1].text)))
        if last is not None and last.kind != "backchannel" and (not reply or gap_ms < STOP_MS):
            if gap_ms <= MAX_PAUSE_MS and not has_keys:
                last.parts.append(said)
            else:
                last.is_continued = bool(agent)
                turns.append(CallerTurn("say", [said]))
        elif not reply:
            turns.append(CallerTurn("say", [said]))
        else:
            following = next((each for each in agent if _start(each) > _start(said)), None)
            kind = _timed_kind(said, reply[-1], following, utterances)
            parts = [said]
            if last is not None and last.kind == "backchannel" and kind != "backchannel" and gap_ms < STOP_MS:
                parts = [*turns.pop().parts, said]  # The "okay" began a sentence.
                kind = _timed_kind(replace(said, start_ms=_start(parts[0])), reply[-1], following, utterances)
                last = turns[-1] if turns else None
            since_ms = _end(last.parts[-1]) if last and last.kind == "backchannel" else _start(reply[0])
            turns.append(
                CallerTurn(kind, parts, None if kind == "say" else max(_start(parts[0]) - since_ms, 0))
            )
        if turns[-1].kind != "backchannel":
            floor = Span(_start(turns[-1].parts[0]), _end(said))
    return turns


def _timed_kind(
    said: Utterance, current: Utterance, following: Utterance | None, utterances: Sequence[Utterance]
) -> TurnKind:
    """`current` is the agent's speech that began last before the caller's, and `following` is its next."""
    words, overlap_ms = split_notes(said.text)[0], _end(current) - _start(said)
    is_cut = overlap_ms > 0 and (current.cut_off or breaks_off(current.text))
    is_murmur = is_wordless(words) or (not said.text and _end(said) - _start(said) <= _LONGEST_MURMUR_MS)
    if not (is_murmur or is_backchannel(words)):
        return "interrupt" if is_cut or overlap_ms > _EARLY_REPLY_MS or cuts_in(said.text) else "say"
    if _end(current) - _end(said) >= _TALKS_ON_MS:
        return "backchannel"
    if _asks(current.text):
        return "say"
    goes_on = following is not None and _start(following) - _end(current) < _AGENT_PAUSE_MS
    if overlap_ms > _EARLY_REPLY_MS or is_cut or (overlap_ms > 0 and is_murmur):
        return "backchannel"
    if following is not None and goes_on and _start(following) < _end(said) + _EARLY_REPLY_MS // 2:
        return "backchannel"  # The agent went on too soon to be replying.
    return (
        "backchannel" if goes_on and (is_murmur or _is_unfinished(current, following, utterances)) else "say"
    )


def _untimed_turns(utterances: Sequence[Utterance]) -> list[CallerTurn]:
    turns: list[CallerTurn] = []
    reply: list[Utterance] = []  # The agent has said this since the caller last spoke.
    has_agent = any(each.speaker != "caller" for each in utterances)
    for said, following in zip_longest(utterances, utterances[1:]):
        if said.speaker != "caller":
            reply.append(said)
            continue
        kind = _untimed_kind(said, reply[-1], following, utterances) if reply else "say"
        if turns and not reply:
            turns[-1].is_continued = has_agent
        turns.append(CallerTurn(kind, [said], None if kind == "say" else _time_into(reply, said)))
        reply = []
    return turns


def _untimed_kind(
    said: Utterance, current: Utterance, following: Utterance | None, utterances: Sequence[Utterance]
) -> TurnKind:
    words, is_cut = split_notes(said.text)[0], current.cut_off or breaks_off(current.text)
    if not (is_wordless(words) or is_backchannel(words)):
        return "interrupt" if is_cut or cuts_in(said.text) else "say"
    goes_on = following is not None and following.speaker != "caller"
    if _asks(current.text) or not goes_on:
        return "say"
    is_over = is_wordless(words) or is_cut or _is_unfinished(current, following, utterances)
    return "backchannel" if is_over else "say"


def _asks(text: str) -> bool:
    """Return whether the agent's last sentence asks for an answer, with or without a question mark."""
    return invites_caller(text) or any(read_reply(last).awaits_answer for last in sentences(text)[-1:])


def _is_unfinished(current: Utterance, following: Utterance | None, utterances: Sequence[Utterance]) -> bool:
    """Return whether the agent's sentence goes on after the caller's words. Unpunctuated text cannot show that."""
    if following is None or re.search(r"(?<!\.\.)[.?!।]\W*$", current.text[-20:]):
        return False
    is_punctuated = any(each.text[:1].isupper() for each in utterances if each.speaker != "caller")
    goes_on = following.text[:1].islower() or following.text.startswith(("...", "…", "-", "—"))
    return current.text.endswith((",", "...", "…")) or (is_punctuated and goes_on)


def _time_into(reply: Sequence[Utterance], said: Utterance) -> int:
    """Estimate how long the agent had spoken from the length of its words, and from when each side began."""
    spoken_ms = MS_PER_LETTER * sum(len(split_notes(each.text)[0]) for each in reply)
    if said.start_ms is None or reply[0].start_ms is None or said.start_ms <= reply[0].start_ms:
        return spoken_ms
    return min(spoken_ms, said.start_ms - reply[0].start_ms)


def _joined(utterances: Sequence[Utterance]) -> list[Utterance]:
    """Join speech across the breaths in it, but not past a question, since a quick answer may come between."""
    joined: list[Utterance] = []
    for each in utterances:
        last = joined[-1] if joined else None
        if last is not None and _start(each) - _end(last) < (
            _EARLY_REPLY_MS if "?" in last.text[-2:] else STOP_MS
        ):
            text, end_ms = f"{last.text} {each.text}", max(_end(last), _end(each))
            joined[-1] = replace(last, text=text, end_ms=end_ms, cut_off=each.cut_off)
        else:
            joined.append(each)
    return joined


def _start(utterance: Utterance) -> int:
    return utterance.start_ms or 0


def _end(utterance: Utterance) -> int:
    return utterance.end_ms or _start(utterance)
