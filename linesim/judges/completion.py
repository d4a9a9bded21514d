"""The judges of how a call went as a whole: `completed`, `ended_by` and `transferred_to`."""

import re
from collections.abc import Iterator
from urllib.parse import unquote

from linesim.formatting import format_moment
from linesim.judges.branches import unfinished_path
from linesim.judges.checks import (
    Judgement,
    Scope,
    broken,
    held,
    not_judged,
    quoted,
    rule,
    screener_answer,
    with_voice_advice,
)
from linesim.judges.hangup import cut_step
from linesim.judges.imported import imported_completion
from linesim.judges.overload import shared_full_machine
from linesim.language.fillers import announces_wait
from linesim.record.call import CallRecord, Check, Stop
from linesim.record.turn import Turn

CANNOT_HANG_UP = 'this text agent cannot hang up (a function can, with "hang_up")'


@rule("completed")
def completed(record: CallRecord) -> Iterator[Check]:
    yield _completed(record).as_check("completed", record.stopped.step if record.stopped else None)


@rule("ended_by")
def ended_by(record: CallRecord) -> Iterator[Check]:
    if (expected := record.golden.expect.ended_by) is not None:
        yield _ending(record, expected).as_check("ended_by")


@rule("transferred_to")
def transferred_to(record: CallRecord) -> Iterator[Check]:
    if (expected := record.golden.expect.transferred_to) is not None:
        yield _transfer(record, expected).as_check("transferred_to")


def fail_refused_call(record: CallRecord) -> None:
    """Mark a judged call as broken if the agent refused it or left it unanswered, as a soak does."""
    if record.stopped is not None and record.stopped.is_refusal and not shared_full_machine(record):
        for check in record.checks:
            if check.judge == "completed":
                check.verdict = record.verdict = "broken"


def _completed(record: CallRecord) -> Judgement:
    if record.imported is not None:
        return imported_completion(record)
    if record.stopped is not None:
        stop = record.stopped
        return broken(_timed_reason(record, stop)) if stop.blames_agent else not_judged(stop.reason)
    if unfinished := unfinished_path(record):
        return unfinished
    golden, steps = record.golden, len(record.golden.input)
    if record.mode == "written":  # A text run stops at the first reply that is missing.
        return held("every step was sent and answered") if record.turns else not_judged("no step was sent")
    if golden.pickup == "screener" and not screener_answer(record):
        return not_judged("a sound came after the screener's question, but no words were found in it")
    if golden.pickup != "hello" and not golden.input:
        return held(f"the agent called, and got {golden.pickup}")
    if any(record.turn("caller", number) is None for number in range(1, steps + 1)):
        return not_judged("the record lacks some of the steps")
    may_just_leave = record.ended_by == "agent" and golden.expect.agent_leaves
    answered = golden.input[:-1] if may_just_leave else golden.input
    owed = [0] if golden.greeting and not golden.input[0].before_greeting else []
    owed += [number for number, step in enumerate(answered, 1) if golden.owes_reply(step)]
    for number in owed:
        if not Scope(record, golden.expect, number).replies() and number != cut_step(record):
            when = f"after step {number}" if number else "for a greeting"
            return not_judged(f"a sound came {when}, but no words of a reply were found in it")
    last = record.turns[-1] if owed and record.ended_by == "caller" else None
    # Only a stored call can end so, since a caller waits after a filler.
    if last is not None and last.speaker == "agent" and last.step in owed and _ends_in_filler(last):
        when = format_moment(last.end_ms)
        return not_judged(
            f"the caller hung up after the agent asked it to wait at {when}. Place the call again"
        )
    return held("every step was said and answered")


def _ends_in_filler(reply: Turn) -> bool:
    return announces_wait((reply.phrases[-1].text if reply.phrases else reply.text) or "")


def _timed_reason(record: CallRecord, stop: Stop) -> str:
    """Add the moment at which a spoken call went wrong. The reason for a hold has its own."""
    if record.mode == "written" or stop.cause == "on_hold":
        return stop.reason
    if stop.cause in ("hung_up", "disconnected"):
        return f"{stop.reason}{_when_ended(record, ' (the call ended at {})')}"
    since_ms = max((turn.end_ms for turn in record.turns_of("caller")), default=record.answered_ms or 0)
    return f"{stop.reason} (the caller waited from {format_moment(since_ms)})"


