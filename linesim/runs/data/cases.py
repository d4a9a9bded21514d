"""Turns a planned case into one with a call's own values, and fills in a golden again as a stored call had it."""

from dataclasses import replace
from typing import Any

from pydantic import JsonValue

from linesim.config.model import Config
from linesim.config.project import Project
from linesim.config.secrets import REDACTED, Secrets
from linesim.errors import LinesimError
from linesim.record.call import CallRecord
from linesim.record.data import Verification
from linesim.record.redaction import secrets_in, without_secret_fields
from linesim.runs.cases import Case, SpokenSetup, with_audio, with_defaults
from linesim.runs.data.pins import register_pins
from linesim.scenarios.defaults import without_project_expect
from linesim.scenarios.expect import STORED
from linesim.scenarios.expressions import Variables, escape_tags
from linesim.scenarios.filling import (
    PIN_PLACEHOLDER,
    PLACEHOLDER,
    Template,
    map_texts,
    template_of,
    with_template,
)
from linesim.scenarios.golden import Golden
from linesim.scenarios.load import LoadedGolden, load_goldens
from linesim.scenarios.persona import Persona, load_persona
from linesim.scenarios.step import Step
from linesim.scenarios.unique import Pool


def filled_case(case: Case, filled: Golden | Persona, config: Config) -> Case:
    """Return the case with the golden or the persona that its template gave. Its speech is not yet synthesised."""
    setup, persona, golden = case.setup, case.persona, filled
    if isinstance(golden, Persona):
        assert persona is not None
        persona = replace(persona, persona=golden.model_copy(update={"vars": {}}))
        golden = persona.loaded.golden.model_copy(update={"vars": golden.vars})
    language = next(iter(case.golden.language), None)
    if isinstance(setup, SpokenSetup):
        golden = with_defaults(golden.as_recorded(), config, language, spoken=True)
        setup = replace(setup, script=replace(setup.script, golden=golden))
    else:
        whole = with_defaults(
            golden.as_recorded() if setup.agent.client.takes_audio else golden, config, language, spoken=False
        )
        variant, golden = list(whole.variants())[setup.variant_number]
        setup = replace(setup, variant=variant)
    return replace(case, golden=golden, setup=setup, persona=persona, filled_from=case.template)


def with_speech(case: Case) -> tuple[Case, list[str]]:
    """Synthesise a filled case's lines, and return it with a note on each that may not be understood. This blocks."""
    setup, template = case.setup, case.template
    assert isinstance(setup, SpokenSetup) and template is not None
    notices = setup.checker.notices if setup.checker else []
    before = len(notices)
    setup = with_audio(setup, LoadedGolden(case.golden, template.document, template.place))
    return replace(case, setup=setup), [notice.text for notice in notices[before:]]


def synthesise_known_lines(case: Case, secrets: Secrets) -> None:
    """Put the lines that have no PIN, and do not wait for `setup`, into the caches before any call is live."""

    def is_known(step: Step) -> bool:
        written = step.model_dump(mode="json")
        return PLACEHOLDER not in str(written) and secrets.mask_pins(written) == written

    if isinstance(setup := case.setup, SpokenSetup):
        steps = [each if is_known(each) else Step(silence=100) for each in case.golden.input]
        answers = [each for each in case.golden.when if is_known(each)]
        golden = case.golden.model_copy(update={"input": steps, "when": answers})
        with_speech(replace(case, setup=replace(setup, script=replace(setup.script, golden=golden))))


def expected_verifications(template: Template[Any], variables: Variables) -> list[Verification]:
    return [
        Verification(hook=hook.label, question=hook.question, expected=expected)
        for hook, expected in zip(template.hooks.verify, template.expected_answers(variables), strict=True)
    ]


