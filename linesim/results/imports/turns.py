"""Makes the turns of an imported call from what each side said, and finds the caller's lines that got no reply."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from linesim.caller.turns import agent_turn
from linesim.errors import LinesimError
from linesim.language.dialogue_acts import read_reply
from linesim.language.fillers import announces_wait, is_backchannel, is_wordless
from linesim.record.log import AgentLog
from linesim.record.turn import Phrase, Turn
from linesim.scenarios.step import MAX_STEPS
from linesim.transcripts.overlaps import caller_turns
from linesim.transcripts.utterance import Utterance

# A caller who is silent for less than this may only be thinking. After a question it is the agent's turn sooner.
_WAITING_MS, _WAITING_AFTER_QUESTION_MS = 5000, 2000


@dataclass
class CallerSide:
    """The caller's turns, each with the utterances that it is made of. A backchannel has the step that it is in."""

    turns: list[tuple[Turn, list[Utterance]]] = field(default_factory=list)
    unanswered_ms: dict[int, int] = field(default_factory=dict)


def read_caller_side(utterances: Sequence[Utterance], duration_ms: int | None) -> CallerSide:
    """Return the caller's turns. Every utterance must have a start. One with no text is a sound without words."""
    side, step = CallerSide(), 0
    replies = [each for each in utterances if each.speaker == "agent"]
    for found in caller_turns(utterances):
        for index, parts in enumerate(_split_at_waits(found.parts)):
            text = " ".join(part.text for part in parts if part.text)
            kind = ("say" if index else found.kind) if text else "cough"
            is_incidental = kind in ("backchannel", "cough")
            step += not is_incidental
            start_ms = parts[0].start_ms or 0
            turn = Turn(
                speaker="caller",
                step=step,
                kind=kind,
                start_ms=start_ms,
                end_ms=max(start_ms, parts[-1].end_ms or parts[-1].start_ms or 0),
                text=text or None,
                over_agent=kind != "say",
            )
            side.turns.append((turn, parts))
    if step > MAX_STEPS:
        raise LinesimError(f"the caller has over {MAX_STEPS} turns. Split it into single calls.")
    said = [(turn, parts) for turn, parts in side.turns if turn.takes_floor]
    starts = [*(turn.start_ms for turn, _ in said[1:]), duration_ms]
    for (turn, parts), until_ms in zip(said, starts, strict=False):
        if until_ms is None or parts[-1].end_ms is None:
            continue
        is_answered = any(
            (each.start_ms or 0) < until_ms and (each.end_ms or each.start_ms or 0) >= turn.end_ms
            for each in replies
        )
        asked = next((each.text for each in reversed(replies) if (each.start_ms or 0) < turn.start_ms), "")
        if not is_answered and _is_wait(parts[-1], until_ms) and _is_owed_reply(parts[-1].text, asked):
            side.unanswered_ms[turn.step] = until_ms - turn.end_ms
    return side


def transcript_turns(utterances: Sequence[Utterance], side: CallerSide) -> list[Turn]:
    """Return both sides' turns in the transcript's order. A reply is timed only if the end of its prompt is known."""
    beginning = {id(parts[0]): (turn, parts) for turn, parts in side.turns}
    turns: list[Turn] = []
    prompt, is_timed = None, False
    reply: list[Utterance] = []
    reply_index = 0

    def close_reply() -> None:
        if reply:
            turn = agent_turn([_phrase(each) for each in reply], prompt)
            turn.cut_short = reply[-1].cut_off
            if not is_timed:
                turn.latency_ms = turn.answer_ms = None
            turns.insert(reply_index, turn)
            reply.clear()

    for each in utterances:
        if each.speaker == "agent":
            reply_index = reply_index if reply else len(turns)
            reply.append(each)
        elif id(each) in beginning:
            turn, parts = beginning[id(each)]
            if turn.takes_floor:
                close_reply()
                prompt, is_timed = turn, parts[-1].end_ms is not None
            turns.append(turn)
    close_reply()
    return turns


def settle_replies(turns: Sequence[Turn], unanswered: Sequence[int], *, all_timed: bool) -> list[bool]:
    """Take the time off each reply that nobody waited for, and return whether each step's reply should have one.

    With `all_timed`, a reply that has no latency ended before the caller did, and is no reply to that step.
    """
    owed = []
    replies = {turn.step: turn for turn in turns if turn.speaker == "agent"}
    for said in (turn for turn in turns if turn.speaker == "caller" and turn.takes_floor):
        if (reply := replies.get(said.step)) is None:
            owed.append(said.step in unanswered)
            continue
        before = replies.get(said.step - 1)
        is_reprompt = reply.phrases and read_reply(reply.phrases[0].text or "").asks_if_there
        is_due = not announces_wait(said.text or "") and not (
            is_reprompt and not _is_owed_reply(said.text or "", (before and before.text) or "")
        )
        if not is_due:
            reply.latency_ms = reply.answer_ms = None
        owed.append(is_due and (reply.latency_ms is not None or not all_timed))
    return owed


def place_in_log(side: CallerSide, log: AgentLog) -> None:
    """Note where each of the caller's turns begins in the log that its words are from."""
    heard = iter([(index, event) for index, event in enumerate(log.events) if event.type == "heard"])
    for turn, parts in side.turns:
        words = parts[0].text.split()
        turn.log_index = next((index for index, event in heard if (event.text or "").split() == words), None)


def _split_at_waits(parts: Sequence[Utterance]) -> Iterator[list[Utterance]]:
    group = [parts[0]]
    for before, after in pairwise(parts):
        if _is_wait(before, after.start_ms or 0):
            yield group
            group = []
        group.append(after)
    yield group


def _is_wait(said: Utterance, until_ms: int) -> bool:
    least_ms = _WAITING_AFTER_QUESTION_MS if said.text.endswith("?") else _WAITING_MS
    return said.end_ms is not None and until_ms - said.end_ms >= least_ms


def _is_owed_reply(line: str, asked: str) -> bool:
    """An "okay" is owed a reply only as an answer. A goodbye and a "hold on" are owed none."""
    if announces_wait(line) or read_reply(line).says_goodbye or read_reply(asked).says_goodbye:
        return False
    if announces_wait(asked) and not line.endswith("?"):
        return False
    is_acknowledgement = is_backchannel(line) or is_wordless(line) or line.lower().startswith("thank")
    return not is_acknowledgement or read_reply(asked).awaits_answer


def _phrase(said: Utterance) -> Phrase:
    start_ms = said.start_ms or 0
    # A phrase without a known end must still end after the turn that it follows at once.
    return Phrase(start_ms=start_ms, end_ms=said.end_ms or start_ms + 1, text=said.text)
