"""The model of a `when` rule: the steps that the caller takes when the agent asks or tells it something."""

from collections.abc import Sequence
from typing import Annotated, Any, ClassVar, Self

from pydantic import Field, model_validator

from linesim.language.prompts import term_use
from linesim.scenarios.step import MAX_REPEATS, MAX_STEPS, Step, require_hangup_last
from linesim.scenarios.terms import Terms
from linesim.userfiles.validation import OneOrMany, Text, key_error


class WhenRule(Step):
    """A rule that the agent's words fire. It has `steps`, or in short the keys of its only step."""

    short_forms: ClassVar[tuple[str, ...]] = ()

    name: Annotated[Text, Field(max_length=200)] | None = None
    asked: Terms = Field(default=[])
    told: Terms = Field(default=[])
    """These terms fire the rule wherever the agent says them, even in a statement."""
    steps: Annotated[list[Step], OneOrMany, Field(min_length=1, max_length=MAX_STEPS)] = Field(default=[])
    times: int = Field(default=2, ge=1, le=MAX_REPEATS)
    required: bool = False

    @classmethod
    def expand(cls, data: Any) -> Any:
        return data

    @model_validator(mode="after")
    def _validate_action(self) -> Self:
        if not (self.asked or self.told):
            raise ValueError('"asked" is missing: it lists the terms of the question that the rule answers.')
        if not self.steps:
            self.check_action('a rule has "steps", or')
        elif beside := sorted(self._step_keys):
            raise key_error(beside[0], f'"{beside[0]}" cannot go beside "steps". Put it on one of the steps.')
        steps = self.all_steps
        if steps[0].after_ms is not None:
            raise ValueError(
                "a rule fires once the agent has finished, so its first step cannot come over the agent's speech."
            )
        if any(step.before_greeting or step.variants for step in steps):
            raise ValueError(
                '"before_greeting" and "variants" go with the steps under "input", and not a rule\'s.'
            )
        require_hangup_last(steps)
        return self

    @property
    def _step_keys(self) -> set[str]:
        return self.model_fields_set & Step.model_fields.keys()

    @property
    def all_steps(self) -> list[Step]:
        """The steps, whether they are written in short or under `steps`."""
        return self.steps or [Step.model_construct(**{key: getattr(self, key) for key in self._step_keys})]

    @property
    def is_branch(self) -> bool:
        """Whether its steps get numbers of their own in a call.

        A rule with nothing but `asked` and `say` is an answer, which is a further attempt of the step before it.
        """
        options = (key for key in self._step_keys if key != "say")
        return bool(self.steps or self.told or self.required) or any(
            getattr(self, key) != Step.model_fields[key].default for key in options
        )

    def is_fired_by(self, reply: str, language: str) -> bool:
        """A branch needs a question or a request. An answer follows any use of a term but an acknowledgement."""
        firing = {"asks"} if self.is_branch else {"asks", "mentions", "reads back", "states"}
        return self._is_used(reply, language, firing)

    def may_be_asked_by(self, reply: str, language: str) -> bool:
        """Return whether the reply fires the rule, or has a term in wording that may be a request."""
        return self._is_used(reply, language, {"asks", "mentions", "reads back"})

    def _is_used(self, reply: str, language: str, uses: set[str]) -> bool:
        return any(term_use(reply, each, language) in uses for term in self.asked for each in term) or any(
            term_use(reply, each, language) for term in self.told for each in term
        )

    @property
    def label(self) -> str:
        """What reports call the rule."""
        return self.name or (self.asked or self.told)[0][0]


def require_bounded_path(steps: Sequence[Step], rules: Sequence[WhenRule]) -> None:
    """Refuse rules that could together make a call longer than any script may be."""
    most = len(steps) + sum(rule.times * len(rule.all_steps) for rule in rules if rule.is_branch)
    if most > MAX_STEPS:
        raise ValueError(
            f"if every rule fired as often as it may, the call would take {most} steps, and the limit is "
            f'{MAX_STEPS}. Lower "times", or split the golden.',
        )
