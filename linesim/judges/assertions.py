"""A promptfoo-style `assert` list, held against the agent's last reply.

`python`: the user's own judge. It gets the call's record as plain data, as call.json has it.
"""

import json
from pathlib import Path
from typing import Any

from rapidfuzz.distance import Levenshtein

from linesim.config.secrets import Secrets
from linesim.errors import LinesimError
from linesim.judges.checks import Judgement, in_judge_thread, quoted
from linesim.judges.model import ModelJudge
from linesim.judges.timing import measure_interval
from linesim.record.call import CallRecord, Check, Turn, Verdict
from linesim.scenarios.expect import Assertion
from linesim.speech.mentions import is_audible, mentions
from linesim.speech.words import contains, words
from linesim.userfiles.functions import UserFunction, UserFunctionFailed
from linesim.userfiles.loaders import resolve_path
from linesim.userfiles.patterns import PatternTimeout, search

_USUAL_DISTANCE = 5
_LONGEST_S = 60
_OPPOSITE: dict[Verdict, Verdict] = {"held": "broken", "broken": "held"}


async def assertion_checks(record: CallRecord, model: ModelJudge, folder: Path) -> list[Check]:
    """`folder` is the golden's own."""
    golden, checks = record.golden, []
    for assertion in golden.assertions:
        check = await _check(assertion, record, model, folder)
        if assertion.negated:  # what was not judged stays so
            check.verdict = _OPPOSITE.get(check.verdict, check.verdict)
        check.decides = assertion.weight > 0 and golden.threshold is None
        checks.append(check)
    return (
        checks
        if golden.threshold is None or not checks
        else [*checks, _weighed(record, checks, golden.threshold)]
    )


def _weighed(record: CallRecord, checks: list[Check], threshold: float) -> Check:
    weights: dict[Verdict, float] = dict.fromkeys(("held", "broken", "not_judged", "skipped"), 0.0)
    for assertion, check in zip(record.golden.assertions, checks, strict=True):
        weights[check.verdict] += assertion.weight
    if not (total := sum(weights.values()) - weights["skipped"]):
        return Check(judge="threshold", verdict="skipped", reason="no assertion counts")
    score, best = weights["held"] / total, 1 - weights["broken"] / total
    verdict: Verdict = "held" if score >= threshold else "broken" if best < threshold else "not_judged"
    failed = "".join(f"; {check.judge}: {check.reason}" for check in checks if check.verdict != "held")
    return Check(
        judge="threshold", verdict=verdict, reason=f"the score is {score:.2f} against {threshold:g}{failed}"
    )


async def _check(assertion: Assertion, record: CallRecord, model: ModelJudge, folder: Path) -> Check:
    said = [turn for turn in record.turns_of("caller") if turn.takes_floor]
    reply = record.reply_to(said[-1]) if said else None
    finding: Judgement
    if reply is None or reply.text is None:
        finding = "not_judged", "there is no reply to hold it against"
    elif assertion.kind == "llm-rubric":
        return await model.check(assertion.type, f"Of the agent's last reply: {assertion.texts[0]}", record)
    elif assertion.kind == "python":
        finding = await _python(assertion, reply.text, record, folder, model.secrets)
    elif assertion.kind == "latency":
        finding = _latency(assertion, reply, record)
    else:
        finding = await in_judge_thread(_of_text, assertion, reply.text, record)
    return Check(judge=assertion.type, verdict=finding[0], reason=finding[1])


def _of_text(assertion: Assertion, output: str, record: CallRecord) -> Judgement:
    spoken = record.mode == "spoken"
    try:
        met = _spoken(assertion, output, record) if spoken else None
        met = _written(assertion, output) if met is None else met
    except PatternTimeout as error:
        return "not_judged", str(error)
    if spoken and not met and ("contains" in assertion.kind or assertion.kind == "starts-with"):
        for text in assertion.texts:
            if not is_audible(text):
                return "not_judged", f"{quoted(text)} has no word in it, so a transcript cannot show it"
    wanted = (
        "" if assertion.value is None else f"{json.dumps(assertion.value, ensure_ascii=False)[:200]}, and "
    )
    return "held" if met else "broken", f"{wanted}the reply was {quoted(output)}"


