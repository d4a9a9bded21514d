"""Decides during a call which `when` rule a reply fires, and keeps the path that the call takes."""

from collections import Counter

from linesim.record.branches import Branch, branch_of, index_in_golden, with_branches, written_as
from linesim.scenarios.golden import Golden
from linesim.scenarios.step import Step


class CallPath:
    """A golden's steps in the order of one call. It grows as rules fire, each of them only so often."""

    def __init__(self, golden: Golden, branches: list[Branch]) -> None:
        """Each rule that fires is added to `branches`, which the conversation keeps for the record."""
        self.golden = self._written = golden
        """The golden with the steps of the rules that have fired so far."""
        self.branches = branches

    def step(self, number: int) -> Step | None:
        steps = self.golden.input
        return steps[number - 1] if 0 < number <= len(steps) else None

    def index(self, number: int, rule: int | None = None) -> int:
        """Return the place of a step, or of a rule's answer, among `all_steps` of the golden as it is written."""
        return index_in_golden(self._written, self.branches, number, rule)

    def is_last(self, number: int) -> bool:
        return number == len(self.golden.input)

    def name(self, number: int) -> str:
        """Name a step so that its writer finds it."""
        place = written_as(self.branches, number)
        return f"step {number} ({place})" if place else f"step {number} of {len(self.golden.input)}"

    @property
    def awaits_question(self) -> bool:
        """Whether a required rule has yet to fire."""
        fired = {branch.rule for branch in self.branches}
        return any(rule.required and index not in fired for index, rule in enumerate(self._written.when))

    def fire(self, reply: str, number: int, attempt: int) -> Branch | None:
        """Fire the first rule that the reply to this step calls for. The steps of a rule are never split up."""
        if (current := branch_of(self.branches, number)) is not None and number != current.numbers[-1]:
            return None
        fired = Counter(branch.rule for branch in self.branches)
        for index, rule in enumerate(self._written.when):
            if fired[index] < rule.times and rule.is_fired_by(reply, self._written.main_language):
                steps = len(rule.all_steps) if rule.is_branch else 0
                branch = Branch(rule=index, name=rule.label, after_step=number, attempt=attempt, steps=steps)
                self.branches.append(branch)
                self.golden = with_branches(self._written, self.branches)
                return branch
        return None
