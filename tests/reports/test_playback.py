import asyncio
import os

import numpy as np

from linesim.audio.files import StereoWriter
from linesim.record.events import Event
from linesim.reports.playback import CallPlayer


def listened(folder, monkeypatch, script):
    (folder / "ffplay").write_text(f"#!/bin/sh\n{script}\n")
    (folder / "ffplay").chmod(0o755)
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")

    async def scenario():
        speaker, writer = CallPlayer(lambda _: folder / "call.wav"), StereoWriter(folder / "call.wav", 8000)
        speaker.event(Event("id", "dialling", 0))
        for _ in range(3):
            writer.write(np.full(800, 0.25, np.float32), np.full(800, 0.125, np.float32))
            await asyncio.sleep(0.1)
        writer.close()
        speaker.event(Event("id", "ended", 300))
        return await speaker.finish()

    return asyncio.run(scenario())


def test_both_sides_go_to_the_player_as_they_are_recorded(tmp_path, monkeypatch):
    assert listened(tmp_path, monkeypatch, f'echo "$@" > {tmp_path}/flags; cat > {tmp_path}/played') is None
    assert np.fromfile(tmp_path / "played", "<i2").tolist() == [12_288] * 2400
    assert "-ar 8000" in (tmp_path / "flags").read_text()


def test_a_player_that_fails_is_reported(tmp_path, monkeypatch):
    assert "sound device" in listened(tmp_path, monkeypatch, "exit 1")
