"""Resolves a golden's `quarantine`, `iterations` and `pass_rate` against the run's flags and linesim.toml."""

import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from linesim.config.options import flag
from linesim.config.project import Project
from linesim.config.spec import RunSpec
from linesim.errors import LinesimError
from linesim.formatting import pluralise
from linesim.scenarios.filling import template_of
from linesim.scenarios.golden import Golden
from linesim.scenarios.load import LoadedGolden
from linesim.scenarios.persona import Persona
from linesim.userfiles.validation import normalise_key

_MAX_NAMED = 5
_KEYS_THAT_TEST_NOTHING = ("quarantine", "iterations", "description", "tags")


@dataclass(frozen=True)
class Gate:
    """How a call counts towards the run's verdict. The call's record has each field under the same name."""

    quarantine: str | None = None
    golden_digest: str | None = None
    pass_rate: float | None = None
    attempt: int | None = None
    retry_of: str | None = None


def iterations_for(golden: Golden, project: Project, flags: Mapping[str, Any]) -> int:
    """A flag overrides the golden's own number, which overrides that of linesim.toml."""
    if golden.iterations is None or "iterations" in flags:
        return project.config.run.iterations
    return golden.iterations


def own_pass_rate(golden: Golden | Persona, flag_rate: float | None) -> float | None:
    """Return the rate of a golden that has its own. A flag may raise it, but never lowers it."""
    return None if golden.pass_rate is None else max(golden.pass_rate, flag_rate or 0)


def gate_for(golden: Golden | Persona, project: Project, flag_rate: float | None) -> Gate:
    """`golden` is as it was loaded, without the project's budgets."""
    digest = None if golden.quarantine is None else _digest(golden, project)
    return Gate(golden.quarantine, digest, own_pass_rate(golden, flag_rate))


def gate_notes(goldens: Sequence[Golden], project: Project, spec: RunSpec) -> Iterator[str]:
    """Say what will be retried, and where a flag and a golden's own key disagree."""
    run = project.config.run
    if spec.mode in ("soak", "margin"):
        if names := [each.name for each in goldens if each.iterations or each.pass_rate]:
            yield f"a {spec.mode} does not use the `iterations` and `pass_rate` of {_listed(names)}"
        if names := [each.name for each in goldens if each.quarantine]:
            yield f"the quarantine of {_listed(names)} does not apply in this {spec.mode}, so failures count"
        return
    if run.retries:
        has_rate = any((each.pass_rate or run.pass_rate) < 1 for each in goldens)
        exception = (
            ". Under a pass rate below 100%, only one that linesim itself spoiled is" if has_rate else ""
        )
        yield f"a call that does not hold is placed again, {pluralise(run.retries, 'time')} at most{exception}"
    elif "fail_flaky" in spec.settings:
        yield "--fail-flaky does nothing without --retries"
    fewer = [each.name for each in goldens if (each.iterations or 0) > run.iterations]
    if "iterations" in spec.settings and fewer:
        yield f"--iterations {run.iterations} places fewer calls than are asked for by {_listed(fewer)}"
    stricter = [each.name for each in goldens if (each.pass_rate or 0) > run.pass_rate]
    if "pass_rate" in spec.settings and stricter:
        yield f"--pass-rate does not lower the stricter `pass_rate` of {_listed(stricter)}"


def measured_goldens(spec: RunSpec, goldens: Sequence[LoadedGolden]) -> tuple[list[LoadedGolden], list[str]]:
    """Return the goldens that the run calls, with a note on those that a soak or a margin search leaves out.

    Those two add all their calls up, so a quarantined golden cannot be among them without deciding the run.
    """
    if spec.mode not in ("soak", "margin"):
        return list(goldens), []
    for name in spec.settings.keys() & {"retries", "fail_flaky"}:
        raise LinesimError(
            f"{flag(name)} does not apply to a {spec.mode}, which counts every call. Leave it out."
        )
    kept = [each for each in goldens if each.golden.quarantine is None]
    if not kept or len(kept) == len(goldens):
        return list(goldens), []
    names = [each.golden.name for each in goldens if each.golden.quarantine is not None]
    left_out = f"{pluralise(len(names), 'quarantined golden')} left out: {_listed(names)}"
    return kept, [f"{left_out}. Select only quarantined goldens to measure them"]


def _digest(golden: Golden | Persona, project: Project) -> str:
    """Return a value that changes with what the golden tests, but not with the date or its unique values."""
    template = template_of(golden)
    if template is None:
        written, more = golden.model_dump(mode="json", by_alias=True, exclude_defaults=True), []
    else:
        hooks = template.hooks.model_dump(mode="json", exclude_defaults=True)
        written, more = (
            dict(template.data),
            [dict(template.vars), hooks, template.row and template.row.values],
        )
    kept = {key: value for key, value in written.items() if normalise_key(key) not in _KEYS_THAT_TEST_NOTHING}
    shared = project.config.model_dump(mode="json", include={"budgets", "expect"}, exclude_defaults=True)
    # A short secret, such as a PIN, could be found from its digest.
    text = json.dumps(project.secrets.redact_all([kept, more, shared]), sort_keys=True, default=str)
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _listed(names: Sequence[str]) -> str:
    rest = f" and {len(names) - _MAX_NAMED} more" if len(names) > _MAX_NAMED else ""
    return ", ".join(f'"{name}"' for name in names[:_MAX_NAMED]) + rest
