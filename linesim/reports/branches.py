"""Describes the path that a call took through its golden's `when` rules, and the rules that a run never used."""

from collections.abc import Iterator, Sequence

from linesim.record.branches import number_in_input
from linesim.record.call import CallSummary
from linesim.reports.text import first_items

_MAX_NAMED = 8


def describe_path(call: CallSummary) -> str | None:
    """List the steps in the order taken, each with its place in the golden. It is None if no rule fired."""
    if not call.branches:
        return None
    parts, added = [], {number for branch in call.branches for number in branch.numbers}
    for number in sorted({0, *(turn.step for turn in call.turns_of("caller"))}):
        if number and number not in added:
            parts.append(f"{number} input {number_in_input(call.branches, number)}")
        for branch in (each for each in call.branches if each.after_step == number):
            numbers = "-".join(map(str, dict.fromkeys([*branch.numbers[:1], *branch.numbers[-1:]])))
            parts.append(f'{numbers} rule "{branch.name}"'.strip())
    return " > ".join(parts)


def unfired_rule_notes(calls: Sequence[CallSummary]) -> Iterator[str]:
    """Yield a note on the rules that fired in none of the calls whose goldens have them."""
    fired = {(call.name, branch.name) for call in calls for branch in call.branches}
    goldens: dict[str, dict[str, None]] = {}
    for call in calls:
        for name in call.unfired_rules if call.turns else ():
            if (call.name, name) not in fired:
                goldens.setdefault(name, {})[call.name] = None
    rules = [
        f'"{name}" ({", ".join(first_items(list(each), 3, "{} more"))})' for name, each in goldens.items()
    ]
    if rules:
        yield f"These `when` rules never fired: {', '.join(first_items(rules, _MAX_NAMED, '{} more'))}"
