"""Finds what a stored call has to show, and writes its artifacts.

An artifact that is absent is one of three things. It never came, or it does not apply, and the index says so. Or it
is missing, and then no evidence is written.
"""

import json
import wave
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import soundfile

from linesim.config.secrets import Secrets
from linesim.errors import LinesimError
from linesim.record.call import CallRecord
from linesim.record.reader import call_events, open_call
from linesim.record.store import EVENTS, write_atomically, writing
from linesim.record.stored import StoredModel
from linesim.reports.evidence.index import ARTIFACT_FILES, Artifact, ArtifactName, ArtifactState, IndexedCall
from linesim.reports.evidence.measurements import barge_in_result, stage_timings
from linesim.reports.evidence.video import write_video
from linesim.reports.redaction import log_redactor, redacted_data, redacted_record
from linesim.reports.timeline import call_timeline, read_peaks

ARTIFACTS = "artifacts"
RESTORE_ADVICE = "Restore the file, or place the call again"

_AUDIO: tuple[ArtifactName, ...] = ("caller_audio", "agent_audio", "video")
_LOG: tuple[ArtifactName, ...] = ("agent_log",)
_RECORDING_TOLERANCE_MS = 500


class CallArtifacts:
    """One stored call, redacted. `has_log` says whether a log is configured for its agent."""

    def __init__(self, folder: Path, secrets: Secrets, *, has_log: bool) -> None:
        record = CallRecord.model_validate(secrets.redact_all(open_call(folder).model_dump(mode="json")))
        redact, events = log_redactor(record.log, record.turns), call_events(folder.parents[1], folder.name)
        self.record = redacted_record(record, redact)
        self.gaps: dict[ArtifactName, tuple[ArtifactState, str]] = {}
        """The state and the reason of each artifact that is absent or partial for a good reason."""
        self.missing: dict[tuple[ArtifactName, ...], str] = {}
        """Why each missing artifact is missing, and how to get it."""
        self._folder, self._recording, self._secrets = folder, folder / "call.wav", secrets
        self._events = [replace(event, facts=redacted_data(event.facts, redact)) for event in events]
        self._was_answered = record.answered_ms is not None or any(each.type == "answered" for each in events)
        self._check_events()
        if record.was_placed or record.duration_ms is not None:
            self._check_audio()
            self._check_log(has_log)
        else:
            self._add_gap(_AUDIO + _LOG, "not_applicable", "the call was skipped, and never placed")

    def write(self, out: Path) -> IndexedCall:
        """Write the artifacts into the evidence folder `out`, and return the call's entry for the index."""
        record, barge_in = self.record, barge_in_result(self.record)
        log = record.log.events if record.log else []
        writers: dict[ArtifactName, Callable[[Path], None]] = {
            "record": lambda path: _write_json(path, record.model_copy(update={"recording": None})),
            "caller_audio": lambda path: _write_channel(path, self._recording, 0),
            "agent_audio": lambda path: _write_channel(path, self._recording, 1),
            "events": lambda path: _write_lines(
                path, map(self._secrets.redact_all, self._transport_events())
            ),
            "stages": lambda path: _write_json(path, stage_timings(record, self._events)),
            "barge_in": lambda path: _write_json(path, barge_in),
            "agent_log": lambda path: _write_lines(path, (event.model_dump(mode="json") for event in log)),
            "video": self._write_video,
        }
        artifacts = {}
        for name, write in writers.items():
            state, reason = self.gaps.get(name) or ("present", None)
            path = None
            if state in ("present", "partial"):
                path = f"{ARTIFACTS}/{self._folder.name}/{ARTIFACT_FILES[name]}"
                with writing(out / path):
                    write(out / path)
            artifacts[name] = Artifact(state=state, path=path, reason=reason)
        if not barge_in.measured:  # Its file is written all the same, for a reader who looks only there.
            artifacts["barge_in"].state = "not_applicable" if barge_in.verdict == "skipped" else "never_came"
            artifacts["barge_in"].reason = barge_in.reason
        return IndexedCall(id=record.id, name=record.name, verdict=record.verdict, artifacts=artifacts)

    def _add_gap(self, names: tuple[ArtifactName, ...], state: ArtifactState, reason: str) -> None:
        self.gaps |= dict.fromkeys(names, (state, reason))

    def _check_events(self) -> None:
        path, types = self._folder / EVENTS, {event.type for event in self._events}
        if "judged" not in types or (self.record.answered_ms is not None and "answered" not in types):
            problem = "is cut short or damaged" if path.exists() else "has gone"
            self.missing["events",] = f"{path} {problem}. {RESTORE_ADVICE}"
            return
        with path.open("rb") as file:
            if damaged := sum(1 for _ in file) - len(self._events):
                self._add_gap(("events",), "partial", f"{damaged} of their lines could not be read")

    def _check_audio(self) -> None:
        record = self.record
        no_packets = record.received is not None and not record.received.packets
        if record.mode == "written":
            self._add_gap(
                _AUDIO, "not_applicable", "the call was part of a text run (--voice places a real one)"
            )
        elif not self._was_answered and (record.received is None or no_packets):
            self._add_gap(_AUDIO, "never_came", "the call was never answered")
        elif problem := self._recording_problem():
            self.missing[_AUDIO] = problem
        elif no_packets:
            self._add_gap(("agent_audio",), "never_came", "not one audio packet came from the agent")
        elif not self._was_answered:
            self._add_gap(
                ("caller_audio",), "never_came", "the call was never answered, and had only early media"
            )
        elif record.duration_ms is None:
            self._add_gap(_AUDIO, "partial", "linesim was stopped during the call")

    def _recording_problem(self) -> str | None:
        record, path = self.record, self._recording
        if record.recording is None:
            return (
                "its recording was deleted, by a soak or by `runs prune`. "
                "Place the call again (in a soak, with --keep-audio 100%)"
            )
        if not path.is_file():
            return f"{path} has gone. {RESTORE_ADVICE}"
        try:
            length_ms = read_peaks(path, 1000).duration_ms
        except LinesimError as error:
            return f"{error} {RESTORE_ADVICE}"
        if length_ms < (record.duration_ms or 0) - _RECORDING_TOLERANCE_MS:
            return f"{path} holds {length_ms} ms of a call of {record.duration_ms} ms. {RESTORE_ADVICE}"
        return None

    def _check_log(self, has_log: bool) -> None:
        record, log = self.record, self.record.log
        cause = record.stopped and record.stopped.cause
        if log is not None and log.events and not log.words_only:
            if not log.ended:
                self._add_gap(_LOG, "partial", log.incomplete_reason)
        elif log is not None and log.problem:
            advice = "A log is read as its call ends, so fix that (or --agent-log) and place the call again"
            self.missing[_LOG] = f"{log.problem}. {advice}"
        elif cause == "unreachable" or (record.mode == "spoken" and not self._was_answered):
            self._add_gap(_LOG, "never_came", "the call was never answered")
        elif has_log and cause in ("interrupted", "fault"):
            self.missing[_LOG] = "the call was stopped before its log was read. Place it again"
        elif log is None or log.words_only:
            self._add_gap(
                _LOG, "not_applicable", "no log was configured for the agent (--agent-log gives one)"
            )
        elif has_log:
            self.missing[_LOG] = "it was empty. See that the agent writes it, and place the call again"
        else:
            self._add_gap(_LOG, "never_came", "the agent sent none over the call")

    def _transport_events(self) -> Iterator[dict[str, Any]]:
        """Yield the events without the audio levels, and without those that only repeat the record."""
        for event in self._events:
            if event.type == "levels" and event.facts.get("lost_ms"):
                yield {"type": "packets_lost", "at_ms": event.at_ms, "lost_ms": event.facts["lost_ms"]}
            elif event.type not in ("levels", "transcribed", "judged"):
                yield event.as_json()

    def _write_video(self, path: Path) -> None:
        write_video(
            path, self.record, call_timeline(self.record, self._folder.parents[1], 1100), self._recording
        )


def _write_json(path: Path, model: StoredModel) -> None:
    write_atomically(path, json.dumps(model.model_dump(mode="json"), indent=2, ensure_ascii=False) + "\n")


def _write_lines(path: Path, lines: Iterable[Any]) -> None:
    write_atomically(path, (f"{json.dumps(line)}\n".encode() for line in lines))


def _write_channel(path: Path, recording: Path, channel: int) -> None:
    """Copy one channel of the recording into a mono file, sample for sample."""
    with soundfile.SoundFile(recording) as source, wave.open(str(path), "wb") as file:
        file.setparams((1, 2, source.samplerate, source.frames, "NONE", ""))
        for block in source.blocks(1 << 18, dtype="int16"):
            file.writeframesraw(block[:, channel].tobytes())
