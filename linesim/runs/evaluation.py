"""Sets up the judges of a run, so that a missing key or function is found before any call is placed."""

import contextlib
from collections.abc import AsyncIterator, Sequence
from pathlib import Path

from linesim.config.project import Project
from linesim.config.secrets import UnsetVariable
from linesim.errors import LinesimError
from linesim.judges.alignment import match_log_to_turns
from linesim.judges.evaluator import Evaluator, apply_rules, needs_model
from linesim.judges.model import ModelJudge
from linesim.llm.registry import DEFAULT_JUDGE_MODEL, open_model
from linesim.record.call import CallRecord
from linesim.record.store import private_home
from linesim.runs.transcription import Transcriber
from linesim.scenarios.defaults import with_project_expect
from linesim.scenarios.golden import Golden
from linesim.userfiles.functions import UserFunction


@contextlib.asynccontextmanager
async def open_evaluator(project: Project, goldens: Sequence[Golden]) -> AsyncIterator[Evaluator]:
    goldens = [with_project_expect(golden, project.config.expect) for golden in goldens if not golden.draft]
    for location in {location for golden in goldens for location in golden.expect.python}:
        UserFunction.load(location, project.folder)
    judge = _model_judge(project, next(filter(needs_model, goldens), None))
    try:
        yield Evaluator(judge, project.folder, project.config.run.black_box)
    finally:
        if judge.model is not None:
            await judge.model.close()


async def transcribe_and_judge(record: CallRecord, recording: Path, transcriber: Transcriber) -> None:
    """Transcribe a recorded call and apply the rules to it, in the steps that a run takes."""
    await transcriber.transcribe(record, recording)
    match_log_to_turns(record)
    await transcriber.retranscribe(record, recording)
    apply_rules(record)


def _model_judge(project: Project, needing: Golden | None) -> ModelJudge:
    """Return a judge with the model that the user named. No transcript goes to any other."""
    run, secrets = project.config.run, project.secrets
    if needing is None or not run.model_judge:
        return ModelJudge(None, secrets=secrets)
    if run.judge_model is None:
        has_key = bool(secrets.variables.get("ANTHROPIC_API_KEY"))
        if run.allow_missing_credentials and not has_key:
            return ModelJudge(None, skip_reason="no judge model is named", secrets=secrets)
        unset = "" if has_key else " (for which ANTHROPIC_API_KEY is not set)"
        raise LinesimError(
            f'"{needing.name}" needs a model to judge it, which is sent the transcript. Name one, as in '
            f"--judge-model {DEFAULT_JUDGE_MODEL}{unset}, or with judge_model under [run] in linesim.toml. "
            "Or skip such checks with --no-model-judge."
        )
    try:
        model = open_model(name := secrets.expand(run.judge_model), secrets)
    except UnsetVariable as error:
        if run.allow_missing_credentials:
            return ModelJudge(None, skip_reason=str(error).partition(".")[0], secrets=secrets)
        raise LinesimError(
            f'"{needing.name}" needs a model to judge it, and {error} Or name another with --judge-model, '
            "or skip such checks with --no-model-judge."
        ) from None
    scheme = name.partition(":")[0].upper()
    # A URL that names no model is answered by whichever one its server has loaded that day.
    is_named = scheme not in ("HTTP", "HTTPS") or name.partition("#")[2]
    cache = private_home(project.folder) / "verdicts" if is_named else None
    address = f"{name} {secrets.variables.get(f'{scheme}_BASE_URL', '')}"
    return ModelJudge(model, cache, address=address, secrets=secrets)
