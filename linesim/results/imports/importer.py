"""Imports calls into one run: it reads, judges and stores a few at a time, so that memory does not grow with them."""

import asyncio
import contextlib
import shutil
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from linesim.clock import now
from linesim.config.project import Project
from linesim.config.spec import RunSpec
from linesim.errors import LinesimError, internal_error
from linesim.judges.checks import not_judged, skipped
from linesim.judges.evaluator import Evaluator
from linesim.language.cards import mask_cards
from linesim.line.measurement import LineRecord
from linesim.record import events
from linesim.record.call import CallRecord, Stop
from linesim.record.control import CANCEL, take_requests
from linesim.record.imported import Channel, ImportSource, ImportSummary
from linesim.record.run import Run
from linesim.record.store import StoreError, new_call_id, new_run_id, slug
from linesim.record.writer import RunWriter
from linesim.results.imports.expectations import Expectations
from linesim.results.imports.history import ImportHistory, content_key
from linesim.results.imports.records import RecordBuilder
from linesim.results.imports.sources import CallFiles, CallFinder
from linesim.results.imports.stereo import channel_transcribers
from linesim.runs.call import EventSet, unless_set
from linesim.runs.evaluation import open_evaluator
from linesim.runs.runner import run_store
from linesim.runs.transcription import Transcriber
from linesim.speech.recognisers import open_recognisers

AGENT_NAME, LINE_LABEL = "imported", "as recorded"

_CALLS_AT_ONCE = 3  # One call is read and one is judged while a third is transcribed, or waits for a model.
_REQUESTS_EVERY_S, _SAVE_EVERY_S = 0.25, 10
_MAX_NAME_LENGTH = 200
_VERDICT_SETTINGS = {"judge_model", "model_judge", "allow_missing_credentials", "black_box", "stt"}


@dataclass(frozen=True)
class ImportRequest:
    """What the user asked to import, and how."""

    paths: Sequence[Path]
    expect: Path | None = None
    caller: str | None = None
    caller_channel: Channel | None = None
    languages: Sequence[str] = ("en",)
    again: bool = False
    """Whether to import the calls that earlier runs have too."""
    label: str | None = None
    out: Path | None = None


class RecogniserUnavailable(Exception):
    """The recognisers cannot be loaded, which is no fault of any one file."""


