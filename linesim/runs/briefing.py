"""What is settled, and said, before a run's first call. Each notice is a label and its text."""

from collections.abc import Iterator, Sequence

from linesim.errors import LinesimError
from linesim.runs.agents import is_demo
from linesim.runs.stage import Request, Stage
from linesim.scenarios.load import LoadedGolden

_DEMO_CONCURRENCY = 2


def about_lines(request: Request, goldens: Sequence[LoadedGolden]) -> Iterator[tuple[str, str]]:
    if not request.voice:
        yield "Line", "none: this run is written. Add --voice for real calls"
    for line in request.lines if request.voice else ():
        own = line.is_unnamed_and_clean and any(found.golden.line is not None for found in goldens)
        yield "Line", line.in_words() + ", but for goldens that name their own" * own


def about_agents(request: Request, stage: Stage) -> Iterator[tuple[str, str]]:
    faults = f", with the fault {' and '.join(request.faults)}" if request.faults else ""
    unasked = not request.agents and request.project.config.default_agent is None
    why = ", since no agent is configured" if unasked else ""
    for name, address in stage.addresses.items():
        if is_demo(request.project, name):
            place = f" at {address}" * request.voice
            yield "Agent", f"the demo agent{place}{faults}{why}"
        else:
            yield "Agent", name if ":" in name else f"{name} at {address}"


def concurrency_of(request: Request, stage: Stage, calls: int, *, followed: bool = False) -> int:
    """One at a time, unless more are asked for, when a person follows along."""
    demo = all(is_demo(request.project, name) for name in stage.addresses)
    usual = _DEMO_CONCURRENCY if demo and not followed else 1
    concurrency = min(request.project.config.run.concurrency or usual, calls)
    if stage.max_calls is not None and concurrency > stage.max_calls:
        raise LinesimError(
            f"The pjsua2 engine holds {stage.max_calls} calls at once. "
            "Lower --concurrency, or use --sip-stack builtin."
        )
    return concurrency
