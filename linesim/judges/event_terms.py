"""Lists the terms that the rules under `never` and `must` look for in the agent's speech."""

from collections.abc import Iterator
from itertools import chain

from linesim.judges.evidence import Term
from linesim.scenarios.call_rules import AgentEvent, CallRule
from linesim.scenarios.expect import Expect


def term_of(event: AgentEvent, *, generous: bool) -> Term | None:
    """Return any of the event's wordings as one term, or None if the event is not one of the agent's speech."""
    if event.regex is not None:
        return Term(pattern=event.regex, forbidden=generous)
    spellings = [spelling for term in event.says for spelling in term]
    return Term(spellings, forbidden=generous) if spellings else None


def for_each_term(rule: CallRule) -> list[CallRule]:
    """Return one rule for each term under the rule's own `says`, which lists them as `says` and `not` do."""
    return [rule.model_copy(update={"says": [term]}) for term in rule.says] or [rule]


def events_of(rule: CallRule, *, is_forbidden: bool) -> list[tuple[AgentEvent | None, bool]]:
    """Return the rule's own event, its `after` and its `before`, and whether to look for each generously.

    An event is looked for generously where missing it could only let the rule hold.
    """
    return [(rule, is_forbidden), (rule.after, is_forbidden), (rule.before, not is_forbidden)]


def terms_in_rules(expect: Expect) -> Iterator[Term]:
    for rules, is_forbidden in ((expect.never, True), (expect.must, False)):
        for rule in chain.from_iterable(map(for_each_term, rules)):
            for event, generous in events_of(rule, is_forbidden=is_forbidden):
                if event is not None and (term := term_of(event, generous=generous)) is not None:
                    yield term
