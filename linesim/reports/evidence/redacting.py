"""Evidence is made to be handed on, so it is struck again, and harder than a run's own folder."""

import contextlib
import re
from typing import Any

from linesim.config.project import Project
from linesim.config.secrets import REDACTED, Secrets
from linesim.errors import LinesimError

# A run keeps these, since a judge may have to compare them again.
_SECRET_FIELD = re.compile(
    r"(^|[-_ ])(authorization|cookie|passw(or)?d|secret|token|api[-_]?key|signature|jwt)$", re.IGNORECASE
)


def secrets_of(project: Project) -> Secrets:
    """With those of every agent and trunk, which a run would have learnt as it called them."""
    for kind, parts in (("agents", project.config.agents), ("trunks", project.config.trunks)):
        for name, part in parts.items():
            project.secrets.keep_those_in(part.model_dump())
            with contextlib.suppress(LinesimError):
                project.secrets.keep_those_in(project.filled(part, (kind, name)).model_dump())
    return project.secrets


def without_secret_fields(data: Any) -> Any:
    """For the agent's log, which may hold secrets of the agent's own."""
    if isinstance(data, dict):
        return {
            key: REDACTED
            if isinstance(value, str) and _SECRET_FIELD.search(key)
            else without_secret_fields(value)
            for key, value in data.items()
        }
    return [without_secret_fields(value) for value in data] if isinstance(data, list) else data
