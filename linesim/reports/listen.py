"""Plays both sides of a call as it is recorded. It only reads the file, so a slow player never touches the call."""

import asyncio
import contextlib
import shutil
from collections.abc import Callable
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


class Speaker:
    """Follows a run's events, and plays each call."""

    def __init__(self, recording_of: Callable[[str], Path]) -> None:
        self._player, self._recording_of = _find_player(), recording_of
        self._over: dict[str, asyncio.Event] = {}
        self._playing: list[asyncio.Task[bool]] = []

    def event(self, event: Event) -> None:
        if event.type == "dialling":
            over = self._over[event.call_id] = asyncio.Event()
            self._playing.append(
                asyncio.create_task(_play(self._player, self._recording_of(event.call_id), over))
            )
        elif event.type in ("ended", "judged") and event.call_id in self._over:
            self._over.pop(event.call_id).set()

    async def finish(self) -> str | None:
        """What went wrong, if anything did."""
        if all(played is True for played in await asyncio.gather(*self._playing, return_exceptions=True)):
            return None
        return f"{self._player} could not play the call. Has this machine a sound device?"


def _find_player() -> str:
    for name in _PLAYERS:
        if shutil.which(name):
            return name
    raise LinesimError(
        f"--listen needs one of {', '.join(_PLAYERS)}. Install FFmpeg, SoX, alsa-utils or PipeWire "
        "(for example `apt install sox`, or `brew install sox`)."
    )


async def _play(player: str, recording: Path, over: asyncio.Event) -> bool:
    """Follows the recording until the call is `over`. False if the player gave up."""
    while not (recording.exists() and recording.stat().st_size > _HEADER_BYTES):
        if over.is_set():
            return True
        await asyncio.sleep(_POLL_S)
    with recording.open("rb") as file:
        arguments = (
            _PLAYERS[player].format(rate=int.from_bytes(file.read(_HEADER_BYTES)[_RATE_AT], "little")).split()
        )
        quiet = asyncio.subprocess.DEVNULL
        process = await asyncio.create_subprocess_exec(
            player, *arguments, stdin=asyncio.subprocess.PIPE, stdout=quiet, stderr=quiet
        )
        assert process.stdin is not None
        pending, last = b"", False
        try:
            while not last and process.returncode is None:
                last = over.is_set()
                pending += file.read()
                whole = len(pending) // _FRAME_BYTES * _FRAME_BYTES
                both, pending = np.frombuffer(pending[:whole], "<i2").reshape(-1, 2), pending[whole:]
                if not process.stdin.is_closing():
                    process.stdin.write(both.sum(axis=1).clip(-32768, 32767).astype("<i2").tobytes())
                await asyncio.sleep(_POLL_S)
            process.stdin.close()
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(process.wait(), _DRAIN_S)
            return not process.returncode
        finally:
            with contextlib.suppress(ProcessLookupError):
                process.kill()
            await process.wait()