class Importer:
    """Carries out one import."""

    def __init__(self, project: Project, request: ImportRequest) -> None:
        """Raise `LinesimError` for a mistake that concerns the whole import, before anything is stored."""
        self._project, self._request = project, request
        self._expectations = Expectations.load(project, request.expect)
        started, settings = datetime.now(UTC), project.config.run
        self.store = run_store(project, run_id := new_run_id(started), request.out)
        self.store.check_free()
        excluded = [self.store.folder, *filter(None, [request.expect])]
        self._finder = CallFinder(request.paths, request.caller, excluded)
        deciding = settings.model_dump(mode="json", include=_VERDICT_SETTINGS)
        self._history = ImportHistory(
            project, [self._expectations.digest, list(request.languages), request.caller_channel, deciding]
        )
        self._summary = ImportSummary(
            expectations=self._expectations.digest, ignored_files=self._finder.ignored
        )
        setup = RunSpec(
            voice=True,
            paths=[project.relative(path) for path in request.paths],
            settings=settings.model_dump(mode="json", include=_VERDICT_SETTINGS, exclude_unset=True),
        )
        self.run = Run(
            id=run_id,
            label=request.label,
            kind="import",
            started=started,
            seed=0,
            pass_rate=1,
            setup=setup,
            imports=self._summary,
        )
        self.interrupted = asyncio.Event()
        """Setting it ends the import, and keeps the calls that are done."""
        self._seen: set[str] = set()
        self._stopping, self._loading = threading.Event(), threading.Lock()
        self._transcribers: list[Transcriber] = []
        self._opened = contextlib.ExitStack()

    async def carry_out(self, on_call: Callable[[CallRecord], None]) -> None:
        """Import the calls, pass each to `on_call` as it was stored, and close the run.

        A failure of the disk or of the models ends the run, with its cause in `run.error`.
        """
        self._on_call = on_call
        golden = self._expectations.golden("--expect", self._request.languages)
        async with open_evaluator(self._project, [golden]) as evaluator:
            self.store.create()
            writer, finished = RunWriter(self.run, self.store), False
            writer.open(None)
            try:
                await unless_set([self.interrupted], self._import_all(writer, evaluator))
                finished = True
            except EventSet:
                pass
            except (StoreError, RecogniserUnavailable) as error:
                self.run.error = str(error)
            finally:
                self._stopping.set()
                self._opened.close()
                writer.close(interrupted=not finished)

    async def _import_all(self, writer: RunWriter, evaluator: Evaluator) -> None:
        calls = enumerate(self._finder.calls())
        tasks = [
            asyncio.create_task(self._import_each(calls, writer, evaluator)) for _ in range(_CALLS_AT_ONCE)
        ]
        serving = asyncio.create_task(self._serve_requests(writer))
        try:
            await asyncio.gather(*tasks)
        finally:
            for task in (*tasks, serving):
                task.cancel()
            await asyncio.wait([*tasks, serving])

    async def _serve_requests(self, writer: RunWriter) -> None:
        """Obey a request to cancel, and save run.json now and then for those who read it meanwhile."""
        next_save = now() + _SAVE_EVERY_S
        while not take_requests(self.store.folder, [CANCEL]):
            await asyncio.sleep(_REQUESTS_EVERY_S)
            if now() >= next_save:
                with contextlib.suppress(StoreError):  # Storing the next call fails too, and ends the run.
                    writer.save()
                next_save = now() + _SAVE_EVERY_S
        self.interrupted.set()

    async def _import_each(
        self, calls: Iterator[tuple[int, CallFiles]], writer: RunWriter, evaluator: Evaluator
    ) -> None:
        for position, files in calls:
            await asyncio.sleep(0)  # Skipping a call waits for nothing, and Ctrl-C must still be heard.
            try:
                record = await self._import_one(files, evaluator)
            except (StoreError, RecogniserUnavailable):
                raise
            except Exception as error:
                cause = str(error if isinstance(error, LinesimError) else internal_error(error))
                is_named = any(str(each) in cause for each in (files.file, files.recording) if each)
                record = self._unread(files, cause if is_named else f"{files.file}: {cause}")
            if record is not None:
                stored = writer.save_call(record, position)
                for event in (events.planned, events.transcribed, events.judged):
                    self.store.append(event(stored))
                self._on_call(stored)

    async def _import_one(self, files: CallFiles, evaluator: Evaluator) -> CallRecord | None:
        """Return the judged record, or None for a call that is there already."""
        if files.error is not None:
            raise LinesimError(files.error)
        key = await asyncio.to_thread(content_key, files) if files.recording else content_key(files)
        if self._is_there(key):
            return None
        record = self._new_record(files)
        record.id = f"{slug(record.name)}-1-{key}{self._history.settings_key}"
        if files.conversation is not None and not files.conversation.was_answered:
            record.verdict = "skipped"
            record.checks = [skipped("the platform shows that nobody answered").as_check("completed")]
            return record
        recording = self.store.begin_call(record.id)
        builder = RecordBuilder(
            self._expectations, self._request.caller_channel, self._load_transcribers, self._check_stop
        )
        try:
            await builder.fill(record, files.conversation, files.recording, recording)
            if files.recording is not None:
                record.recording = recording.relative_to(self.store.folder).as_posix()
            await evaluator.judge(record, recording)
        except BaseException:
            shutil.rmtree(recording.parent, ignore_errors=True)
            raise
        return record

    def _is_there(self, key: str) -> bool:
        if key in self._seen:
            self._summary.duplicates += 1
            return True
        self._seen.add(key)
        if not self._request.again and (earlier := self._history.earlier_verdict(key)):
            self._summary.add_earlier(*earlier)
            return True
        self._summary.judged_anew += self._history.was_judged_otherwise(key)
        return False

    def _new_record(self, files: CallFiles) -> CallRecord:
        (file,) = mask_cards([str(files.file).encode(errors="replace").decode()])
        name = ((files.conversation and files.conversation.id) or file)[-_MAX_NAME_LENGTH:]
        return CallRecord(
            id=new_call_id(name, 1),
            name=name,
            agent=AGENT_NAME,
            line=LineRecord(label=LINE_LABEL),
            seed=0,
            iteration=1,
            started=datetime.now(UTC),
            golden=self._expectations.golden(name, self._request.languages),
            imported=ImportSource(file=file, asked=self._expectations.asked),
        )

    def _unread(self, files: CallFiles, cause: str) -> CallRecord:
        """Return the record of a call that cannot be read. Its id is random, so a later import tries it again."""
        record, (reason,) = self._new_record(files), mask_cards([cause.encode(errors="replace").decode()])
        assert record.imported is not None
        record.imported.is_unread, record.stopped = True, Stop(cause="not_placed", reason=reason)
        record.checks = [not_judged(reason).as_check("completed")]
        return record

    def _load_transcribers(self) -> list[Transcriber]:
        with self._loading:
            if not self._transcribers:
                try:
                    recognisers = open_recognisers(self._project.config.run.stt, self._project.secrets)
                    self._summary.notes += recognisers.prepare(self._request.languages)
                    recognisers = recognisers.for_call(self._request.languages)
                except LinesimError as error:
                    raise RecogniserUnavailable(str(error)) from None
                self._transcribers = self._opened.enter_context(channel_transcribers(recognisers))
            return self._transcribers

    def _check_stop(self) -> None:
        if self._stopping.is_set():
            raise LinesimError("The import was stopped.")
