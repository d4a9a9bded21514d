"""`--shard`: splits a suite among machines that do not talk to each other, and places one part of it."""

import hashlib
import heapq
import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from linesim import __version__
from linesim.config.secrets import Secrets
from linesim.errors import LinesimError
from linesim.formatting import pluralise
from linesim.line.measurement import RequestedLine
from linesim.record.call import CaseKey
from linesim.record.redaction import without_secret_fields
from linesim.record.shard import SuiteDigest
from linesim.runs.cases import Planner
from linesim.runs.modes.selection.planned import PlannedCase, planned_cases
from linesim.runs.modes.suite import SuiteMode
from linesim.runs.plan import Notice, RunPlan
from linesim.runs.runner import Runner, Workload
from linesim.scenarios.filling import template_of
from linesim.scenarios.load import LoadedGolden

_SETTINGS_OF_ONE_MACHINE = {"concurrency", "max_minutes", "trace"}


def assign_shards(cases: Sequence[PlannedCase], count: int) -> dict[CaseKey, int]:
    """Return each case's shard, from 1 on. The largest case that is left goes to the shard with the fewest calls.

    The result depends only on the cases' keys and sizes, and not on their order.
    """
    loads, shards = [(0, number) for number in range(1, count + 1)], {}
    for case in sorted(cases, key=lambda case: (-case.calls, case.key)):
        calls, shards[case.key] = loads[0]
        heapq.heapreplace(loads, (calls + case.calls, shards[case.key]))
    return shards


def cases_in_shard(plan: RunPlan) -> list[PlannedCase]:
    """Return the cases of the plan's shard, or all of them if it names none."""
    cases = planned_cases(plan)
    if (shard := plan.spec.shard) is None:
        return cases
    shards = assign_shards(cases, shard.total)
    return [case for case in cases if shards[case.key] == shard.number]


@dataclass(frozen=True)
class ShardMode(SuiteMode):
    """Places the cases of one shard. The plan has the whole suite."""

    def prepare(self, planner: Planner) -> Workload:
        plan, whole = self.plan, planned_cases(self.plan)
        shard = plan.spec.shard
        assert shard is not None
        if not any(case.calls and case.loaded.golden.quarantine is None for case in whole):
            raise LinesimError(
                "Every golden is skipped or quarantined, so no shard would check anything. --list says why."
            )
        calls = sum(case.calls for case in whole)
        shards = assign_shards(whole, shard.total)
        names = {key.scenario for key, number in shards.items() if number == shard.number}
        # A golden with tags to fill in is planned in every shard, so that all agree on its unique values.
        needed = [each for each in plan.goldens if each.golden.name in names or template_of(each.golden)]
        cases = planner.cases(needed)
        workload = self.workload_of(planner, [case for case in cases if shards[case.key] == shard.number])
        own = sum(case.calls for case in whole if shards[case.key] == shard.number)
        return replace(
            workload,
            notices=[
                Notice("Shard", f"{shard}, with {own:,} of the suite's {pluralise(calls, 'call')}"),
                *workload.notices,
            ],
            other_shards=[case for case in cases if shards[case.key] != shard.number],
        )

    async def run(self, runner: Runner) -> None:
        runner.writer.run.suite = digest_suite(self.plan)
        await super().run(runner)


def digest_suite(plan: RunPlan) -> SuiteDigest:
    """Describe the whole suite, in a way that depends on neither the project's place nor the order of its files."""
    project, spec, config = plan.project, plan.spec, plan.project.config

    def digest(value: Any) -> str:
        # A short secret, such as a PIN, could be found from its digest.
        text = json.dumps(project.secrets.redact_all(without_secret_fields(value)), default=str)
        return hashlib.sha256(text.replace(f"{project.folder.resolve()}/", "").encode()).hexdigest()[:16]

    cases = planned_cases(plan)
    agents = sorted({case.key.agent for case in cases})
    lines = {plan.line_for(each, line) for each in plan.goldens for line in plan.lines if spec.voice}
    prompt = (
        Path(spec.prompt).read_text("utf-8", "replace")
        if spec.prompt and Path(spec.prompt).is_file()
        else None
    )
    settings = config.run.model_dump(mode="json", exclude=_SETTINGS_OF_ONE_MACHINE)
    conditions = {
        "version of linesim": __version__,
        "--voice": spec.voice,
        "agents": [
            [name, each.model_dump(mode="json") if (each := config.agents.get(name)) else None]
            for name in agents
        ],
        "values of ${NAME} for the agents": [
            _expanded_digest(plan, name) for name in agents if name in config.agents
        ],
        "--agent-log": spec.agent_log,
        "faults": sorted(spec.faults),
        "prompt": prompt,
        "lines": sorted(RequestedLine.of(line).model_dump_json() for line in lines),
        "budgets and rules in linesim.toml": config.model_dump(mode="json", include={"budgets", "expect"}),
        **settings,
        # One of these that is given overrides a golden's own, even if it equals the default.
        **{name: [settings[name], name in spec.settings] for name in ("iterations", "pass_rate")},
        "seed": [config.run.seed, "seed" in config.run.model_fields_set],
    }
    return SuiteDigest(
        cases=len(cases),
        goldens={each.golden.name: digest(_as_written(each)) for each in plan.goldens},
        conditions={name: digest(value) for name, value in conditions.items()},
    )


def _expanded_digest(plan: RunPlan, agent: str) -> str:
    """Return a digest of the settings that choose the agent, with their variables filled in.

    The project's secrets include every ${NAME}, so only credentials, which may differ between jobs, are redacted.
    """
    project = plan.project
    config = project.expand_variables(project.config.agents[agent], ("agents", agent))
    credentials = Secrets(project.secrets.variables)
    credentials.register_from(config.model_dump())
    chosen = config.model_dump(
        mode="json", include={"spoken" if plan.spec.voice else "written", "model", "prompt", "options"}
    )
    text = json.dumps(project.secrets.mask_pins(credentials.redact_all(without_secret_fields(chosen))))
    return hashlib.sha256(text.replace(f"{project.folder.resolve()}/", "").encode()).hexdigest()


def _as_written(loaded: LoadedGolden) -> Any:
    """A golden with tags is taken before they are filled in, since its shards may run on different days."""
    if (template := template_of(loaded.golden)) is None:
        return loaded.golden.model_dump(mode="json", exclude_defaults=True)
    hooks = template.hooks.model_dump(mode="json", exclude_defaults=True)
    return [dict(template.data), dict(template.vars), hooks, template.row and dict(template.row.values)]
