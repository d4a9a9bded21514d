"""The keys with which a golden or a persona says how its calls count towards the run's verdict."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from linesim.userfiles.validation import Share, parse_text

MAX_OWN_ITERATIONS = 1000
_MAX_REASON_LENGTH = 300
_NOT_REASONS = ("", "true", "false", "yes", "no", "on", "off", "null", "~")


def _parse_reason(value: Any) -> str:
    if str(value).strip().lower() in _NOT_REASONS:
        raise ValueError(
            'a quarantine needs a reason, as in "quarantine: The PIN prompt is being rewritten." '
            "To end one, take the key out."
        )
    return parse_text(value)


QuarantineReason = Annotated[str, Field(max_length=_MAX_REASON_LENGTH), BeforeValidator(_parse_reason)]
Iterations = Annotated[int, Field(ge=1, le=MAX_OWN_ITERATIONS)]
PassRate = Annotated[Share, Field(gt=0)]
