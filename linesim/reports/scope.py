"""Says that a run checked only a part of its suite, so that no report of it reads as a pass of the whole."""

from linesim.record.run import Run


def scope_note(run: Run) -> str | None:
    if run.setup.failures_of is not None:
        return (
            f"This repeated only the failures of run {run.setup.failures_of}. "
            "It shows neither that the suite holds nor that a pass rate is met."
        )
    if (shard := run.setup.shard) is None:
        return None
    empty = ", which has no golden that could fail the run" if run.is_idle_shard else ""
    return f"This is only shard {shard}{empty}. `linesim runs merge` gives the suite's verdict."


def scope_label(run: Run) -> str | None:
    """Return the same in a few words."""
    if run.setup.failures_of is not None:
        return f"only the failures of {run.setup.failures_of}"
    return None if run.setup.shard is None else f"only shard {run.setup.shard}"
