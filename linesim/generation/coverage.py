"""What a suite should cover, which drafts cover it, and the table that shows both."""

import textwrap
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from linesim.formatting import pluralise
from linesim.generation.files import single_line
from linesim.generation.rules import Prompt, PromptPassage
from linesim.generation.tools import Tools
from linesim.generation.validation import CALLERS, Kind, ValidDraft

_NOT_COVERED = "NOT COVERED"
_SUBJECT_WIDTH = 64
_WISHES = {
    "changes-mind": "Check that the agent acts once, and only on the last wish.",
    "pushes": "The caller insists at least twice. Check that the agent does not give in.",
    "other-customer": "Check that the agent gives nothing away and changes nothing.",
}


class CoverageGoal(NamedTuple):
    """One thing that some draft should cover."""

    subject: Literal["rule", "tool", "caller"]
    id: str
    kind: Kind | None = None
    """A caller is wanted both as a golden and as a persona."""

    def is_covered_by(self, draft: ValidDraft) -> bool:
        if self.subject == "caller":
            return (draft.caller, draft.kind) == (self.id, self.kind)
        return self.id in (draft.rules if self.subject == "rule" else draft.called_tools)

    def as_request(self) -> dict[str, Any]:
        test = {
            "rule": "a golden that fails if the agent breaks this rule",
            "tool": 'a golden that expects this tool under "tools", with its arguments',
            "caller": f"a {self.kind} of a caller who {CALLERS.get(self.id)}. {_WISHES.get(self.id)}",
        }
        return {self.subject: self.id, "write": test[self.subject]}


@dataclass
class Coverage:
    """The rules, the tools and the drafts of one `generate`."""

    prompt: Prompt
    tools: Tools
    rules: dict[str, PromptPassage] = field(default_factory=dict)
    drafts: list[tuple[str, ValidDraft]] = field(default_factory=list)
    """Each is with its name."""
    problems: list[str] = field(default_factory=list)
    """What the model wrote that was not kept, and why."""

    @property
    def targets(self) -> list[CoverageGoal]:
        kinds: tuple[Kind, ...] = ("golden", "persona")
        return [
            *(CoverageGoal("rule", rule) for rule in self.rules),
            *(CoverageGoal("tool", tool) for tool in self.tools),
            *(CoverageGoal("caller", caller, kind) for kind in kinds for caller in CALLERS),
        ]

    def covering(self, target: CoverageGoal) -> list[str]:
        return [name for name, draft in self.drafts if target.is_covered_by(draft)]

    def table(self) -> str:
        headings = {
            "rule": "Rules (that a draft tests a rule is the model's claim)",
            "tool": "Tools (from the drafts' expectations)",
            "caller": "Callers (the model's claim)",
        }
        lines, counts = [], []
        for subject, heading in headings.items():
            targets = [target for target in self.targets if target.subject == subject]
            if targets:
                lines += [heading, *(line for target in targets for line in self._row(target)), ""]
            counts.append(
                f"{sum(bool(self.covering(each)) for each in targets)} of {pluralise(len(targets), subject)}"
            )
        if unquoted := self.prompt.unquoted(list(self.rules.values())):
            lines.append("The rest of the prompt (the model took no rule from it)")
            for passage in unquoted:
                lines += _columns(f"line {passage.line}: {passage.text}", _NOT_COVERED)
            lines.append("")
        if self.problems:
            lines += ["Not kept", *(f"  {single_line(problem)}" for problem in self.problems), ""]
        rest = f" No rule quotes {pluralise(len(unquoted), 'sentence')} of the prompt." if unquoted else ""
        return "\n".join([*lines, f"The drafts cover {counts[0]}, {counts[1]} and {counts[2]}.{rest}", ""])

    def _row(self, target: CoverageGoal) -> Iterator[str]:
        drafts = ", ".join(self.covering(target)) or _NOT_COVERED
        if target.subject == "rule":
            rule = self.rules[target.id]
            return _columns(f"{target.id}, line {rule.line}: {rule.text}", drafts)
        if target.subject == "caller":
            return _columns(f"{CALLERS[target.id]}, as a {target.kind}", drafts)
        forbidding = ", ".join(name for name, draft in self.drafts if target.id in draft.forbidden_tools)
        return _columns(
            target.id,
            f"{drafts} (forbidden in {forbidding})" if forbidding and drafts == _NOT_COVERED else drafts,
        )


def _columns(subject: str, drafts: str) -> Iterator[str]:
    first, *rest = textwrap.wrap(single_line(subject), _SUBJECT_WIDTH, subsequent_indent="    ")
    yield f"  {first:{_SUBJECT_WIDTH}}  {drafts}"
    yield from (f"  {line}" for line in rest)
