"""Has a model list a prompt's rules and draft the tests for them, within a fixed number of requests."""

import re
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from linesim.config.project import Project
from linesim.formatting import pluralise
from linesim.generation.coverage import Coverage, CoverageGoal
from linesim.generation.files import InvalidDraft, golden_names, to_yaml, unused_name, write_new
from linesim.generation.messages import ParsedEntries, drafts_request, read_list, rules_request
from linesim.generation.rules import MAX_RULES, PromptPassage
from linesim.generation.validation import Kind, ValidDraft, validate_draft
from linesim.llm.model import LanguageModel, ModelRequest
from linesim.record.store import slug
from linesim.runs.personas import persona_folders

_TRIES = 3
_TARGETS_IN_A_REQUEST = 6
_DRAFTS_IN_A_REPLY = 2 * _TARGETS_IN_A_REQUEST
_SHOWN_CHARACTERS = 200
_HEADER = (
    "A draft by a model, which runs skip. Check what it says and expects, replace any person or value that",
    "your agent's records do not have, and take `draft` out.",
)
_NEEDS_MODEL = "Run it with --llm: with no model, a persona neither insists nor changes its mind."


@dataclass
class _Batch:
    """The targets of one request, and what was wrong with the last reply for them."""

    targets: list[CoverageGoal]
    tries: int = 0
    mistakes: list[dict[str, Any]] = field(default_factory=list)


class Drafter:
    """Asks the model, and writes each draft as soon as it is found valid, so that a failure loses none."""

    def __init__(
        self,
        model: LanguageModel,
        coverage: Coverage,
        project: Project,
        golden_folder: Path,
        max_requests: int,
        on_written: Callable[[Path], None],
    ) -> None:
        self.requests = self.input_tokens = self.output_tokens = 0
        self._model, self._coverage, self._secrets = model, coverage, project.secrets
        self._max_requests, self._on_written = max_requests, on_written
        self._folders: dict[Kind, Path] = {"golden": golden_folder, "persona": project.folder / "personas"}
        # A persona is found by its file's stem, so a draft must not hide one that comes with linesim.
        files = [file for folder in (golden_folder, *persona_folders(project)) for file in folder.glob("*")]
        self._names = golden_names([project.folder / "goldens", golden_folder]) | {
            file.stem.casefold() for file in files
        }

    async def run(self) -> None:
        """Raise `ModelError` if the model cannot be reached. What is written by then is in the coverage."""
        await self._find_rules()
        waiting, repairs = self._coverage.targets, deque[_Batch]()
        try:
            while (waiting := self._uncovered(waiting)) or repairs:
                if self.requests == self._max_requests:
                    limit = pluralise(self.requests, "request")
                    self._coverage.problems.append(f"The limit of {limit} was reached. Raise --max-requests.")
                    return
                if waiting:  # Every target has its first try before any has a second.
                    repairs.appendleft(_Batch(waiting[:_TARGETS_IN_A_REQUEST]))
                    waiting = waiting[_TARGETS_IN_A_REQUEST:]
                await self._draft(repairs[0])
                batch = repairs.popleft()
                if batch.tries == _TRIES:
                    self._report(batch.mistakes)
                elif batch.mistakes or self._uncovered(batch.targets):
                    repairs.append(batch)
        finally:
            for batch in repairs:
                self._report(batch.mistakes)

    async def _find_rules(self) -> None:
        prompt, found = self._coverage.prompt, list[PromptPassage]()
        mistakes: list[dict[str, Any]] = []
        for _ in range(min(_TRIES, self._max_requests - 1)):
            request = rules_request(prompt.text, [rule.text for rule in found], mistakes)
            quotations, problem = await self._ask(request, "rules")
            mistakes = [{"error": f"{problem}."}] if problem else []
            for quotation in quotations[:MAX_RULES]:
                if (rule := prompt.find(quotation) if isinstance(quotation, str) else None) is None:
                    mistakes.append(
                        {
                            "rule": _shown(quotation),
                            "error": "it is not a sentence or two of the prompt, word for word.",
                        }
                    )
                elif len(found) < MAX_RULES and not any(
                    each.start <= rule.start and rule.end <= each.end for each in found
                ):
                    found.append(rule)
            if not mistakes:
                break
        self._report(mistakes)
        found.sort(key=lambda rule: rule.start)
        self._coverage.rules = {f"R{number}": rule for number, rule in enumerate(found, 1)}

    async def _draft(self, batch: _Batch) -> None:
        coverage, wanted = self._coverage, self._uncovered(batch.targets)
        if not wanted and not any("test" in mistake for mistake in batch.mistakes):
            batch.mistakes = []
            return
        request = drafts_request(
            coverage.prompt.text,
            tools=list(coverage.tools.values()),
            rules={name: rule.text for name, rule in coverage.rules.items()},
            written=[name for name, _ in coverage.drafts],
            wanted=[target.as_request() for target in wanted],
            mistakes=batch.mistakes,
        )
        drafts, problem = await self._ask(request, "drafts")
        batch.tries += 1
        batch.mistakes = [{"error": f"{problem}."}] if problem else []
        for draft in drafts[:_DRAFTS_IN_A_REPLY]:
            name = str(draft.get("name", "")) if isinstance(draft, dict) else ""
            try:
                self._keep(name, validate_draft(draft, coverage.rules, coverage.tools, self._folders))
            except InvalidDraft as error:
                batch.mistakes.append({"name": _shown(name), "test": draft, "error": str(error)})

    async def _ask(self, request: ModelRequest, key: str) -> ParsedEntries:
        self.requests += 1
        response = await self._model.ask(request)
        self.input_tokens += response.input_tokens or 0
        self.output_tokens += response.output_tokens or 0
        items, problem = read_list(response, key)
        return ParsedEntries(self._secrets.redact_all(items), problem)

    def _keep(self, wished_name: str, draft: ValidDraft) -> None:
        coverage = self._coverage
        if any(draft == kept for _, kept in coverage.drafts):
            return
        name = unused_name(
            slug(wished_name) if re.search("[A-Za-z0-9]", wished_name) else draft.kind, self._names
        )
        self._names.add(name)
        rules = [f"It is meant to test: {coverage.rules[rule].text}" for rule in draft.rules]
        advice = [_NEEDS_MODEL] if draft.kind == "persona" and draft.caller else []
        text = to_yaml({"name": name, "draft": True, **draft.data}, [*_HEADER, *advice, *rules])
        self._on_written(write_new(self._folders[draft.kind] / f"{name}.yaml", text))
        coverage.drafts.append((name, draft))

    def _uncovered(self, targets: list[CoverageGoal]) -> list[CoverageGoal]:
        return [target for target in targets if not self._coverage.covering(target)]

    def _report(self, mistakes: list[dict[str, Any]]) -> None:
        for mistake in mistakes:
            if "rule" in mistake:
                subject = f'The rule "{mistake["rule"]}"'
            else:
                subject = f'The draft "{mistake["name"]}"' if "test" in mistake else "A request"
            self._coverage.problems.append(f"{subject}: {mistake['error'][: 2 * _SHOWN_CHARACTERS]}")


def _shown(value: Any) -> str:
    return str(value)[:_SHOWN_CHARACTERS]