def filled_as_recorded(golden: Golden, record: CallRecord) -> tuple[Golden, list[Verification]]:
    """Fill in a golden with the date and the values that a stored call had, and give it that call's answers."""
    if (template := template_of(golden)) is None:
        return golden, []
    data, again = record.test_data, f'"{record.name}" cannot be filled in as it was for that call'

    def stored_value(key: str, pool: Pool) -> JsonValue:
        if data is None or key not in data.draws:
            raise LinesimError("the call drew no such value.")
        return data.draws[key].value

    today = data.today if data else record.started.date()
    variables = template.variables(
        today, record.golden.main_language, stored_value, data.returned if data else {}
    )
    pins = {each.name: PIN_PLACEHOLDER if data and each.name in data.pins else None for each in template.pins}
    if other := [each.name for each in template.pins if pins[each.name] is None and each.default is None]:
        raise LinesimError(f"{again}, since the call had no PIN from {other[0]}. Run it again instead.")
    try:
        filled, verifications = template.fill(variables, pins), expected_verifications(template, variables)
    except LinesimError as error:
        raise LinesimError(f"{again}. Run it again instead.\n{error}") from None
    if REDACTED in filled.model_dump_json(exclude={"vars"}):
        raise LinesimError(f"{again}, since a secret from its setup was not stored. Run it again instead.")
    filled = _with_masked_placeholders(filled) if template.pins else filled
    answered = {each.question: each for each in (data.verifications if data else ())}
    for each in verifications:
        each.expected = without_secret_fields(each.expected)
        if (stored := answered.get(each.question)) is not None:
            each.answer, each.problem = stored.answer, stored.problem
    return filled, verifications


def _with_masked_placeholders(golden: Golden) -> Golden:
    """Return the golden with its PINs as a record has them. Their values are not needed for that."""
    secrets = Secrets({})
    register_pins([PIN_PLACEHOLDER], golden, secrets)
    data = golden.model_dump(mode="json", by_alias=True, exclude_defaults=True)
    return Golden.model_validate(secrets.mask_pins(data), context=STORED)


def with_recorded_data(case: Case, record: CallRecord, project: Project) -> Case:
    """Give a retry the hooks of the call that it repeats, with that call's date and unique values.

    A record holds no PIN, and no hook, since a request may hold secrets. They are read from the scenario's file again.
    """
    if record.test_data is None or not (record.test_data.has_hooks or record.test_data.pins):
        return case
    changed = LinesimError(f'"{record.name}" has changed since the run, so its hooks cannot be run again.')
    path = project.folder / (record.source or "")
    if record.persona is None:
        current = next(
            (each.golden for each in load_goldens([path]) if each.golden.name == record.name), None
        )
        if current is None or (template := template_of(current)) is None:
            raise changed
        earlier, _ = filled_as_recorded(current, record)
        if not any(has_same_steps(each, record.written_golden, project) for each in _forms(earlier)):
            raise changed
    else:
        if (persona := template_of(load_persona(path))) is None:
            raise changed
        if record.test_data.pins:
            raise LinesimError(
                "The persona's PIN is masked in the stored call, so its words cannot be said again."
            )
        if record.test_data.returned:
            raise LinesimError(
                "The persona's words depend on what its setup returned, so they cannot be said again."
            )
        said = without_project_expect(record.golden).model_dump(
            mode="json", by_alias=True, exclude_defaults=True, exclude={"vars"}
        )
        data = map_texts(said, lambda leaf: escape_tags(leaf.text))
        template = Template(Golden, data, persona.vars, persona.hooks, persona.document, persona.place)
    setup = case.setup
    if record.variant is not None and not isinstance(setup, SpokenSetup):
        setup = replace(setup, variant_number=[text for text, _ in earlier.variants()].index(record.variant))
    return replace(case, golden=with_template(case.golden, template), setup=setup, test_data=record.test_data)


def has_same_steps(golden: Golden, stored: Golden, project: Project) -> bool:
    """Compare them without their secrets. Those of the golden's vars are redacted from now on."""

    def script(each: Golden) -> Any:
        history = [[message.role, message.content] for message in each.history or ()]
        return project.secrets.redact_all([history, [[step.action, step.text] for step in each.input]])

    for secret in secrets_in(golden.vars):
        project.secrets.register(secret)
    return bool(script(golden) == script(stored))


def _forms(golden: Golden) -> list[Golden]:
    return [golden.as_recorded(), *(each for _, each in golden.variants())]
