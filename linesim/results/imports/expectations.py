"""Reads the file that `--expect` names, and makes the golden by which an imported call is judged."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from linesim.config.project import Project
from linesim.scenarios.defaults import as_given, with_budgets, with_project_expect
from linesim.scenarios.expect import Expect
from linesim.scenarios.golden import Golden
from linesim.scenarios.step import Step
from linesim.userfiles.loaders import load_yaml
from linesim.userfiles.text import FileError
from linesim.userfiles.validation import normalise_key

_EXAMPLE = "Write what a golden has under `expect`, such as `not: [guarantee]`."


@dataclass(frozen=True)
class Expectations:
    """What is expected of every call of an import, with the project's budgets filled in."""

    expect: Expect
    asked: list[str]
    """The keys that the user's file gave, and the ready-made rules that it named."""
    project_wide: Expect
    """The `[expect]` of linesim.toml."""

    @classmethod
    def load(cls, project: Project, path: Path | None) -> Self:
        own = Expect() if path is None else _read(path)
        given = own.model_dump(by_alias=True, exclude_defaults=True)
        asked = [key for key, value in given.items() if value is not False]
        return cls(with_budgets(own, project.config.budgets), [*asked, *own.rules], project.config.expect)

    @property
    def digest(self) -> str:
        """It is equal for files that expect the same, however they are written."""
        data = [self.expect.model_dump(mode="json", exclude_defaults=True), sorted(self.asked)]
        if project_wide := as_given(self.project_wide):
            data.append(project_wide)
        return hashlib.sha256(json.dumps(data, sort_keys=True).encode()).hexdigest()[:12]

    def golden(
        self, name: str, languages: Sequence[str], owed: Sequence[bool] = (), greeting: bool = True
    ) -> Golden:
        """`owed` says for each of the caller's turns whether a reply was due. The steps hold none of the words."""
        steps = [Step(play="call.wav", reply=reply) for reply in owed or [False]]
        return self.given_to(Golden(name=name, language=list(languages), greeting=greeting, input=steps))

    def given_to(self, golden: Golden) -> Golden:
        """Return an imported call's golden with these expectations in the place of its own."""
        golden = golden.model_copy(update={"expect": self.expect, "own_expect": None})
        return with_project_expect(golden, self.project_wide)


def _read(path: Path) -> Expect:
    documents = load_yaml(path)
    if len(documents) != 1 or not isinstance(data := documents[0].data, dict) or not data:
        raise FileError(path, 1, f"this is not one set of expectations. {_EXAMPLE}")
    document = documents[0]
    if wrapper := next((key for key in data if normalise_key(key) == "expect"), None):
        if other := next((key for key in data if key != wrapper), None):
            cause = f'"{other}" does not apply to an imported call. Keep only `expect`, and what is under it.'
            raise document.error((other,), cause)
        expect = document.read(Expect, data[wrapper], (wrapper,))
    else:
        expect = document.read(Expect, data)
    if "{{" in expect.model_dump_json(exclude={"regex", "not_regex"}):
        raise document.error((), "an imported call has no vars to fill {{ }} with. Write the value itself.")
    if expect == Expect():
        raise FileError(path, 1, f"this expects nothing. {_EXAMPLE}")
    return expect
