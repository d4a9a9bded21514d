"""Call records written by hand, for the judges."""

from linesim.judges.alignment import match_log_to_turns
from linesim.judges.evaluator import apply_rules
from linesim.record.call import CallRecord
from linesim.record.turn import Turn
from linesim.scenarios.golden import Golden
from linesim.transports.agent_log.parse import log_from_events
from tests.support.far_end import STARTED

END = {"type": "end"}


def heard(text):
    return {"type": "heard", "text": text}


def said(text):
    return {"type": "said", "text": text}


def tool(name, **args):
    return {"type": "tool", "name": name, "args": args}


def judged(
    steps=("Hello.",), expect=None, *, replies=None, log=None, greeting="Welcome.", golden=None, **facts
):
    """Each step takes ten seconds. A reply is its text, or the fields of its turn."""
    golden = Golden.model_validate(
        {"name": "test", "input": list(steps), "expect": expect or {}, **(golden or {})}
    )
    turns = [Turn(speaker="agent", step=0, start_ms=0, end_ms=1000, text=greeting)]
    for number, reply in enumerate(replies or ["All right."] * len(steps), 1):
        at = number * 10_000
        turns.append(
            Turn(
                speaker="caller",
                kind=golden.input[number - 1].action,
                step=number,
                start_ms=at,
                end_ms=at + 2000,
                text=golden.input[number - 1].text,
            )
        )
        if reply is not None:
            fields = {"text": "All right.", "latency_ms": 1000} | (
                reply if isinstance(reply, dict) else {"text": reply}
            )
            turns.append(Turn(speaker="agent", step=number, start_ms=at + 3000, end_ms=at + 5000, **fields))
    record = CallRecord(
        **{"id": "id", "name": "test", "agent": "agent", "seed": 0, "iteration": 1, "ended_by": "caller"}
        | facts,
        started=STARTED,
        golden=golden,
        turns=turns,
        log=None if log is None else log_from_events(log),
    )
    match_log_to_turns(record)
    apply_rules(record)
    return record


def check(record, judge):
    (only,) = [check for check in record.checks if check.judge == judge]
    return only
