"""A fault that a voice judge found in the agent's speech."""

from pydantic import BaseModel


class Finding(BaseModel):
    """One fault, and the time in the recording at which it began."""

    kind: str
    """It is one of the judge's kinds of fault, such as `gaps`."""
    at_ms: int
    step: int
    """The step whose reply has the fault. The greeting is step 0."""
    reason: str
    """What was heard, without the time."""
    usual_cause: str
