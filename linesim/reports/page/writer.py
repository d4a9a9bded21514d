"""Writes a report's folder: the HTML page with its audio, junit.xml and summary.md.

Each file carries a marker, and a file without it is never replaced. The page's content security policy lets only
its own script and style run, and lets nothing be fetched.
"""

import base64
import contextlib
import gc
import hashlib
import io
import json
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

import av
import soundfile
from jinja2 import Environment, StrictUndefined

from linesim.config.secrets import Secrets
from linesim.cores import usable_cores
from linesim.errors import LinesimError
from linesim.formatting import pluralise
from linesim.record.control import is_running
from linesim.record.reader import open_run
from linesim.record.run import Run
from linesim.record.store import write_atomically, writing
from linesim.record.summary import RunSummary
from linesim.reports.gate import format_call_count, gate_counts
from linesim.reports.junit import render_junit
from linesim.reports.markdown import render_markdown
from linesim.reports.overview import report_header
from linesim.reports.page.call_data import Data, call_data
from linesim.reports.page.run_data import run_data
from linesim.reports.redaction import open_redacted_call, redact_model
from linesim.reports.text import WORST_FIRST, describe_caller, one_line, verdict_text
from linesim.runs.modes.soak.verdict import recount
from linesim.userfiles.output import create_private_folder

REPORT_FILES = ("index.html", "junit.xml", "summary.md")
AUDIO_BUDGET_MB = 20
MAX_CALLS = 5000

_MARKER, _MARKER_WITHIN_BYTES = "<!-- linesim report -->", 200
_SCRIPTS = ("dom.js", "charts.js", "overview.js", "player.js", "call.js", "calls.js")
_STYLES = ("page.css", "calls.css")
_OPUS_RATE, _OPUS_BIT_RATE, _BLOCK_S = 16_000, 32_000, 10
_OPUS_OPTIONS = {
    "compression_level": "2",
    "application": "voip",
    "frame_duration": "60",
    "vbr": "constrained",
}
_PAGE_BYTES_PER_MS = _OPUS_BIT_RATE / 8000 * 1.05 * 4 / 3  # This allows for the container and for base64.


@dataclass(frozen=True)
class PageCalls:
    """The calls that a page lists, and the audio that it embeds."""

    data: list[Data]
    sounds: dict[int, str]
    """Each recording in base64, by its call's index in `data`."""
    omissions: list[str]
    """The sentences that say which calls or recordings were left out."""


@dataclass(frozen=True)
class WrittenReport:
    """A report that has been written."""

    run: Run
    page: Path
    calls: PageCalls

    def lines(self) -> list[str]:
        """Return what the command prints about the report."""
        calls, size = format_call_count(self.run), f"{self.page.stat().st_size / 1e6:.1f} MB"
        verdict = ", ".join([verdict_text(self.run.verdict), *gate_counts(self.run)])
        about = f"{verdict}, {calls}, {len(self.calls.sounds)} with audio, {size}"
        wrote = one_line(f"Wrote {self.page} ({about}), with junit.xml and summary.md beside it.")
        return [wrote, *self.calls.omissions]


def open_finished_run(folder: Path) -> Run:
    """Open a run for a report. One that died, and has no journal to recover from, is marked as interrupted."""
    run = open_run(folder)
    if is_running(folder):
        raise LinesimError(
            f"The run {run.id} is still going on. Wait for it, or follow it with `linesim watch`."
        )
    run.placed = len(run.calls)
    if run.finished is None:
        run.interrupted = True
        run.verdict = "broken" if run.verdict == "broken" else "not_judged"
    if run.soak is not None and run.soak.ended is None:
        recount(run, folder)
    return run


def write_report(run: Run, run_folder: Path, out: Path, secrets: Secrets, audio_budget: int) -> WrittenReport:
    """Write the report into `out`, with at most `audio_budget` bytes of audio. `run` is redacted in place."""
    with writing(out):
        check_replaceable(out)
        if holds_evidence(out):
            raise LinesimError(
                f"{out} holds evidence, which would no longer verify if only its report were replaced. "
                "Add --evidence to replace it all, or give --out another folder."
            )
        create_private_folder(out, REPORT_FILES)
    calls = collect_calls(redact_model(run, secrets), run_folder, secrets, audio_budget)
    junit = render_junit(run).replace("\n", f"\n{_MARKER}\n", 1)
    texts = _render_page(run, calls), junit, f"{_MARKER}\n{render_markdown(run)}"
    for name, text in zip(REPORT_FILES, texts, strict=True):
        write_atomically(out / name, text, private=True)
    return WrittenReport(run, out / REPORT_FILES[0], calls)


def check_replaceable(out: Path) -> None:
    """Raise `LinesimError` if a report in `out` would replace a file that is not an earlier report's."""
    if out.exists() and not out.is_dir():
        raise LinesimError(f"{out} is a file. Give --out a folder.")
    for path in (out / name for name in REPORT_FILES):
        if path.is_symlink() or (path.exists() and not _has_marker(path, _MARKER)):
            raise LinesimError(
                f"{path} was not written by `linesim runs report`, so nothing was written. "
                "Move it, or give --out another folder."
            )


def holds_evidence(out: Path) -> bool:
    return _has_marker(out / "index.json", '"evidence_format"')


