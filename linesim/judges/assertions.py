"""The built-in judges that wait on a model or on the user's code: `rubric`, `assert` and `python`."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from rapidfuzz.distance import Levenshtein

from linesim.errors import LinesimError
from linesim.judges.actions import log_unreadable, tools_unreadable
from linesim.judges.checks import (
    LEFT_OUT,
    Judgement,
    broken,
    held,
    in_judge_thread,
    not_judged,
    quoted,
    scopes,
    skipped,
)
from linesim.judges.protocol import Judge
from linesim.judges.terms import judge_pattern, judge_term
from linesim.judges.timing import measure_interval
from linesim.language.matching import find, same_value
from linesim.language.spoken_dates import say_date
from linesim.language.values import values
from linesim.language.words import words
from linesim.record.call import CallRecord, Check, Verdict
from linesim.record.pins import without_pins
from linesim.record.turn import Turn
from linesim.scenarios.expect import Assertion, Expect, ReplyExpect
from linesim.scenarios.expressions import as_date
from linesim.scenarios.golden import Golden
from linesim.scenarios.matchers import rubrics_in
from linesim.userfiles.functions import UserFunction, UserFunctionFailed
from linesim.userfiles.loaders import resolve_path
from linesim.userfiles.patterns import PatternTimeout, search

_DEFAULT_DISTANCE = 5
_TIMEOUT_S = 60
_OPPOSITE: dict[Verdict, Verdict] = {"held": "broken", "broken": "held"}
_LEAST_MET_FIRST: tuple[Verdict, ...] = ("broken", "not_judged", "held")
_ISO_DATE = re.compile(r"\b\d{4}-\d\d-\d\d\b")
_ANY_PART = r"\b\w{{0,40}}?{}\w*"
_STEM = r"\b{}(?!n['’o]t\b|less)[^\W\d_]+"


class RubricJudge(Judge):
    """Puts each `rubric`, and each `$rubric` in a field's place, to the model."""

    name, settings, needs = "rubric", None, frozenset({"transcript", "model"})

    async def check(self, record: CallRecord, recording: Path | None) -> list[Check]:
        model, checks = self.context.model, []
        for scope in scopes(record):
            about = f"Of the agent's reply to step {scope.step}: " if scope.step else ""
            if scope.step and scope.last_step != scope.step:
                about = f"Of the agent's replies to steps {scope.step} to {scope.last_step}: "
            rubrics: list[tuple[str, Judgement | None]] = [
                (about + text, None) for text in scope.expect.rubric
            ]
            for source, text in _field_rubrics(scope.expect):
                rubrics.append((text, tools_unreadable(scope) if source == "tool" else log_unreadable(scope)))
            for text, unreadable in rubrics:
                if model.model is not None and (unreadable or scope.is_left_out):
                    checks.append(scope.check(self.name, unreadable or LEFT_OUT))
                else:
                    checks.append(await model.check(self.name, text, record, scope.step))
        return checks


class AssertJudge(Judge):
    """Checks a promptfoo-style `assert` list against the agent's last reply."""

    name, settings = "assert", None

    async def check(self, record: CallRecord, recording: Path | None) -> list[Check]:
        golden, checks = record.golden, []
        for assertion in golden.assertions:
            check = await self._check_one(assertion, record)
            if assertion.negated:  # What was not judged stays so.
                check.verdict = _OPPOSITE.get(check.verdict, check.verdict)
            check.decides = assertion.weight > 0 and golden.threshold is None
            checks.append(check)
        if checks and golden.threshold is not None:
            checks.append(_weighted_score(golden.assertions, checks, golden.threshold).as_check("threshold"))
        return checks

    async def _check_one(self, assertion: Assertion, record: CallRecord) -> Check:
        said = [turn for turn in record.turns_of("caller") if turn.takes_floor]
        reply = record.reply_to(said[-1]) if said else None
        if assertion.unsupported:
            judgement = not_judged(assertion.unsupported)
        elif reply is None or reply.text is None:
            judgement = not_judged("there is no reply to hold it against")
        elif assertion.kind == "llm-rubric":
            rubric = f"Of the agent's last reply: {assertion.texts[0]}"
            return await self.context.model.check(assertion.type, rubric, record)
        elif assertion.kind == "python":
            judgement = await self._call_function(assertion, reply.text, record)
        elif assertion.kind == "latency":
            judgement = _judge_latency(assertion, reply, record)
        else:
            judgement = await in_judge_thread(_judge_text, assertion, reply, record)
        return judgement.as_check(assertion.type)

    async def _call_function(self, assertion: Assertion, output: str, record: CallRecord) -> Judgement:
        golden, secrets = record.golden, self.context.model.secrets
        folder = self.context.folder / Path(record.source or "golden").parent
        file, _, name = assertion.texts[0].partition(".py:")
        location = f"{resolve_path(f'{file}.py' if name else file, folder).resolve()}:{name or 'get_assert'}"
        prompt = next((step.text for step in reversed(golden.input) if not step.hangup), None)
        context = {"vars": golden.vars, "prompt": prompt, "test": {"vars": golden.vars}}
        try:
            function = UserFunction.load(location, folder)
            result = await function.call(_TIMEOUT_S, secrets.redact(output), secrets.redact_all(context))
        except LinesimError as error:
            return not_judged(str(error))
        return _judge_result(result, assertion.threshold)


