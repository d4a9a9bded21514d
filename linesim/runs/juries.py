"""Sets the judges of a run up, so that a missing key or function is found before any call is placed."""

import contextlib
from collections.abc import AsyncIterator, Sequence

from linesim.config.project import Project
from linesim.config.secrets import UnsetVariable
from linesim.errors import LinesimError
from linesim.judges.jury import Jury, needs_model
from linesim.judges.model import ModelJudge
from linesim.llm.models import CAPABLE_MODEL, open_model
from linesim.record.store import private_home
from linesim.scenarios.golden import Golden
from linesim.userfiles.code import UserFunction


@contextlib.asynccontextmanager
async def open_jury(project: Project, goldens: Sequence[Golden]) -> AsyncIterator[Jury]:
    goldens = [golden for golden in goldens if not golden.draft]
    for location in {location for golden in goldens for location in golden.expect.python}:
        UserFunction.load(location, project.folder)
    judge = _model_judge(project, next(filter(needs_model, goldens), None))
    try:
        yield Jury(judge, project.folder)
    finally:
        if judge.model is not None:
            await judge.model.close()


def _model_judge(project: Project, needing: Golden | None) -> ModelJudge:
    run = project.config.run
    if needing is None or not run.model_judge:
        return ModelJudge(None)
    try:
        model = open_model(project.secrets.fill(run.judge_model or CAPABLE_MODEL), project.secrets)
    except UnsetVariable as error:
        if run.allow_missing_credentials:
            return ModelJudge(None, absence=str(error).partition(".")[0])
        raise LinesimError(
            f'"{needing.name}" needs a model to judge it, and {error} Or name another with --judge-model, '
            "or skip such checks with --no-model-judge."
        ) from None
    return ModelJudge(model, private_home(project.folder) / "verdicts")
