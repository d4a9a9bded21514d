"""`python`: the user's own judge. It gets the call's record as plain data, as call.json has it."""

from pathlib import Path
from typing import Any

from linesim.config.secrets import Secrets
from linesim.errors import LinesimError
from linesim.judges.background import off_loop
from linesim.judges.checks import Finding
from linesim.record.call import CallRecord, Check
from linesim.userfiles.code import UserFunction, UserFunctionFailed

_LONGEST_S = 60


async def own_checks(record: CallRecord, folder: Path, secrets: Secrets) -> list[Check]:
    checks = []
    for location in record.golden.expect.python:
        call = await off_loop(lambda: secrets.strike_all(record.model_dump(mode="json")))
        verdict, reason = await _ask(location, call, folder)
        checks.append(Check(judge="python", verdict=verdict, reason=reason))
    return checks


async def _ask(location: str, call: dict[str, Any], folder: Path) -> Finding:
    try:
        result = await UserFunction.load(location, folder).call(_LONGEST_S, call)
    except UserFunctionFailed as failure:
        return "broken" if isinstance(failure.error, AssertionError) else "not_judged", str(failure)
    except LinesimError as error:
        return "not_judged", str(error)
    return _finding(location, result)


def _finding(location: str, result: Any) -> Finding:
    """Only True holds: a judge that forgot to return has not looked."""
    held, reason = (
        result if isinstance(result, tuple) and len(result) == 2 else (result, f"it returned {result!r:.80}")
    )
    if not isinstance(held, bool):
        return "not_judged", f"{location}: {reason}. It should return True or False, or that and a reason"
    return "held" if held else "broken", f"{location}: {reason}"
