"""How far a call got, and when. A stage that never came is `not_reached`, and a time not taken is None."""

from collections.abc import Iterator, Sequence
from typing import Literal

from linesim.record.call import CallRecord, Stored, Turn
from linesim.record.events import Event

State = Literal["reached", "not_reached", "not_applicable", "unknown"]

_DIALLING = ("resolve", "connect", "authenticate", "answer")
_CUT = "linesim was stopped before it could tell"


class Stage(Stored):
    stage: str
    state: State
    at_ms: int | None = None
    """On the recording's timeline."""
    took_ms: int | None = None
    by_ms: int | None = None
    """For one that was not timed by itself: it had come by then."""
    note: str | None = None


class AgentStage(Stored):
    stage: str
    ms: float


class Stages(Stored):
    call: str
    stages: list[Stage]
    agent_stages: list[AgentStage] | None
    """As the agent's own log has them, in its order. None if it has none."""


def stages_of(record: CallRecord, events: Sequence[Event]) -> Stages:
    first = {event.type: event.at_ms for event in reversed(events) if event.at_ms is not None}
    if record.mode == "written":
        names = ("resolve", "connect", "answer", "first_media", "greeting")
        opening = [Stage(stage=name, state="not_applicable", note="the call was written") for name in names]
    else:
        opening = [*_dialling(record, first), _first_media(record, first), _greeting(record)]
    timings = record.log.of("timing") if record.log else []
    own = [AgentStage(stage=name, ms=ms) for event in timings for name, ms in event.stages_ms()]
    return Stages(
        call=record.id, stages=[*opening, *_steps(record), _hang_up(record, first)], agent_stages=own or None
    )


def _dialling(record: CallRecord, first: dict[str, int]) -> Iterator[Stage]:
    answered_ms = first.get("answered") if record.answered_ms is None else record.answered_ms
    by_ms = first.get("ringing", first.get("early_media", answered_ms))
    stop = record.stopped
    failed = stop.stage if stop and stop.stage in _DIALLING else None
    for name in ("resolve", "connect"):
        if failed and _DIALLING.index(failed) <= _DIALLING.index(name):
            yield _absent(record, name, why=name == failed)
        elif failed or by_ms is not None:
            yield Stage(stage=name, state="reached", by_ms=by_ms, note="not timed by itself")
        else:
            yield Stage(stage=name, state="unknown" if "dialling" in first else "not_reached")
    if answered_ms is None:
        why = stop.reason if stop and failed not in ("resolve", "connect") else None
        yield Stage(stage="answer", state="not_reached", note=why)
    else:
        took_ms = answered_ms - first["dialling"] if "dialling" in first else None
        yield Stage(stage="answer", state="reached", at_ms=answered_ms, took_ms=took_ms)


def _first_media(record: CallRecord, first: dict[str, int]) -> Stage:
    if record.received is None or not record.received.packets:
        return _absent(record, "first_media", why=record.answered_ms is not None)
    if "first_media" in first:
        return Stage(stage="first_media", state="reached", at_ms=first["first_media"])
    by_ms = min((span.start_ms for span in record.speech), default=record.duration_ms)
    note = f"not timed by itself; {record.received.packets} packets came in all"
    return Stage(stage="first_media", state="reached", by_ms=by_ms, note=note)


def _greeting(record: CallRecord) -> Stage:
    if turn := record.turn("agent", 0):
        return Stage(
            stage="greeting", state="reached", at_ms=turn.start_ms, took_ms=record.timing.greeting_ms
        )
    steps = record.golden.input
    if not record.golden.greeting or (steps and steps[0].before_greeting):
        return Stage(stage="greeting", state="not_applicable", note="the caller did not wait for one")
    return _absent(record, "greeting", why=bool(record.stopped and record.stopped.stage == "speech"))


def _steps(record: CallRecord) -> Iterator[Stage]:
    said = [turn for turn in record.turns_of("caller") if turn.step]
    for number in sorted({*range(1, len(record.golden.input) + 1), *(turn.step for turn in said)}):
        turns = [turn for turn in said if turn.step == number]
        if not turns and record.mode == "written" and record.golden.input[number - 1].is_audio_only:
            yield Stage(stage=f"step_{number}", state="not_applicable", note="it cannot be written")
        elif not turns:
            yield from (_absent(record, f"{name}_{number}") for name in ("step", "reply"))
        for turn in turns:
            suffix = f"{number}.{turn.attempt + 1}" if turn.attempt else str(number)
            took_ms = None if record.mode == "written" else turn.end_ms - turn.start_ms
            note = f"{turn.kind or 'say'}{', cut short' * turn.cut_short}"
            yield Stage(
                stage=f"step_{suffix}", state="reached", at_ms=turn.start_ms, took_ms=took_ms, note=note
            )
            yield _reply(record, turn, f"reply_{suffix}")


def _reply(record: CallRecord, said: Turn, name: str) -> Stage:
    if reply := record.reply_to(said):
        note = "its latency was not measured" if reply.latency_ms is None else None
        return Stage(stage=name, state="reached", at_ms=reply.start_ms, took_ms=reply.latency_ms, note=note)
    steps = record.golden.input
    if not said.takes_floor or (
        said.step <= len(steps) and not record.golden.owes_reply(steps[said.step - 1])
    ):
        return Stage(stage=name, state="not_applicable", note="no reply was owed")
    return _absent(record, name, why=bool(record.stopped and record.stopped.step == said.step))


def _hang_up(record: CallRecord, first: dict[str, int]) -> Stage:
    if record.ended_by is None:
        return _absent(record, "hang_up", why=bool(record.stopped and record.stopped.cause == "disconnected"))
    at_ms = first.get("ended") if record.duration_ms is None else record.duration_ms
    return Stage(stage="hang_up", state="reached", at_ms=at_ms, note=f"by the {record.ended_by}")


def _absent(record: CallRecord, name: str, *, why: bool = False) -> Stage:
    """A record that was cut off has no turns, whatever was said in the call."""
    stop = record.stopped
    if stop and stop.cause in ("interrupted", "fault") and record.duration_ms is None:
        return Stage(stage=name, state="unknown", note=_CUT)
    return Stage(stage=name, state="not_reached", note=stop.reason if stop and why else None)
