"""The kinds of run. Each one chooses which cases the runner places, and how they add up to a verdict."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from linesim.config.project import Project
    from linesim.config.spec import RunSpec
    from linesim.runs.runner import Mode
    from linesim.scenarios.load import LoadedGolden


def create_mode(spec: "RunSpec", project: "Project", goldens: "Sequence[LoadedGolden]") -> "Mode":
    """Return the spec's mode, with its plan resolved. Reports import parts of this package, so the imports are late."""
    if spec.mode == "soak":
        from linesim.runs.modes.soak.mode import SoakMode

        return SoakMode(spec, project, goldens)
    if spec.mode == "margin":
        from linesim.runs.modes.margin.mode import MarginMode

        return MarginMode(spec, project, goldens)
    from linesim.runs.modes.selection.shards import ShardMode
    from linesim.runs.modes.suite import SuiteMode
    from linesim.runs.plan import plan_run

    return (SuiteMode if spec.shard is None else ShardMode)(plan_run(spec, project, goldens))
