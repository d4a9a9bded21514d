"""A report's folder. Each file carries a mark, and a file without it is never replaced.

Puts the page together. Its policy lets only its own script and style run, and nothing be fetched.

Which calls the page holds, and which of them it can play. Broken ones come first for both.

A recording made small enough for the page: Opus in WebM, the caller left and the agent right.
"""

import base64
import hashlib
import io
import json
import os
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from importlib.resources import files
from pathlib import Path
from typing import Any

import av
import soundfile
from jinja2 import Environment, StrictUndefined

from linesim.config.secrets import Secrets
from linesim.errors import LinesimError
from linesim.record.call import CallSummary
from linesim.record.run import Run
from linesim.record.store import write_atomically, writing
from linesim.reports.junit import render_junit
from linesim.reports.markdown import render_markdown
from linesim.reports.overview import WORST_FIRST, report_header
from linesim.reports.page.call_data import call_data
from linesim.reports.page.run_data import run_data
from linesim.reports.redaction import open_redacted_call, redact_model
from linesim.reports.text import one_line, pluralise, verdict_text
from linesim.userfiles.output import create_private_folder

BITS_A_SECOND = 32_000

_RATE = 16_000
_BLOCK_S = 10
_OPTIONS = {"compression_level": "2", "application": "voip", "frame_duration": "60", "vbr": "constrained"}

MAX_CALLS = 5000

_PAGE_BYTES_A_MS = BITS_A_SECOND / 8000 * 1.05 * 4 / 3  # with its container, in base64

_SCRIPTS = ("dom.js", "charts.js", "overview.js", "player.js", "call.js", "calls.js")
_STYLES = ("page.css", "calls.css")

REPORT_FILES = ("index.html", "junit.xml", "summary.md")
MARK = "<!-- linesim report -->"
AUDIO_BUDGET_MB = 20

_MARK_WITHIN = 200


def compress_recording(recording: Path) -> bytes | None:
    """None if it cannot be read."""
    made = io.BytesIO()
    try:
        with soundfile.SoundFile(recording) as file, av.open(made, "w", format="webm") as container:
            stream = container.add_stream("libopus", rate=_RATE, options=_OPTIONS)
            stream.codec_context.layout, stream.codec_context.bit_rate = "stereo", BITS_A_SECOND
            for number, block in enumerate(file.blocks(_BLOCK_S * file.samplerate, dtype="int16")):
                frame = av.AudioFrame.from_ndarray(block.reshape(1, -1), format="s16", layout="stereo")
                frame.sample_rate, frame.pts = file.samplerate, number * _BLOCK_S * file.samplerate
                container.mux(stream.encode(frame))
            container.mux(stream.encode(None))
    except (soundfile.SoundFileError, av.FFmpegError, OSError):
        return None
    return made.getvalue()


@dataclass
class PageCalls:
    placed: int
    budget_bytes: int
    data: list[dict[str, Any]] = field(default_factory=list)
    sounds: dict[int, str] = field(default_factory=dict)
    """In base64, by the call's place in `data`."""
    over_budget: int = 0

    def left_out(self) -> list[str]:
        found = []
        if (more := self.placed - len(self.data)) > 0:
            found.append(
                f"The page lists {len(self.data):,} calls, broken ones first. The other {more:,} count in every "
                "figure, and are in the run's folder."
            )
        if self.over_budget:
            found.append(
                f"The audio of {pluralise(self.over_budget, 'call')} is not in the page, being over --audio-budget "
                f"{self.budget_bytes / 1e6:g} MB. Broken calls went in first; the rest stays in the run's folder."
            )
        return found


def collect_calls(run: Run, folder: Path, known: Secrets, budget_bytes: int) -> PageCalls:
    calls, blames = PageCalls(len(run.calls), budget_bytes), {blame.call: blame for blame in run.blames}
    listed = sorted(run.calls, key=lambda call: (WORST_FIRST.index(call.verdict), call.id not in blames))[
        :MAX_CALLS
    ]
    failures = {failure.call: failure for failure in run.soak.failures} if run.soak else {}
    repeats = Counter(call.cell for call in run.calls)
    has_agents = len({call.agent for call in run.calls}) > 1
    for number, call in enumerate(listed):
        quoting = [each[call.id] for each in (blames, failures) if call.id in each]
        data = call_data(call, open_redacted_call(call, folder, known, quoting), folder, blames.get(call.id))
        title = call.name + f" #{call.iteration}" * (repeats[call.cell] > 1)
        where = [call.agent] * has_agents + [call.line.label] * (call.mode == "spoken")
        calls.data.append(data | {"number": number, "title": title, "where": ", ".join(where)})
    _add_sounds(calls, listed, folder)
    return calls


