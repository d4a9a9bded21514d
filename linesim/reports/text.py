"""Wording that the reports share."""

import re

from linesim.record.call import CallSummary, Check

_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def printable(text: str) -> str:
    """Without the characters that would drive a terminal, or that XML cannot hold."""
    return _UNPRINTABLE.sub("\ufffd", text)


def one_line(text: str) -> str:
    return " ".join(printable(text).split())


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


def title(check: Check) -> str:
    return f"{check.judge}, step {check.step}" if check.step and check.judge != "completed" else check.judge


def troubles(call: CallSummary) -> list[Check]:
    """The checks behind a verdict other than held. Where a script stopped short, that is the whole story."""
    deciding = [check for check in call.checks if check.decides]
    broken = [check for check in deciding if check.verdict == "broken"]
    unjudged = [check for check in deciding if check.verdict == "not_judged"]
    if any(check.judge == "completed" for check in broken + unjudged):
        unjudged = [check for check in unjudged if check.judge == "completed"]
    return broken + unjudged


def explanation(call: CallSummary, check: Check) -> str | None:
    """For a step that the agent misheard: whether anybody could have heard it."""
    if check.judge != "heard" or check.verdict != "broken":
        return None
    for other in call.checks:
        if other.judge == "intelligible" and other.step == check.step:
            if other.verdict == "held":
                return "our reference listener understood the same audio"
            if other.verdict == "broken":
                return f"our reference listener failed too: {other.reason}"
    return None


def conversation(call: CallSummary) -> list[tuple[str, str]]:
    """Who, and what."""
    lines: list[tuple[str, str]] = []
    for turn in call.turns:
        text = turn.text or ("(a recording)" if turn.speaker == "caller" else "(not transcribed)")
        lines.append((turn.speaker, text + " (cut short)" * turn.cut_short))
        if turn.heard is not None:
            lines.append(("heard as", turn.heard))
    return lines
