import asyncio

import numpy as np
import pytest

from linesim.audio.track import Track
from linesim.clock import now
from linesim.line.codecs import PCMU
from linesim.transports.rtp.playout import PlayoutScheduler
from linesim.transports.websocket.playout import PlayoutQueue
from tests.support import virtual

SOUND, QUIET = b"\x20" * 160, b"\xff" * 160


def starts_ms(kind, late_ms, ours):
    """Sounds are due at 1 s and 3 s in a stream of silence. `late_ms` is by packet, through our fault or theirs."""

    async def feed():
        track = Track(8000, now())
        timeline, playout = PlayoutScheduler(track), PlayoutQueue(track, PCMU, lambda name: None)
        for number in range(160):
            due, late_s = track.origin + number * 0.02, late_ms.get(number, 0) / 1000
            if late_s and ours:
                await asyncio.sleep(due - 0.001 - now())
                asyncio.get_running_loop().stall(late_s + 0.001)
            else:
                await asyncio.sleep(due + late_s - now())
            payload = SOUND if number in (50, 150) else QUIET
            if kind == "rtp":
                timeline.place(number * 160, PCMU.decoder().decode(payload), now(), after_loss=False)
            else:
                playout.play(payload)
        return track.take(track.end)[0]

    return (np.flatnonzero(np.diff(np.abs(virtual.run(feed())) > 0.01, prepend=False))[::2] / 8).tolist()


@pytest.mark.parametrize("kind", ["rtp", "websocket"])
@pytest.mark.parametrize(
    ("late_ms", "ours", "wanted_ms"),
    [
        ({50: 15}, True, [1000, 3000]),
        ({50: 6, 140: 6}, False, [1006, 3000]),
        ({150: 15}, False, [1000, 3015]),
    ],
    ids=["read late", "a tremor", "sent late"],
)
def test_a_sound_starts_when_it_came_and_not_when_we_read_it(kind, late_ms, ours, wanted_ms):
    assert starts_ms(kind, late_ms, ours) == pytest.approx(wanted_ms, abs=0.5)