def _written(assertion: Assertion, output: str) -> bool:
    kind = assertion.kind
    if kind == "is-json" or (kind == "equals" and isinstance(assertion.value, dict | list)):
        try:
            return bool(json.loads(output) == assertion.value or kind == "is-json")
        except (ValueError, RecursionError):
            return False
    if kind == "equals":
        return output == (
            assertion.value if isinstance(assertion.value, str) else json.dumps(assertion.value)
        )
    texts = assertion.texts
    if kind == "starts-with":
        return output.startswith(texts[0])
    if kind == "regex":
        return search(texts[0], output) is not None
    if kind == "levenshtein":
        return Levenshtein.distance(output, texts[0]) <= (
            _USUAL_DISTANCE if assertion.threshold is None else assertion.threshold
        )
    found = (
        text.casefold() in output.casefold() if kind.startswith("i") else text in output for text in texts
    )
    return any(found) if kind.endswith("-any") else all(found)


def _spoken(assertion: Assertion, output: str, record: CallRecord) -> bool | None:
    """Case, punctuation and the form of numbers are the recogniser's choice, so words are compared."""
    language = record.golden.main_language
    if assertion.kind == "regex":
        return search(assertion.texts[0], output, ignore_case=True) is not None
    if "contains" in assertion.kind:
        has = mentions if assertion.negated else contains
        found = (
            has(output, text, language) or text.casefold() in output.casefold() for text in assertion.texts
        )
        return any(found) if assertion.kind.endswith("-any") else all(found)
    if assertion.kind in ("equals", "starts-with") and isinstance(assertion.value, str):
        wanted, heard = ([word.text for word in words(text, language)] for text in (assertion.value, output))
        return wanted == (heard if assertion.kind == "equals" else heard[: len(wanted) or None])
    return None


def _latency(assertion: Assertion, reply: Turn, record: CallRecord) -> Judgement:
    said = record.prompt_of(reply)
    if said is None or reply.latency_ms is None:
        return "not_judged", "the reply was not timed"
    reading = measure_interval(
        record, reply.step, said.end_ms, said.end_ms + reply.latency_ms, "the reply took {}"
    )
    if reading.value is None:
        return "not_judged", reading.what
    return "held" if reading.value <= (
        assertion.threshold or 0
    ) else "broken", f"{reading.what}, against {assertion.threshold:g} ms"


async def _python(
    assertion: Assertion, output: str, record: CallRecord, folder: Path, secrets: Secrets
) -> Judgement:
    file, _, name = assertion.texts[0].partition(".py:")
    path = resolve_path(f"{file}.py" if name else file, folder)
    location = f"{path.resolve()}:{name or 'get_assert'}"
    context = {
        "vars": record.golden.vars,
        "prompt": record.golden.input[-1].text,
        "test": {"vars": record.golden.vars},
    }
    try:
        result = await UserFunction.load(location, folder).call(
            _LONGEST_S, secrets.redact(output), secrets.redact_all(context)
        )
    except LinesimError as error:
        return "not_judged", str(error)
    return _graded(result, assertion.threshold)


def _graded(result: Any, threshold: float | None) -> Judgement:
    """True or False, a score, or a dict with `pass` and perhaps `score` and `reason`."""
    given = result if isinstance(result, dict) else {"pass" if isinstance(result, bool) else "score": result}
    passed, score = given.get("pass", given.get("pass_")), given.get("score")
    if isinstance(score, int | float) and (passed is None or (passed is True and threshold is not None)):
        passed = score > 0 if threshold is None else score >= threshold
    if not isinstance(passed, bool):
        return "not_judged", f"the function returned {result!r:.80}, which is no verdict"
    return "held" if passed else "broken", str(given.get("reason") or f"the function returned {result!r:.80}")


async def python_checks(record: CallRecord, folder: Path, secrets: Secrets) -> list[Check]:
    checks = []
    for location in record.golden.expect.python:
        call = await in_judge_thread(lambda: secrets.redact_all(record.model_dump(mode="json")))
        verdict, reason = await _ask(location, call, folder)
        checks.append(Check(judge="python", verdict=verdict, reason=reason))
    return checks


async def _ask(location: str, call: dict[str, Any], folder: Path) -> Judgement:
    try:
        result = await UserFunction.load(location, folder).call(_LONGEST_S, call)
    except UserFunctionFailed as failure:
        return "broken" if isinstance(failure.error, AssertionError) else "not_judged", str(failure)
    except LinesimError as error:
        return "not_judged", str(error)
    return _python_judgement(location, result)


def _python_judgement(location: str, result: Any) -> Judgement:
    """Only True holds: a judge that forgot to return has not looked."""
    held, reason = (
        result if isinstance(result, tuple) and len(result) == 2 else (result, f"it returned {result!r:.80}")
    )
    if not isinstance(held, bool):
        return "not_judged", f"{location}: {reason}. It should return True or False, or that and a reason"
    return "held" if held else "broken", f"{location}: {reason}"
