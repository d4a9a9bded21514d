"""The path that a call took through its golden.

Steps are numbered in the order in which the caller took them. A stored golden has the steps of each rule that fired
in their place under `input`, so that judges see one straight list.
"""

from collections.abc import Sequence

from linesim.record.stored import StoredModel
from linesim.scenarios.golden import Golden


class Branch(StoredModel):
    """One firing of a `when` rule."""

    rule: int
    """The rule's index in the golden's `when`."""
    name: str
    after_step: int
    """The step whose reply fired the rule, which is 0 for the greeting."""
    attempt: int = 0
    """The attempt of that step."""
    steps: int = 0
    """How many steps the rule added. A plain answer adds none, since it is a further attempt of the step before."""

    @property
    def numbers(self) -> range:
        """The numbers that the rule's steps have in the call."""
        return range(self.after_step + 1, self.after_step + self.steps + 1)


def with_branches(golden: Golden, branches: Sequence[Branch]) -> Golden:
    """Return a golden as it is written, with the steps of these branches put among its own."""
    steps = list(golden.input)
    for branch in branches:
        if branch.steps:
            steps[branch.after_step : branch.after_step] = golden.when[branch.rule].all_steps
    return golden.model_copy(update={"input": steps})


def without_branches(golden: Golden, branches: Sequence[Branch]) -> Golden:
    """Return a stored call's golden as it was written."""
    steps = [step for number, step in enumerate(golden.input, 1) if branch_of(branches, number) is None]
    return golden.model_copy(update={"input": steps})


def same_branches(changed: Golden, stored: Golden, branches: Sequence[Branch]) -> list[Branch] | None:
    """Return a stored call's branches with the places of their rules in a changed golden.

    Return None if a rule that added steps is gone, or would no longer fire or continue as it did.
    """
    found = []
    for branch in branches:
        was = stored.when[branch.rule]
        same = (
            index
            for index, rule in enumerate(changed.when)
            if (rule.asked, rule.told) == (was.asked, was.told)
        )
        index = min(same, key=lambda index: abs(index - branch.rule), default=None)
        rule = None if index is None else changed.when[index]
        if branch.steps != (len(rule.all_steps) if rule is not None and rule.is_branch else 0):
            return None
        if rule is not None:
            found.append(branch.model_copy(update={"rule": index, "name": rule.label}))
    return found


def branch_of(branches: Sequence[Branch], number: int) -> Branch | None:
    """Return the branch that added the step with this number, or None for a step of `input`."""
    return next((branch for branch in branches if number in branch.numbers), None)


def number_in_call(branches: Sequence[Branch], written: int) -> int:
    """Return the number that a step of `input` has in the call."""
    for branch in branches:
        if branch.after_step < written:
            written += branch.steps
    return written


def number_in_input(branches: Sequence[Branch], number: int) -> int:
    """Return the number under `input` of this step, or of the last such step before it."""
    return number - sum(added <= number for branch in branches for added in branch.numbers)


def index_in_golden(golden: Golden, branches: Sequence[Branch], number: int, rule: int | None = None) -> int:
    """Return the place among `all_steps` of a golden as it is written: of a call's step, or else of a rule's answer."""
    branch = branch_of(branches, number) if rule is None else None
    if (index := rule if branch is None else branch.rule) is None:
        return number_in_input(branches, number) - 1
    first = len(golden.input) + sum(len(each.all_steps) for each in golden.when[:index])
    return first + (0 if branch is None else branch.numbers.index(number))


def last_step_under(branches: Sequence[Branch], number: int) -> int:
    """Return the last step whose reply this step's `expect` covers.

    That of a step of `input` covers the branches that come before the next one.
    """
    if not number or branch_of(branches, number) is not None:
        return number
    return number_in_call(branches, number_in_input(branches, number) + 1) - 1


def written_as(branches: Sequence[Branch], number: int) -> str | None:
    """Say where the golden has a step, or return None if its number says so."""
    if (branch := branch_of(branches, number)) is not None:
        rule = f'rule "{branch.name}"'
        return rule if branch.steps == 1 else f"step {number - branch.after_step} of {rule}"
    written = number_in_input(branches, number)
    return None if written == number else f"step {written} of input"