def _add_sounds(calls: PageCalls, listed: list[CallSummary], folder: Path) -> None:
    recordings = [Path("calls", Path(call.id).name, "call.wav") for call in listed]
    waiting = [each["number"] for each in calls.data if each["wave"] and each["wave"]["peaks"]]
    room = calls.budget_bytes
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        while batch := _fitting(calls, waiting, room):
            sounds = pool.map(compress_recording, [folder / recordings[number] for number in batch])
            for number, sound in zip(batch, sounds, strict=True):
                if sound is None:
                    calls.data[number]["unheard"] = "No audio: its recording cannot be read."
                elif len(text := base64.b64encode(sound).decode()) <= room:
                    calls.sounds[number], room = text, room - len(text)
            waiting = sorted(set(waiting) - set(batch))
    for data, recording in zip(calls.data, recordings, strict=True):
        if data["wave"] and not data["unheard"] and data["number"] not in calls.sounds:
            calls.over_budget += 1
            data["unheard"] = f"Its audio is over the page's budget. The run's folder has it, as {recording}."


def _fitting(calls: PageCalls, waiting: list[int], room: float) -> list[int]:
    """The next that surely fit. One that is too long for what is left is passed over only when it is first."""
    batch: list[int] = []
    for number in waiting:
        size = calls.data[number]["wave"]["length_ms"] * _PAGE_BYTES_A_MS
        if size <= room:
            batch.append(number)
            room -= size
        elif batch:
            break
    return batch


def document(run: Run, calls: PageCalls, mark: str) -> str:
    script, style = _joined(*_SCRIPTS), _joined(*_STYLES)
    about = " ".join(calls.left_out()) or "Broken ones first." + " Click a waveform to play it." * bool(
        calls.sounds
    )
    template = Environment(autoescape=True, undefined=StrictUndefined).from_string(_joined("page.html"))
    return template.render(
        mark=mark,
        head=report_header(run),
        data=_inert(run_data(run) | {"calls": calls.data, "calls_about": about}),
        sounds=calls.sounds.items(),
        script=script,
        script_hash=_hash(script),
        style=style,
        style_hash=_hash(style),
    )


def _joined(*names: str) -> str:
    folder = files("linesim.reports.page") / "assets"
    return "\n".join((folder / name).read_text(encoding="utf-8") for name in names)


def _hash(text: str) -> str:
    return "sha256-" + base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()


def _inert(data: dict[str, Any]) -> str:
    """JSON with no "<" in it, which so cannot end its element."""
    return json.dumps(data, ensure_ascii=False, separators=(",", ":")).replace("<", "\\u003c")


@dataclass(frozen=True)
class WrittenReport:
    run: Run
    page: Path
    calls: PageCalls

    def lines(self) -> list[str]:
        """Returns what the command says of the report."""
        calls, size = pluralise(len(self.run.calls), "call"), f"{self.page.stat().st_size / 1e6:.1f} MB"
        about = f"{verdict_text(self.run.verdict)}, {calls}, {len(self.calls.sounds)} with audio, {size}"
        wrote = one_line(f"Wrote {self.page} ({about}), with junit.xml and summary.md beside it.")
        return [wrote, *self.calls.left_out()]


def write_report(run: Run, folder: Path, out: Path, known: Secrets, audio_budget_bytes: int) -> WrittenReport:
    """`folder` is the run's."""
    with writing(out):
        check_replaceable(out)
        if holds_evidence(out):
            raise LinesimError(
                f"{out} holds evidence, which a report alone would spoil. "
                "Add --evidence to replace it, or give --out another folder."
            )
        create_private_folder(out, REPORT_FILES)
    run = redact_model(run, known)
    calls = collect_calls(run, folder, known, audio_budget_bytes)
    texts = (
        document(run, calls, MARK),
        render_junit(run).replace("\n", f"\n{MARK}\n", 1),
        f"{MARK}\n{render_markdown(run)}",
    )
    for name, text in zip(REPORT_FILES, texts, strict=True):
        write_atomically(out / name, text, private=True)
    return WrittenReport(run, out / REPORT_FILES[0], calls)


def check_replaceable(out: Path) -> None:
    """Raises `LinesimError` if a report in `out` would replace a file that is not an earlier report's."""
    if out.exists() and not out.is_dir():
        raise LinesimError(f"{out} is a file. Give --out a folder.")
    for path in (out / name for name in REPORT_FILES):
        if path.is_symlink() or (path.exists() and not _begins_with(path, MARK)):
            raise LinesimError(
                f"{path} was not written by `linesim runs report`, so nothing was written. "
                "Move it, or give --out another folder."
            )


def holds_evidence(out: Path) -> bool:
    return _begins_with(out / "index.json", '"evidence_format"')


def _begins_with(path: Path, mark: str) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return mark.encode() in file.read(_MARK_WITHIN)
