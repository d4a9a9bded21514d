"""Reads a call's PINs from the environment, and keeps them out of its stored recording and from a persona's model."""

import re
from collections.abc import Collection, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from linesim.audio.files import replace_with_tone
from linesim.config.secrets import REDACTED, Secrets
from linesim.judges.evidence import logged_replies
from linesim.language.pins import PinMasker
from linesim.llm.model import LanguageModel, ModelRequest, ModelResponse
from linesim.record.call import CallRecord
from linesim.record.pins import has_pins, without_pins
from linesim.record.turn import Turn
from linesim.runs.cases import Case
from linesim.runs.transcription import AGENT, CALLER, MARGIN_MS
from linesim.scenarios.filling import Template
from linesim.scenarios.golden import Golden
from linesim.scenarios.pins import MAX_DIGITS, MIN_DIGITS

_ECHO_MS = 1000  # The agent's side may return the caller's sound, and the line the agent's, this much later.


def read_pins(template: Template[Any], secrets: Secrets) -> dict[str, str | None]:
    """Return each PIN by its name, or None where its default applies. An error never shows a value."""
    pins: dict[str, str | None] = {}
    for name, default, place, *_ in template.pins:
        value = pins[name] = secrets.variables.get(name, "").strip() or None
        if value is None and default is None:
            raise template.error(place, f"{name} is not set. Set it in the environment, or in .env.")
        if value is not None and not re.fullmatch(f"[0-9]{{{MIN_DIGITS},{MAX_DIGITS}}}", value):
            raise template.error(
                place,
                f"{name} should hold {MIN_DIGITS} to {MAX_DIGITS} digits, and nothing else. "
                f'Write any other key outside it, as in "${{{name}}}#".',
            )
    return pins


def register_pins(pins: Collection[str], golden: Golden, secrets: Secrets) -> None:
    """Register the PINs, and each longer number that the golden makes by putting other digits beside one."""
    written = golden.model_dump_json(include={"input", "when", "facts", "expect", "assertions"})
    numbers = re.findall(r"\d+", " ".join([written, *(step.text or "" for step in golden.all_steps)]))
    longer = (number for number in numbers if any(pin in number for pin in pins))
    secrets.register_pins([*pins, *longer], golden.language)


def with_hidden_pins(case: Case, pins: Collection[str]) -> Case:
    """Return the case with a persona's model that is never sent the PINs."""
    if case.persona is None or case.persona.model is None:
        return case
    model = _PinReplacingModel(case.persona.model, pins, case.golden.language)
    return replace(case, persona=replace(case.persona, model=model))


class _PinReplacingModel:
    """Sends a model other digits in place of each PIN, and puts the PIN back where the model gives those digits."""

    def __init__(self, model: LanguageModel, pins: Collection[str], languages: Collection[str]) -> None:
        self._model, self.name = model, model.name
        others = {pin: (f"7{n % 10}92648153" * 4)[: len(pin)] for n, pin in enumerate(pins)}
        self._outgoing = [PinMasker([pin], languages, other) for pin, other in others.items()]
        self._incoming = [PinMasker([other], languages, pin) for pin, other in others.items()]

    async def ask(self, request: ModelRequest) -> ModelResponse:
        messages = [replace(each, text=_replaced(each.text, self._outgoing)) for each in request.messages]
        system = request.system and _replaced(request.system, self._outgoing)
        response = await self._model.ask(replace(request, system=system, messages=messages))
        return replace(response, text=_replaced(response.text, self._incoming))

    async def close(self) -> None:
        await self._model.close()


def _replaced(text: str, maskers: Collection[PinMasker]) -> str:
    for masker in maskers:
        text = masker.mask(text)
    return text


def mask_call(record: CallRecord, recording: Path, secrets: Secrets) -> None:
    """Take the PINs out of a judged call's record, and out of its recording."""
    if not has_pins(record):
        return
    for name, value in without_pins(record, secrets):
        setattr(record, name, value)
    if record.test_data is not None and recording.is_file():
        stretches = sorted(_secret_stretches(record))
        replace_with_tone(recording, stretches)
        record.test_data.masked_ms = [(start_ms, end_ms) for _, start_ms, end_ms in stretches]


def _secret_stretches(record: CallRecord) -> Iterator[tuple[int, int, int]]:
    """Yield the channel, the start and the end of each stretch of a masked record that has a PIN, or may have."""
    given = [turn for turn in record.turns_of("caller") if REDACTED in (turn.text or "")]
    said = [(CALLER, turn.start_ms, turn.end_ms) for turn in given]
    for turn in record.turns_of("agent"):
        is_unknown = any(_may_repeat(record, turn, each) for each in given)
        for phrase in turn.phrases or []:
            if is_unknown or REDACTED in phrase.model_dump_json():
                said.append((AGENT, phrase.start_ms, phrase.end_ms))
    starts = [turn.start_ms for turn in record.turns]
    starts += [phrase.start_ms for turn in record.turns for phrase in turn.phrases or []]
    for channel, start_ms, end_ms in said:
        until_ms = min([end_ms + _ECHO_MS, *(start for start in starts if start > end_ms)])
        yield channel, max(start_ms - MARGIN_MS, 0), until_ms
    if record.duration_ms is not None and record.stopped is not None and not record.stopped.blames_agent:
        # A turn that linesim itself broke off is not in the record.
        last_ms = max((turn.end_ms for turn in record.turns_of("caller")), default=0)
        yield CALLER, last_ms, record.duration_ms + _ECHO_MS
    elif (
        record.duration_ms is None
    ):  # The call's process was lost, and with it the times of both sides' turns.
        yield from ((channel, 0, 2**31) for channel in (CALLER, AGENT))


def _may_repeat(record: CallRecord, reply: Turn, given: Turn) -> bool:
    """Return whether a turn may have the PIN although no transcript shows it, so that all of it must go."""
    if reply.end_ms < given.start_ms:
        return False
    is_logged = any(REDACTED in text for text in logged_replies(record, reply.step))
    is_unlocated = is_logged and REDACTED not in reply.model_dump_json()
    return reply.text is None or is_unlocated
