"""Passes audio through a line without a call. A file is processed in constant memory."""

import contextlib
import io
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np
import soundfile

from linesim.audio.files import decode_blocks
from linesim.audio.levels import SPEECH_DBOV, SpeechMeter, gain
from linesim.audio.samples import Audio, Resampler, Samples, silence, to_int16
from linesim.errors import LinesimError
from linesim.line.acoustics import HANDSET_GAIN_DB, BandFilter
from linesim.line.codecs import PCMU, linear_pcm
from linesim.line.conditions import Line
from linesim.line.measurement import Delivered, LineMeter, LineRecord
from linesim.line.network import WireFormat
from linesim.line.renderer import LinePlan, LineRenderer
from linesim.line.seeding import SeededRandom

_FORMATS = {".wav": "WAV", ".flac": "FLAC", ".ogg": "OGG", ".mp3": "MP3"}
_BLOCK_PACKETS = 500
_TAG = "Degraded by linesim"
"""Each output has this comment, which tells it from a recording that must be kept."""


def degrade_file(source: Path, target: Path, line: Line, seed: int) -> LineRecord:
    """Write the degraded file. It lines up with the input, except for the delay that the line asks for."""
    if target.suffix.lower() not in _FORMATS:
        raise LinesimError(f"Cannot write {target}. Its name must end in one of {', '.join(_FORMATS)}.")
    if target.exists() and source.exists() and target.samefile(source):
        raise LinesimError(f"{target} is the input. Give the output another name.")
    if _is_other_audio(target):
        raise LinesimError(
            f"{target} is audio that `linesim degrade` did not write, so it was not replaced. "
            "Give the output another name, or remove that file."
        )
    record = LineRecord.of(line)
    plan = offline_plan(line, SeededRandom(seed))
    # The level is known only at the end, so the filtered speech waits on disk beside the output.
    with _atomic_output(target, plan.rate) as output, tempfile.TemporaryFile(dir=target.parent) as spool:
        rendering = _Rendering(plan, _filter_into(spool, decode_blocks(source), plan, str(source)))
        for block in rendering.blocks(spool):
            output.write(to_int16(block))
    record.delivered = rendering.delivered()
    return record


def offline_plan(line: Line, randomness: SeededRandom) -> LinePlan:
    return LinePlan.of(line.changed(codec=line.codec or PCMU.name), randomness, PCMU.rate)


def degrade_audio(audio: Audio, plan: LinePlan, name: str) -> tuple[Audio, Delivered]:
    """Return the audio as it reaches the far end, and what the line delivered. Errors call it `name`."""
    spool = io.BytesIO()
    rendering = _Rendering(plan, _filter_into(spool, [audio], plan, name))
    return Audio(np.concatenate(list(rendering.blocks(spool))), plan.rate), rendering.delivered()


def _is_other_audio(path: Path) -> bool:
    if not path.is_file() or not path.stat().st_size:
        return False
    try:
        with soundfile.SoundFile(path) as audio:
            return bool(audio.comment != _TAG)
    except soundfile.SoundFileError:
        return True


def _filter_into(spool: IO[bytes], blocks: Iterable[Audio], plan: LinePlan, name: str) -> float:
    """Write the band-limited samples to the spool, and return their active speech level."""
    meter = SpeechMeter(plan.rate)
    for samples in _band_limited_blocks(blocks, plan):
        meter.add(samples)
        spool.write(samples.tobytes())
    if (level := meter.active_dbov()) is None:
        raise LinesimError(
            f"{name} is silent, so no noise can be set against it. Give a recording of speech."
        )
    return level


def _band_limited_blocks(blocks: Iterable[Audio], plan: LinePlan) -> Iterator[Samples]:
    band, resample = BandFilter(plan.rate, plan.line.handset), None
    for block in blocks:
        resample = resample or Resampler(block.rate, plan.rate)
        yield band(resample(block.samples))
    if resample is not None:
        yield band(resample.finish())
    yield band.finish()


class _Rendering:
    def __init__(self, plan: LinePlan, level_dbov: float) -> None:
        wanted_dbov, self._codec = SPEECH_DBOV + HANDSET_GAIN_DB[plan.line.handset], plan.line.codec
        self._renderer, self._wire = LineRenderer(plan), WireFormat(linear_pcm(plan.rate), reliable=True)
        self._rate, self._gain = plan.rate, gain(wanted_dbov - level_dbov)
        self.route, self.meter = self._renderer.route(self._wire), LineMeter()
        self.meter.speech_levels_dbov.append(wanted_dbov)

    def delivered(self) -> Delivered:
        return self.meter.delivered(self.route).model_copy(update={"codec": self._codec, "leg_before": None})

    def blocks(self, spool: IO[bytes]) -> Iterator[Samples]:
        size = self._renderer.packet_samples
        early = round((self.route.delay_s - self.route.buffered_s) * self._rate)  # This is the codecs' delay.
        left = spool.tell() // silence(0).itemsize + round(self.route.delay_s * self._rate)
        spool.seek(0)
        while left > 0:
            count = min(_BLOCK_PACKETS, -(-left // size))
            speech = np.frombuffer(spool.read(count * size * silence(0).itemsize), np.float32)
            block = self._renderer.render(count, self._wire, speech * self._gain)
            self.meter.add(block)
            yield block.delivered[early:left]
            early, left = 0, left - count * size


class _OutputFile(io.FileIO):
    """Saves the error of a failed write. libsndfile hides the reason, and ignores a failure as it closes."""

    failure: OSError | None = None

    def write(self, data: Any) -> int:
        left = memoryview(data)
        try:
            while left:
                left = left[super().write(left) :]
        except OSError as error:
            self.failure = error
        return len(data)


@contextlib.contextmanager
def _atomic_output(target: Path, rate: int) -> Iterator[soundfile.SoundFile]:
    """Open an output that has no name until it is complete, so that a killed process leaves no file."""
    try:
        with (
            tempfile.TemporaryFile(dir=target.parent) as unnamed,
            _OutputFile(unnamed.fileno(), "r+", closefd=False) as sink,
        ):
            with soundfile.SoundFile(sink, "w", rate, 1, format=_FORMATS[target.suffix.lower()]) as output:
                output.comment = _TAG
                yield output
            if sink.failure:
                raise sink.failure
            _publish(sink, target)
    except (OSError, soundfile.SoundFileError) as error:
        cause = getattr(error, "strerror", None) or str(error).rstrip(".")
        raise LinesimError(f"Cannot write {target}: {cause}. Choose another place for it.") from None


def _publish(written: _OutputFile, target: Path) -> None:
    partial = target.with_name(f".linesim-{os.getpid()}.partial")
    written.seek(0)
    try:
        with partial.open("wb") as file:
            shutil.copyfileobj(written, file)
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)