def compress_recording(recording: Path) -> bytes | None:
    """Return Opus in WebM, with the caller left and the agent right, or None if the file cannot be read."""
    output = io.BytesIO()
    try:
        with soundfile.SoundFile(recording) as file, av.open(output, "w", format="webm") as container:
            stream = container.add_stream("libopus", rate=_OPUS_RATE, options=_OPUS_OPTIONS)
            stream.codec_context.layout, stream.codec_context.bit_rate = "stereo", _OPUS_BIT_RATE
            for number, block in enumerate(file.blocks(_BLOCK_S * file.samplerate, dtype="int16")):
                frame = av.AudioFrame.from_ndarray(block.reshape(1, -1), format="s16", layout="stereo")
                frame.sample_rate, frame.pts = file.samplerate, number * _BLOCK_S * file.samplerate
                container.mux(stream.encode(frame))
            container.mux(stream.encode(None))
    except (soundfile.SoundFileError, av.FFmpegError, OSError):
        return None
    return output.getvalue()


def _has_marker(path: Path, marker: str) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return marker.encode() in file.read(_MARKER_WITHIN_BYTES)


def collect_calls(run: Run, folder: Path, secrets: Secrets, audio_budget: int) -> PageCalls:
    """Choose the calls to list and the audio to embed. Broken calls come first for both."""
    blames = {blame.call: blame for blame in run.blames}
    failures = {failure.call: failure for failure in run.soak.failures} if run.soak else {}
    listed = sorted(
        run.calls,
        key=lambda call: (WORST_FIRST.index(call.verdict), bool(call.quarantine), call.id not in blames),
    )
    by_case = RunSummary.from_run(run).by_case
    has_agents = len({key.agent for key in by_case}) > 1
    data, omissions, retried = [], [], {call.retry_of for call in run.calls}
    for number, call in enumerate(listed[:MAX_CALLS]):
        quoting = [each[call.id] for each in (blames, failures) if call.id in each]
        is_repeated = by_case[call.case_key].total() > 1
        entry = call_data(
            call, open_redacted_call(call, folder, secrets, quoting), folder, blames.get(call.id)
        )
        where = ([call.agent] if has_agents else []) + ([call.line.label] if call.mode == "spoken" else [])
        where += describe_caller(call.case_key)
        title = f"{call.name} #{call.iteration}" if is_repeated else call.name
        title += f", attempt {call.attempt}" if (call.retry_of or call.id) in retried else ""
        data.append(entry | {"number": number, "title": title, "where": ", ".join(where)})
    if len(listed) > len(data):
        omissions.append(
            f"The page lists {len(data):,} calls, broken ones first. The other {len(listed) - len(data):,} "
            "count in every figure, and are in the run's folder."
        )
    sounds = _embed_audio(data, folder, audio_budget)
    over_budget = [
        each for each in data if each["wave"] and not each["no_audio"] and each["number"] not in sounds
    ]
    for each in over_budget:
        each["no_audio"] = (
            f"Its audio is over the page's budget. The run's folder has it, as {_recording(each)}."
        )
    if over_budget:
        omissions.append(
            f"The audio of {pluralise(len(over_budget), 'call')} is not in the page, being over --audio-budget "
            f"{audio_budget / 1e6:g} MB. Broken calls went in first; the rest stays in the run's folder."
        )
    return PageCalls(data, sounds, omissions)


def _embed_audio(calls: list[Data], folder: Path, free_bytes: int) -> dict[int, str]:
    waiting, sounds = {call["number"]: call for call in calls if call["wave"] and call["wave"]["peaks"]}, {}
    with _existing_objects_frozen(), ThreadPoolExecutor(usable_cores()) as pool:
        while batch := _next_batch(list(waiting.values()), free_bytes):
            compressed = pool.map(compress_recording, [folder / _recording(call) for call in batch])
            for call, sound in zip(batch, compressed, strict=True):
                gc.collect()  # PyAV leaves megabytes in a reference cycle for each recording.
                del waiting[call["number"]]
                if sound is None:
                    call["no_audio"] = "No audio: its recording cannot be read."
                elif len(text := base64.b64encode(sound).decode()) <= free_bytes:
                    sounds[call["number"]], free_bytes = text, free_bytes - len(text)
    return sounds


@contextlib.contextmanager
def _existing_objects_frozen() -> Iterator[None]:
    """Keep the collector away from the run's calls, since going through 20,000 of them takes seconds."""
    gc.freeze()
    try:
        yield
    finally:
        gc.unfreeze()


def _next_batch(waiting: list[Data], free_bytes: float) -> list[Data]:
    """Return the next calls whose audio is sure to fit. A call that is too long is skipped only when it is first."""
    batch: list[Data] = []
    for call in waiting:
        if (size := call["wave"]["length_ms"] * _PAGE_BYTES_PER_MS) <= free_bytes:
            batch.append(call)
            free_bytes -= size
        elif batch:
            break
    return batch


def _recording(call: Data) -> Path:
    return Path("calls", Path(call["id"]).name, "call.wav")


def _render_page(run: Run, calls: PageCalls) -> str:
    summary, script, style = RunSummary.from_run(run), _read_assets(*_SCRIPTS), _read_assets(*_STYLES)
    hint = "Broken ones first. Click a waveform to play it." if calls.sounds else "Broken ones first."
    data = run_data(run, summary) | {"calls": calls.data, "calls_about": " ".join(calls.omissions) or hint}
    template = Environment(autoescape=True, undefined=StrictUndefined).from_string(_read_assets("page.html"))
    return template.render(
        mark=_MARKER,
        head=report_header(run, summary),
        # Without any "<", the JSON cannot close the element that holds it.
        data=json.dumps(data, ensure_ascii=False, separators=(",", ":")).replace("<", "\\u003c"),
        sounds=calls.sounds.items(),
        script=script,
        script_hash=_policy_hash(script),
        style=style,
        style_hash=_policy_hash(style),
    )


def _read_assets(*names: str) -> str:
    folder = files("linesim.reports.page") / "assets"
    return "\n".join((folder / name).read_text(encoding="utf-8") for name in names)


def _policy_hash(text: str) -> str:
    return "sha256-" + base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