def _when_ended(record: CallRecord, template: str) -> str:
    is_timed = record.mode == "spoken" and record.duration_ms is not None
    return template.format(format_moment(record.duration_ms or 0)) if is_timed else ""


def _ending(record: CallRecord, expected: str) -> Judgement:
    if record.mode == "written" and record.ended_by is None and record.stopped is None:
        return not_judged(with_voice_advice(CANNOT_HANG_UP))
    if record.ended_by is None or (record.stopped is not None and record.ended_by == "caller"):
        return not_judged("the call did not come to its end")
    if (destination := transfer_destination(record)) is not None:
        if expected == "agent" and record.golden.expect.transferred_to is not None:
            return held("the agent left the call by the transfer")
        return broken(f"the {expected} did not hang up: {describe_transfer(record, destination)}")
    if record.ended_by == expected:
        return held(f"the {expected} hung up")
    if expected == "agent":
        return broken(f"the agent never hung up{_when_ended(record, ', so the caller did at {}')}")
    return broken(f"the agent hung up{_when_ended(record, ' at {}')}, and not the caller")


def _transfer(record: CallRecord, expected: str) -> Judgement:
    if (destination := transfer_destination(record)) is not None:
        if is_destination(expected, destination):
            return held(describe_transfer(record, destination))
        return broken(f"{describe_transfer(record, destination)}, not to {expected}")
    if (unseen := why_transfer_is_unseen(record)) is not None:
        return unseen
    return broken(
        f"the call was not transferred to {expected}{_when_ended(record, ' before it ended at {}')}"
    )


def why_transfer_is_unseen(record: CallRecord) -> Judgement | None:
    """Return the judgement for a call that shows no transfer's destination, but may have been transferred."""
    if record.mode == "written":
        return not_judged(with_voice_advice("a transfer shows only in a spoken call"))
    if record.log is not None and record.log.of("transfer"):
        if (logged := record.log.transferred_to) is None:
            return not_judged('the "transfer" event in the agent\'s log names no destination in "to"')
        if record.ended_by != "agent":
            return not_judged(
                f"the agent's log has a transfer to {quoted(logged)}, but the agent did not leave the call. "
                "In a test call, have it hang up once it has logged the transfer"
            )
    if record.imported is not None and not record.shows_transfers:
        return not_judged("nothing shows whether the call was transferred, and to where")
    if not _shows_transfers(record):
        return not_judged(
            f"no transfer was seen, but a call over {record.transport} does not show every one. Have the agent "
            'log {"type": "transfer", "to": ...} and then hang up (see --agent-log)'
        )
    return None


def _shows_transfers(record: CallRecord) -> bool:
    return record.shows_transfers or record.transport == "sip"


def transfer_destination(record: CallRecord) -> str | None:
    """Return where the call went. The log's word counts only if the agent left a call that cannot show it."""
    if record.transferred_to is not None:
        return record.transferred_to
    if (
        record.log is None
        or record.mode == "written"
        or record.ended_by != "agent"
        or _shows_transfers(record)
    ):
        return None
    return record.log.transferred_to


def describe_transfer(record: CallRecord, destination: str) -> str:
    if record.transferred_to is not None:
        return f"the call was transferred to {destination}"
    return f"the agent's log says that the call was transferred to {quoted(destination)}"


def is_destination(expected: str, actual: str) -> bool:
    """Return whether the addresses match. A user or a number alone matches at any host."""
    (user, host), (actual_user, actual_host) = _destination(expected), _destination(actual)
    return user == actual_user and host in ("", actual_host, actual_host.rpartition(":")[0])


def _destination(address: str) -> tuple[str, str]:
    bare = re.sub(r"^.*<|>.*$|\?.*$", "", address.strip().lower())
    user, _, host = re.sub(r"^(sips?|tel):", "", bare).partition("@")
    user = unquote(user.partition(";")[0])
    return re.sub(r"\D", "", user) if re.fullmatch(r"[-+(). \d]+", user) else user, host.partition(";")[0]
