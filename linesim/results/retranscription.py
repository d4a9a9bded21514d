"""Transcribes a stored run's calls again from their recordings, before they are judged again."""

import contextlib
from collections.abc import Callable, Sequence
from pathlib import Path

from soundfile import SoundFileError

from linesim.config.secrets import REDACTED, Secrets
from linesim.errors import LinesimError
from linesim.formatting import pluralise
from linesim.judges.language import judged_turns
from linesim.judges.transcripts import listed_languages
from linesim.judges.wording import evidence_needed
from linesim.language.cards import MASK
from linesim.record.call import CallRecord
from linesim.record.unsure import mark_unsure
from linesim.runs.languages import lacks_languages
from linesim.runs.transcription import Transcriber
from linesim.speech.recognisers import CAREFUL, open_recognisers

_STORED = "so the stored transcripts are judged"


async def transcribe_again(
    records: Sequence[CallRecord],
    folder: Path,
    stt: str | None,
    secrets: Secrets,
    on_note: Callable[[str], None],
) -> None:
    """Replace the evidence on the agent's words in each record that allows it, and say which do not.

    Without `stt`, the careful recognisers hear the calls that have checks on words. If they cannot be downloaded,
    the stored transcripts stay. A recogniser that the user named must work, and hears every transcribed call.
    """
    records = [record for record in records if record.is_transcribed_by_linesim]
    await _detect_languages(records, folder, secrets, on_note)
    wanted = [
        record
        for record in records
        if record.recogniser is not None
        and record.turns_of("agent")
        and (stt or any(evidence_needed(record)))
    ]
    recorded = [record for record in wanted if record.recording and (folder / record.recording).is_file()]
    safe = [record for record in recorded if not _has_redactions(record)]
    if gone := len(wanted) - len(recorded):
        on_note(f"The audio of {pluralise(gone, 'call')} is gone, {_STORED}.")
    if redacted := len(recorded) - len(safe):
        on_note(
            f"A new transcript of {pluralise(redacted, 'call')} could reveal a redacted secret, {_STORED}."
        )
    if not safe:
        return
    try:
        recognisers = open_recognisers(stt or CAREFUL, secrets)
        warnings = recognisers.prepare(code for record in safe for code in listed_languages(record))
    except LinesimError as error:
        if stt is not None:
            raise
        on_note(f"The careful recognisers are not available, {_STORED}. {error}")
        return
    for warning in warnings:
        on_note(warning)
    on_note(
        f"Transcribing {pluralise(len(safe), 'call')} again. --no-transcribe judges the stored transcripts."
    )
    transcriber = Transcriber(recognisers, None)
    for record in safe:
        try:
            await _transcribe(
                record, folder / str(record.recording), transcriber, replace_first=stt is not None
            )
        except (LinesimError, SoundFileError) as error:
            if stt is not None and isinstance(error, LinesimError):
                raise
            on_note(f"The call {record.id} cannot be transcribed again, {_STORED}. {error}")


async def _detect_languages(
    records: Sequence[CallRecord], folder: Path, secrets: Secrets, on_note: Callable[[str], None]
) -> None:
    """Detect the agent's language in the calls that were stored without it. The default recogniser is enough."""
    recordings = [
        (record, folder / record.recording)
        for record in records
        if record.recording
        and (folder / record.recording).is_file()
        and lacks_languages(judged_turns(record))
    ]
    if not recordings:
        return
    try:
        transcriber = Transcriber(open_recognisers("whisper", secrets), None)
        for record, recording in recordings:
            with contextlib.suppress(SoundFileError):  # The `language` judge says that it could not run.
                await transcriber.settle_languages(record, recording, keep_text=_has_redactions(record))
    except LinesimError as error:
        on_note(f"The agent's language cannot be detected. {error}")


async def _transcribe(
    record: CallRecord, recording: Path, transcriber: Transcriber, *, replace_first: bool
) -> None:
    """Change the record only if all goes well. A first transcript by a recogniser that the user chose stays."""
    copy = record.model_copy(deep=True)
    copy.other_recognisers = {}
    if replace_first or record.recogniser == transcriber.name:
        await transcriber.transcribe_agent(copy, recording)
    for turn in copy.turns_of("agent"):
        turn.second_text, turn.scores = None, []
        for phrase in turn.phrases or []:
            phrase.transcripts = []
    await transcriber.retranscribe(copy, recording)
    record.turns, record.timing = copy.turns, copy.measure_timing()
    mark_unsure(record)
    record.recogniser, record.recogniser_revision = copy.recogniser, copy.recogniser_revision
    record.other_recognisers = copy.other_recognisers


def _has_redactions(record: CallRecord) -> bool:
    """The agent may have said the secret aloud, and today's environment may no longer name it."""
    stored = record.model_dump_json(include={"turns", "log", "golden", "persona", "transferred_to"})
    return REDACTED in stored or MASK in stored
