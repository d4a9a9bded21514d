"""Keeps the agent from being blamed for what the caller's own `hangup` step kept it from saying or doing."""

from linesim.judges.checks import with_voice_advice
from linesim.record.branches import last_step_under
from linesim.record.call import CallRecord

_NEED_THE_WORDS = ("says", "says_any", "regex", "rubric")
_NEED_THE_END = ("ended_by", "transferred_to")
_SHOW_ACTIONS = ("tools", "tools_in_order", "not_tools", "outcome", "verify")


def cut_step(record: CallRecord) -> int | None:
    """Return the step during whose reply the caller hung up, which is 0 for the greeting."""
    hangup = next((turn for turn in record.turns if turn.kind == "hangup" and turn.over_agent), None)
    if hangup is None:
        return None
    said = (turn.step for turn in record.turns_of("caller") if turn.takes_floor)
    return max(said, default=0)


def withhold_after_hangup(record: CallRecord) -> None:
    """Withdraw each failure that the rest of the call might have mended.

    A text agent always finishes its reply, so a text run cannot show what it does when one is cut off.
    """
    if (hangup := next((turn for turn in record.turns if turn.kind == "hangup"), None)) is None:
        return
    cut = cut_step(record)
    is_uncut = record.mode == "written" and record.golden.input[hangup.step - 1].after is not None
    for check in record.checks:
        is_open = cut is not None and (
            check.step is None or last_step_under(record.branches, check.step) >= cut
        )
        if is_uncut and check.judge in _SHOW_ACTIONS and check.step in (None, hangup.step - 1):
            check.verdict, check.reason = (
                "not_judged",
                with_voice_advice("a text run cannot cut a reply off"),
            )
        elif check.verdict == "broken" and (
            (check.judge in _NEED_THE_END and record.ended_by == "caller")
            or (is_open and check.judge in _NEED_THE_WORDS)
        ):
            check.verdict, check.reason = (
                "not_judged",
                f"the caller hung up at step {hangup.step}; {check.reason}",
            )