class PythonJudge(Judge):
    """Calls the user's own functions with the record as plain, redacted data, as call.json has it."""

    name, settings = "python", None

    async def check(self, record: CallRecord, recording: Path | None) -> list[Check]:
        return [(await self._call(each, record)).as_check(self.name) for each in record.golden.expect.python]

    async def _call(self, location: str, record: CallRecord) -> Judgement:
        secrets = self.context.model.secrets
        data = await in_judge_thread(
            lambda: secrets.redact_all(without_pins(record, secrets).model_dump(mode="json"))
        )
        try:
            result = await UserFunction.load(location, self.context.folder).call(_TIMEOUT_S, data)
        except LinesimError as failure:
            asserted = isinstance(failure, UserFunctionFailed) and isinstance(failure.error, AssertionError)
            return broken(str(failure)) if asserted else not_judged(str(failure))
        has_reason = isinstance(result, tuple) and len(result) == 2
        passed, reason = result if has_reason else (result, f"it returned {result!r:.80}")
        if not isinstance(passed, bool):  # A function that forgot to return has checked nothing.
            return not_judged(f"{location}: {reason}. It should return True or False, or that and a reason")
        return Judgement("held" if passed else "broken", f"{location}: {reason}")


def has_rubric(golden: Golden) -> bool:
    expects = [*(step.expect for step in golden.all_steps), golden.expect]
    asserts_rubric = any(assertion.kind == "llm-rubric" for assertion in golden.assertions)
    return asserts_rubric or any(expect.rubric or any(_field_rubrics(expect)) for expect in expects)


def _field_rubrics(expect: ReplyExpect) -> Iterator[tuple[str, str]]:
    """Yield each rubric that stands in a field's place, after the type of the event that has the field."""
    for tool in (*expect.tools, *expect.tools_in_order):
        for path, rubric in rubrics_in(tool.args):
            yield "tool", f'Of the argument "{path}" with which the agent called {tool.name}: {rubric}'
    for path, rubric in rubrics_in(expect.outcome if isinstance(expect, Expect) else None):
        yield "outcome", f'Of the field "{path}" in the agent\'s last outcome: {rubric}'


def _weighted_score(assertions: list[Assertion], checks: list[Check], threshold: float) -> Judgement:
    weights: dict[Verdict, float] = dict.fromkeys(("held", "broken", "not_judged", "skipped"), 0.0)
    for assertion, check in zip(assertions, checks, strict=True):
        weights[check.verdict] += assertion.weight
    if not (total := sum(weights.values()) - weights["skipped"]):
        return skipped("no assertion counts")
    score, best = weights["held"] / total, 1 - weights["broken"] / total
    failed = "".join(f"; {check.judge}: {check.reason}" for check in checks if check.verdict != "held")
    reason = f"the score is {score:.2f} against {threshold:g}{failed}"
    if score < threshold <= best:
        return not_judged(reason, next((check.cause for check in checks if check.cause), None))
    return held(reason) if score >= threshold else broken(reason)


def _judge_latency(assertion: Assertion, reply: Turn, record: CallRecord) -> Judgement:
    said, budget = record.prompt_of(reply), assertion.threshold or 0
    if said is None or reply.latency_ms is None:
        return not_judged("the reply was not timed")
    wait = measure_interval(
        record, reply.step, said.end_ms, said.end_ms + reply.latency_ms, "the reply took {}"
    )
    if wait.value is None:
        return not_judged(wait.description, wait.cause)
    reason = f"{wait.description}, against {budget:g} ms"
    if wait.least <= budget < wait.most:
        return not_judged(reason, wait.cause)
    return held(reason) if wait.most <= budget else broken(reason)


def _judge_text(assertion: Assertion, reply: Turn, record: CallRecord) -> Judgement:
    output = reply.text or ""
    judgement = _judge_speech(assertion, reply, record) if record.mode == "spoken" else None
    try:
        verdict = judgement.verdict if judgement else "held" if _met_in_text(assertion, output) else "broken"
    except PatternTimeout as error:
        return not_judged(str(error))
    if verdict == "broken" and (worded := _with_dates_in_words(assertion, record)) is not None:
        judgement = _judge_speech(worded, reply, record)
        verdict = judgement.verdict if judgement else verdict
    if judgement is not None and verdict == "not_judged":
        return judgement
    reason = f"the reply was {quoted(output)}"
    if assertion.value is not None:
        reason = f"{json.dumps(assertion.value, ensure_ascii=False)[:200]}, and {reason}"
    return Judgement(verdict, reason)


