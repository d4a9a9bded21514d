"""`retrieval` and `repeats`: what the agent looked up, and what it should have remembered."""

from collections.abc import Iterator
from typing import Any

from linesim.judges.actions import if_complete, unreadable
from linesim.judges.checks import Finding, Scope, quoted, scopes, unseen
from linesim.record.call import CallRecord, Check
from linesim.record.run import worst
from linesim.scenarios.expect import Retrieval
from linesim.speech.questions import asks_for, questions
from linesim.speech.spoken import base_language
from linesim.speech.words import contains

Scores = dict[str, float | None]

_ENGLISH_ONLY = "linesim finds a repeated question only in English"


def retrieval(record: CallRecord) -> Iterator[Check]:
    for scope in scopes(record):
        if scope.expect.retrieval is not None:
            yield scope.check("retrieval", unreadable(scope) or _retrieval(scope, scope.expect.retrieval))


def repeats(record: CallRecord) -> Iterator[Check]:
    findings = [_asked_again(record, label, value) for label, value in record.golden.facts.items()]
    if findings:
        told = [finding for finding in findings if finding is not None]
        if record.persona is None:  # A persona has its facts to tell them, and may never be asked for one.
            told += _uncheckable(record)
        elif base_language(record.golden.main_language) != "en":
            told = [("skipped", _ENGLISH_ONLY)]
        verdict = worst(finding[0] for finding in told)
        reason = next((why for found, why in told if found == verdict), "the caller told none of its facts")
        yield Check(judge="repeats", verdict=verdict, reason=reason)


def _uncheckable(record: CallRecord) -> Iterator[Finding]:
    """Yields a finding for whatever keeps a golden's facts from ever being checked."""
    golden, language = record.golden, record.golden.main_language
    if base_language(language) != "en":
        yield "not_judged", f"{_ENGLISH_ONLY}. Use a `rubric` in place of `facts`"
    lines = [
        *(line or "" for step in golden.input for line in (step.text, *step.variants)),
        *(when.say for when in golden.when),
    ]
    for label, value in golden.facts.items():
        if record.variant is None and not any(contains(line, value, language) for line in lines):
            yield "not_judged", f"no step says {quoted(value)}. Write the fact {label} as the caller says it"


def _retrieval(scope: Scope, wanted: Retrieval) -> Finding:
    log, found = (
        scope.record.log,
        _scores([getattr(event, "documents", None) for event in scope.events("retrieved") or []]),
    )
    if found is None:
        return "not_judged", 'a "retrieved" event needs "documents": a list of {id, score}'
    if lacking := [name for name in wanted.ids if name not in found]:
        return if_complete(
            scope.record,
            ("broken", f"{', '.join(lacking)} was not retrieved (got: {', '.join(found) or 'nothing'})"),
        )
    scores = {name: score for name, score in found.items() if score is not None}
    if len(scores) < len(found) and (wanted.least_score is not None or wanted.none_above is not None):
        return "not_judged", "the log gives no score for some of the documents"
    if wanted.least_score is not None:
        for name in wanted.ids or [max(scores, key=scores.__getitem__, default="")]:
            if name not in scores or scores[name] < wanted.least_score:
                low = (
                    f"{name} scored {scores[name]:g}, under {wanted.least_score:g}"
                    if name
                    else "nothing was retrieved"
                )
                return if_complete(scope.record, ("broken", low))
    if wanted.none_above is not None:
        for name, score in scores.items():
            if score > wanted.none_above and name not in wanted.ids:
                return "broken", f"{name} scored {score:g}, over {wanted.none_above:g}"
        if log is not None and not log.of("retrieved"):
            return unseen(
                scope.record,
                'the log has no "retrieved" event. Log one with no documents when nothing was found',
            )
        return if_complete(scope.record, ("held", f"nothing else scored over {wanted.none_above:g}"))
    return "held", f"retrieved {', '.join(found)}"


def _scores(retrievals: list[Any]) -> Scores | None:
    """Each document's best score. None if the events cannot be read."""
    scores: Scores = {}
    for documents in retrievals:
        if not isinstance(documents, list):
            return None
        for document in documents:
            name, score = (
                (document.get("id"), document.get("score"))
                if isinstance(document, dict)
                else (document, None)
            )
            if name is None or not isinstance(score, int | float | None):
                return None
            known = [each for each in (scores.get(str(name)), score) if each is not None]
            scores[str(name)] = max(known, default=None)
    return scores


def _asked_again(record: CallRecord, label: str, value: str) -> Finding | None:
    """None if the agent never got the fact: one that misheard may rightly ask again, and so may a read-back."""
    language, told = record.golden.main_language, None
    for turn in record.turns:
        if turn.speaker == "caller":
            got = turn.heard if record.log is not None and record.log.of("heard") else turn.text
            told = told or (turn if turn.is_words and contains(got or "", value, language) else None)
        elif told is not None and turn.text is None:
            return "not_judged", "the agent's speech was not transcribed"
        elif told is not None and not contains(turn.text or "", value, language):
            for question in questions(turn.text or ""):
                if asks_for(question, label):
                    return (
                        "broken",
                        f"the agent asked {quoted(question)} after step {told.step} had told it {quoted(value)}",
                    )
    return None if told is None else ("held", "the agent asked for nothing that it had been told")
