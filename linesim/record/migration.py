"""Gives codes to the stops, checks and retries of records that were stored before those codes existed.

This is the only code that reads meaning from the words of a reason. The patterns are the first release's wordings,
so they must not change when a message is reworded.
"""

import re
from typing import Any

_LOCAL_DIAL_FAILURE = re.compile(r"no fault of the agent's|^no UDP port could be opened|^ca_file ")
_CHECK_CAUSES = (
    ("not_judged", "clock", "linesim's own clock"),
    ("not_judged", "recogniser", "our recogniser|our two transcripts|our mishearing|but the agent logged"),
    ("not_judged", "redacted", "^it depends on a secret"),
    ("skipped", "nothing_to_measure", "^nothing in the call is measured by it$"),
)


def migrate_stop(data: Any) -> Any:
    """Add `dial_cause` to a stored stop that has no such key. Return anything else unchanged."""
    if not isinstance(data, dict) or "dial_cause" in data or data.get("cause") != "unreachable":
        return data
    return data | {"dial_cause": "local" if _LOCAL_DIAL_FAILURE.search(str(data.get("reason"))) else "remote"}


def migrate_retry(data: Any) -> Any:
    """Add `impairment` to a stored retry that has no such key. Return anything else unchanged."""
    if isinstance(data, dict) and "impairment" not in data and str(data.get("what")).startswith("only "):
        return data | {"impairment": data["what"].removeprefix("only ")}
    return data


def migrate_check(data: Any) -> Any:
    """Add `cause` to a stored check that has no such key. Return anything else unchanged."""
    if isinstance(data, dict) and "cause" not in data:
        for verdict, cause, wording in _CHECK_CAUSES:
            if data.get("verdict") == verdict and re.search(wording, str(data.get("reason"))):
                return data | {"cause": cause}
    return data
