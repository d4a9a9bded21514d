"""Plays both sides of a call as it is recorded. It only reads the file, so a slow player never touches the call."""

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
_POLL_S, _DRAIN_S = 0.1, 3
_BLOCK_BYTES = 1 << 16
_LEAD_S = 0.5  # so that the player does not run dry between two blocks of a live call

AudioStream = AsyncGenerator[int | bytes, None]
"""The sample rate, and then 16-bit stereo in pieces of any length."""


class CallPlayer:
    """Follows a run's events, and plays each call."""

    def __init__(self, recording_of: Callable[[str], Path]) -> None:
        self._player, self._recording_of = find_player("--listen"), recording_of
        self._over: dict[str, asyncio.Event] = {}
        self._playing: set[asyncio.Task[None]] = set()
        self._trouble: str | None = None

    def event(self, event: Event) -> None:
        if event.type == "dialling":
            over = self._over[event.call_id] = asyncio.Event()
            task = asyncio.create_task(self._follow(self._recording_of(event.call_id), over))
            self._playing.add(task)
            task.add_done_callback(self._playing.discard)
        elif event.type in ("ended", "judged") and event.call_id in self._over:
            self._over.pop(event.call_id).set()

    async def finish(self) -> str | None:
        """What went wrong, if anything did."""
        await asyncio.gather(*self._playing)
        return self._trouble

    async def _follow(self, recording: Path, over: asyncio.Event) -> None:
        """A player that is stuck is not waited for."""
        playing = asyncio.create_task(play(self._player, stream_recording(recording, over.is_set)))
        try:
            await over.wait()
            await asyncio.wait_for(playing, _DRAIN_S)
        except TimeoutError:
            pass
        except (LinesimError, OSError) as error:
            self._trouble = str(error)
        finally:
            playing.cancel()


def find_player(asker: str) -> str:
    for name in _PLAYERS:
        if shutil.which(name):
            return name
    raise LinesimError(
        f"{asker} needs one of {', '.join(_PLAYERS)}. Install FFmpeg, SoX, alsa-utils or PipeWire "
        "(for example `apt install sox`, or `brew install sox`)."
    )


async def stream_recording(
    recording: Path, is_over: Callable[[], bool], *, from_now: bool = False
) -> AudioStream:
    """Follows the recording as it grows, until the call is over."""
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
            last = is_over()
            while piece := file.read(_BLOCK_BYTES):
                yield piece
            if last:
                return
            await asyncio.sleep(_POLL_S)


async def play(player: str, sound: AudioStream) -> None:
    """Returns when all of it has been played. Cancel it to stop."""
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
                await _pour(sound, process.stdin)
            process.stdin.close()
            if await process.wait():
                raise LinesimError(f"{player} could not play the call. Has this machine a sound device?")
        finally:
            with contextlib.suppress(ProcessLookupError):
                process.kill()
            await process.wait()


async def _pour(sound: AudioStream, player: asyncio.StreamWriter) -> None:
    pending = b""
    async for piece in sound:
        pending += piece if isinstance(piece, bytes) else b""
        whole = len(pending) // _FRAME_BYTES * _FRAME_BYTES
        both, pending = np.frombuffer(pending[:whole], "<i2").reshape(-1, 2), pending[whole:]
        player.write(both.sum(axis=1).clip(-32768, 32767).astype("<i2").tobytes())
        await player.drain()
