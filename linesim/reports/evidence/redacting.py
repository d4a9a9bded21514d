"""Evidence is made to be handed on, so it is struck again, and harder than a run's own folder."""

import contextlib
from typing import Any

from linesim.config.project import Project
from linesim.config.secrets import Secrets
from linesim.errors import LinesimError
from linesim.record.call import CallRecord
from linesim.record.redaction import redact_reasons, without_secret_fields
from linesim.reports.page.reading import rewritten
from linesim.reports.redaction import Redact, redacted_data


def secrets_of(project: Project) -> Secrets:
    """With those of every agent and trunk, which a run would have learnt as it called them."""
    for kind, parts in (("agents", project.config.agents), ("trunks", project.config.trunks)):
        for name, part in parts.items():
            project.secrets.keep_those_in(part.model_dump())
            with contextlib.suppress(LinesimError):
                project.secrets.keep_those_in(project.filled(part, (kind, name)).model_dump())
    return project.secrets


def redacted_record(record: CallRecord, redact: Redact) -> CallRecord:
    """Returns a copy without the agent's secrets in its log, its golden, its turns or any reason."""
    data = record.model_dump(mode="json")
    for part in ("log", "persona"):
        data[part] = redacted_data(without_secret_fields(data[part]), redact)
    data["golden"] = redacted_data(_golden_without_secret_fields(data["golden"]), redact)
    copy = CallRecord.model_validate(data)
    for judged in (copy, *copy.earlier):
        redact_reasons(judged.checks, record.log)
    return rewritten(copy, redact)


def _golden_without_secret_fields(data: Any) -> Any:
    """Only what is expected of arguments and outcomes is touched, so that the golden stays valid."""
    if isinstance(data, dict):
        return {
            key: without_secret_fields(value)
            if key in ("args", "outcome")
            else _golden_without_secret_fields(value)
            for key, value in data.items()
        }
    return [_golden_without_secret_fields(value) for value in data] if isinstance(data, list) else data