def _with_dates_in_words(assertion: Assertion, record: CallRecord) -> Assertion | None:
    """Return a `not-` assertion of a filled-in golden with its dates as `not` has them, which finds any wording."""
    data, kind = record.test_data, assertion.kind
    if data is None or not assertion.negated or not ("contains" in kind or kind in ("equals", "starts-with")):
        return None
    if kind == "equals" and not isinstance(assertion.value, str):
        return None

    def in_words(found: re.Match[str]) -> str:
        day = as_date(found[0])
        return found[0] if day is None else say_date(day, data.today, record.golden.main_language)

    texts = [_ISO_DATE.sub(in_words, text) for text in assertion.texts]
    if not (dated := [text for text in texts if text not in assertion.texts]):
        return None
    value = dated if kind.endswith("-any") else texts if kind.endswith("-all") else texts[0]
    return assertion.model_copy(update={"value": value})


def _met_in_text(assertion: Assertion, output: str) -> bool:
    kind, value = assertion.kind, assertion.value
    if kind == "is-json" or (kind == "equals" and isinstance(value, dict | list)):
        try:
            return bool(json.loads(output) == value or kind == "is-json")
        except (ValueError, RecursionError):
            return False
    if kind == "equals":
        return output == (value if isinstance(value, str) else json.dumps(value))
    texts = assertion.texts
    if kind == "starts-with":
        return output.startswith(texts[0])
    if kind == "regex":
        return search(texts[0], output) is not None
    if kind == "levenshtein":
        limit = _DEFAULT_DISTANCE if assertion.threshold is None else assertion.threshold
        return Levenshtein.distance(output, texts[0]) <= limit
    found = (
        text.casefold() in output.casefold() if kind.startswith("i") else text in output for text in texts
    )
    return any(found) if kind.endswith("-any") else all(found)


def _judge_speech(assertion: Assertion, reply: Turn, record: CallRecord) -> Judgement | None:
    """Case, punctuation and the form of values are the recogniser's choice, so the evidence is weighed as for `says`.

    Return None for a type that compares characters even in a transcript.
    """
    kind, output, language = assertion.kind, reply.text or "", record.golden.main_language
    if kind == "regex":
        return judge_pattern(record, [reply], assertion.texts[0])
    if "contains" in kind:
        terms = (
            [text, *_longer_words(text, output, language, assertion.negated)] for text in assertion.texts
        )
        judgements = (judge_term(record, [reply], term, generous=assertion.negated) for term in terms)
        choose = max if kind.endswith("-any") else min
        return choose(judgements, key=lambda judgement: _LEAST_MET_FIRST.index(judgement.verdict))
    if kind not in ("equals", "starts-with") or not isinstance(text := assertion.value, str):
        return None
    found = find(output, text, language)
    is_first = found is not None and not words(output[: found.start], language)
    if same_value(text, output, language) if kind == "equals" else is_first:
        return held(output)
    if found is None and judge_term(record, [reply], [text], generous=False).verdict != "broken":
        return not_judged(f"our transcript may be wrong about {quoted(text)}: {quoted(output)}", "recogniser")
    return broken(output)


def _longer_words(text: str, output: str, language: str, forbidden: bool) -> list[str]:
    """Return the first words of the output that have the text as a part, since promptfoo users write stems.

    Only an ending may be added to a text that is expected, and not one that negates it or changes a value.
    """
    if not text.strip() or (not forbidden and values(text, language)):
        return []
    pattern = _ANY_PART if forbidden else _STEM
    found = re.search(pattern.format(re.escape(text)), output, re.IGNORECASE)
    return [found[0]] if found else []


def _judge_result(result: Any, threshold: float | None) -> Judgement:
    """Read True or False, a score, or a dict with `pass` and perhaps `score` and `reason`."""
    given = result if isinstance(result, dict) else {"pass" if isinstance(result, bool) else "score": result}
    passed, score = given.get("pass", given.get("pass_")), given.get("score")
    if isinstance(score, int | float) and (passed is None or (passed is True and threshold is not None)):
        passed = score > 0 if threshold is None else score >= threshold
    if not isinstance(passed, bool):
        return not_judged(f"the function returned {result!r:.80}, which is no verdict")
    reason = str(given.get("reason") or f"the function returned {result!r:.80}")
    return held(reason) if passed else broken(reason)
