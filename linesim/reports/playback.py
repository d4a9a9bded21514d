"""Plays both sides of a call while it is recorded. It only reads the file, so a slow player cannot delay the call."""

import asyncio
import contextlib
import shutil
from collections.abc import AsyncGenerator, Callable
from pathlib import Path

import numpy as np

from linesim.errors import LinesimError
from linesim.record.events import Event

_PLAYERS = {
    "ffplay": "-loglevel quiet -nodisp -autoexit -probesize 32 -analyzeduration 0 -f s16le -ar {rate} -i -",
    "play": "-q -t raw -e signed -b 16 -c 1 -L -r {rate} -",
    "aplay": "-q -t raw -f S16_LE -c 1 -r {rate}",
    "pw-play": "--format s16 --channels 1 --rate {rate} -",
}
_HEADER_BYTES, _RATE_AT, _FRAME_BYTES = 44, slice(24, 28), 4
_POLL_S, _DRAIN_S, _BLOCK_BYTES = 0.1, 3, 1 << 16
_LEAD_S = 0.5  # Starting this far back keeps the player from running out between two blocks of a live call.

AudioStream = AsyncGenerator[int | bytes, None]
"""It yields the sample rate, and then 16-bit stereo in pieces of any length."""


class CallPlayer:
    """Follows a run's events, and plays each call."""

    def __init__(self, recording_of: Callable[[str], Path]) -> None:
        self._player, self._recording_of = find_player("--listen"), recording_of
        self._ended: dict[str, asyncio.Event] = {}
        self._playing: set[asyncio.Task[None]] = set()
        self._error: str | None = None

    def event(self, event: Event) -> None:
        if event.type == "dialling":
            ended = self._ended[event.call_id] = asyncio.Event()
            task = asyncio.create_task(self._follow(self._recording_of(event.call_id), ended))
            self._playing.add(task)
            task.add_done_callback(self._playing.discard)
        elif event.type in ("ended", "judged") and event.call_id in self._ended:
            self._ended.pop(event.call_id).set()

    async def finish(self) -> str | None:
        """Wait for playback to end, and return the error message if it failed."""
        await asyncio.gather(*self._playing)
        return self._error

    async def _follow(self, recording: Path, ended: asyncio.Event) -> None:
        """Play one call. Give up on a player that is still running well after the call has ended."""
        playing = asyncio.create_task(play(self._player, stream_recording(recording, ended.is_set)))
        try:
            await ended.wait()
            await asyncio.wait_for(playing, _DRAIN_S)
        except TimeoutError:
            pass
        except (LinesimError, OSError) as error:
            self._error = str(error)
        finally:
            playing.cancel()


def find_player(feature: str) -> str:
    """Return the name of an installed audio player, or raise an error that says `feature` needs one."""
    for name in _PLAYERS:
        if shutil.which(name):
            return name
    raise LinesimError(
        f"{feature} needs one of {', '.join(_PLAYERS)}. Install FFmpeg, SoX, alsa-utils or PipeWire "
        "(for example `apt install sox`, or `brew install sox`)."
    )


async def stream_recording(
    recording: Path, is_over: Callable[[], bool], *, from_now: bool = False
) -> AudioStream:
    """Follow the recording as it grows, until the call is over."""
    while not (recording.exists() and recording.stat().st_size > _HEADER_BYTES):
        if is_over():
            return
        await asyncio.sleep(_POLL_S)
    with recording.open("rb") as file:
        yield (rate := int.from_bytes(file.read(_HEADER_BYTES)[_RATE_AT], "little"))
        if from_now:
            frames = (recording.stat().st_size - _HEADER_BYTES) // _FRAME_BYTES
            file.seek(_HEADER_BYTES + max(frames - round(_LEAD_S * rate), 0) * _FRAME_BYTES)
        while True:
            was_over = is_over()
            while piece := file.read(_BLOCK_BYTES):
                yield piece
            if was_over:
                return
            await asyncio.sleep(_POLL_S)


async def play(player: str, sound: AudioStream) -> None:
    """Return when all the audio has been played. Cancel the task to stop early."""
    async with contextlib.aclosing(sound):
        if not isinstance(rate := await anext(sound, None), int):
            return
        arguments, quiet = _PLAYERS[player].format(rate=rate).split(), asyncio.subprocess.DEVNULL
        process = await asyncio.create_subprocess_exec(
            player, *arguments, stdin=asyncio.subprocess.PIPE, stdout=quiet, stderr=quiet
        )
        assert process.stdin is not None
        try:
            with contextlib.suppress(ConnectionError):
                await _write_mono(sound, process.stdin)
            process.stdin.close()
            if await process.wait():
                raise LinesimError(
                    f"{player} could not play the call. Check that this machine has a sound device."
                )
        finally:
            with contextlib.suppress(ProcessLookupError):
                process.kill()
            await process.wait()


async def _write_mono(sound: AudioStream, player: asyncio.StreamWriter) -> None:
    pending = b""
    async for piece in sound:
        pending += piece if isinstance(piece, bytes) else b""
        whole = len(pending) // _FRAME_BYTES * _FRAME_BYTES
        both, pending = np.frombuffer(pending[:whole], "<i2").reshape(-1, 2), pending[whole:]
        player.write(both.sum(axis=1).clip(-32768, 32767).astype("<i2").tobytes())
        await player.drain()
