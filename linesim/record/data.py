"""What a call's record keeps of its test data, so that it can be placed or judged again on a later day."""

from datetime import date

from pydantic import BaseModel, JsonValue

from linesim.scenarios.unique import Draw


class Verification(BaseModel):
    """What one `verify` expected of the team's backend, and what the backend answered."""

    hook: str
    question: str
    """A digest of the request or the function's name."""
    expected: JsonValue
    answer: JsonValue = None
    problem: str | None = "the backend was not asked"
    """Why there is no answer. It is None if there is one."""


class DataRecord(BaseModel):
    """The values that filled in a call's tags, and what its hooks did."""

    today: date
    row: str | None = None
    """The data file and the line of the call's row."""
    draws: dict[str, Draw] = {}
    """Its unique values, in the order in which they were drawn."""
    has_hooks: bool = False
    pins: list[str] = []
    """The names of the variables from which it took PINs."""
    masked_ms: list[tuple[int, int]] = []
    """The start and the end of each stretch of the recording that was replaced, since it may have had a PIN."""
    returned: dict[str, JsonValue] = {}
    """The values from `setup` that the steps and expectations use, or that it lists under `returns`."""
    verifications: list[Verification] = []
    teardown_problem: str | None = None
