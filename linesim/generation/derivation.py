"""Derives the forms of the goldens in a file, and writes them beside it, where its paths and defaults still apply."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from linesim.generation.files import InvalidDraft, golden_names, load_draft, single_line, to_yaml, write_new
from linesim.generation.forms import FORMS
from linesim.generation.script import TOOL_CHECKS, FormNotApplicable, GoldenKeys, Keys
from linesim.record.store import slug
from linesim.scenarios.filling import template_of
from linesim.scenarios.golden import Golden
from linesim.scenarios.load import LoadedGolden, load_goldens
from linesim.scenarios.shared_steps import INCLUDE_KEY
from linesim.userfiles.validation import as_list

_HEADER = "Drafts derived from the golden {}, which runs skip. Check each one, and take its `draft` out."


@dataclass
class DerivedForms:
    """What came of one golden."""

    name: str
    forms: list[str] = field(default_factory=list)
    path: Path | None = None
    left_out: dict[str, list[str]] = field(default_factory=dict)
    """The forms that do not fit, by the reason."""


def derive_forms(goldens: Sequence[LoadedGolden], project_folder: Path) -> Iterator[DerivedForms]:
    """Write one file for each golden that has any form. The rows of a data file are one golden."""
    taken = golden_names(
        dict.fromkeys([project_folder / "goldens", *(each.document.path.parent for each in goldens)])
    )
    written_once = {(id(each.document), each.place): each for each in reversed(goldens)}
    for loaded in reversed(written_once.values()):
        try:
            yield _derive(_script_of(loaded), loaded.document.path.parent, taken)
        except FormNotApplicable as reason:
            yield DerivedForms(loaded.golden.name, left_out={str(reason): list(FORMS)})


def _script_of(loaded: LoadedGolden) -> GoldenKeys:
    if loaded.golden.draft:
        raise FormNotApplicable("it is a draft. Confirm it first")
    if any(
        loaded.golden.name.partition("/")[0].endswith(f"-{form}") and form in loaded.golden.tags
        for form in FORMS
    ):
        raise FormNotApplicable("it is a form of another golden")
    if loaded.golden.audio is not None:
        raise FormNotApplicable("one recording holds all its steps")
    return GoldenKeys.of(loaded)


def _derive(script: GoldenKeys, folder: Path, taken: set[str]) -> DerivedForms:
    derived, drafts = DerivedForms(script.name), []
    for form, derive in FORMS.items():
        try:
            if (name := f"{script.name}-{form}").casefold() in taken:
                raise FormNotApplicable("there is a golden of that name already")
            draft = _as_written(derive(script), script, form)
            loaded = load_draft(to_yaml(draft), folder, lambda path: load_goldens([path]))
            if form == "hung-up":
                _refuse_inherited_success(loaded[0].golden, script)
        except (FormNotApplicable, InvalidDraft) as reason:
            derived.left_out.setdefault(str(reason).rstrip("."), []).append(form)
        else:
            taken.add(name.casefold())
            derived.forms.append(form)
            drafts.append(draft)
    if drafts:
        parts = [f"# {single_line(_HEADER.format(script.name))}\n", *(to_yaml([each]) for each in drafts)]
        derived.path = write_new(folder / f"{slug(script.name)}-forms.yaml", "\n".join(parts))
    return derived


def _refuse_inherited_success(golden: Golden, script: GoldenKeys) -> None:
    """The folder's defaults may expect the job to be done, or confirm it with an answer off the script."""
    template, expect = template_of(golden), golden.expect
    acts = any(
        tool.name == script.action and tool.times != 0 for tool in (*expect.tools, *expect.tools_in_order)
    )
    confirms = any(script.agrees(step.text) for rule in golden.when for step in rule.all_steps)
    if acts or confirms or expect.outcome or expect.agent_leaves or (template and template.hooks.verify):
        raise FormNotApplicable("its folder's defaults complete the call, or expect it to be completed")


def _as_written(keys: Keys, script: GoldenKeys, form: str) -> Keys:
    """Return a form's keys with its name first, nothing empty, and each `include` whose steps are unchanged."""
    steps = list(map(_short_step, keys["input"]))
    for path, included in sorted(script.includes.items(), key=lambda each: -len(each[1])):
        shared = list(map(_short_step, included))
        for at in reversed(range(len(steps))):
            if steps[at : at + len(shared)] == shared:
                steps[at : at + len(shared)] = [{INCLUDE_KEY: path}]
    tags = [*as_list(keys.get("tags") or []), form]
    first = {"name": f"{script.name}-{form}", "draft": True, "description": keys["description"], "tags": tags}
    last = {"input": steps, "expect": _short_expect(keys["expect"])}
    return _without_empty(first | {key: keys[key] for key in keys if key not in first | last} | last)


def _short_step(step: Keys) -> Any:
    short = _without_empty(step | {"expect": _short_expect(step.get("expect", {}))})
    return short["say"] if list(short) == ["say"] and short["say"] != "cough" else short


def _short_expect(expect: Keys) -> Keys:
    lists = expect.keys() & {*TOOL_CHECKS, "not_tools"}
    tools = {key: [tool["name"] if len(tool) == 1 else tool for tool in expect[key]] for key in lists}
    return _without_empty(expect | tools)


def _without_empty(keys: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in keys.items() if value not in ([], {})}
