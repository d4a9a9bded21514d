"""Reads `skip_defaults`, with which a golden or a persona leaves out defaults and the project's `[expect]`."""

from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, WithJsonSchema

from linesim.errors import suggest_name
from linesim.scenarios.expect import Expect
from linesim.scenarios.registry import JUDGES
from linesim.userfiles.validation import as_list, normalise_key, parse_text


def parse_skipped(value: Any) -> bool | list[str]:
    """Return the names that are left out, or whether everything is."""
    if (word := str(value).strip().lower()) in ("true", "yes", "false", "no"):
        return word in ("true", "yes")
    return [str(normalise_key(parse_text(name))) for name in as_list(value)]


def skippable_in_project() -> set[str]:
    """Return the names of all that the project's `[expect]` can have."""
    return {"expect", *Expect.own_keys(), *JUDGES.names()}


def _validate_project_names(skipped: bool | list[str]) -> bool | list[str]:
    known = skippable_in_project()
    for name in () if isinstance(skipped, bool) else skipped:
        if name not in known:
            raise ValueError(f'[expect] cannot have "{name}". {suggest_name(name, known)}')
    return skipped


Skipped = Annotated[
    bool | list[str],
    BeforeValidator(parse_skipped),
    WithJsonSchema({"type": ["boolean", "string", "array"], "items": {"type": "string"}}),
]
SkippedOfProject = Annotated[Skipped, AfterValidator(_validate_project_names)]
"""A persona takes no defaults from its folder, so it can name only what the project has."""
