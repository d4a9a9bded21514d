"""WebSocket followers, and real calls that share one media process."""

import asyncio
import contextlib
import json
import threading
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.server import serve as serve_websocket

from benchmarks.daemon_listing import measure
from linesim.daemon import streams
from linesim.daemon.client import Client
from linesim.runs import agents, runtime
from linesim.speech.recognisers import Recognisers
from tests.support.daemon import dialled, until

TONE = (8000 * np.sin(np.arange(16_000 * 30) * 0.2)).astype("<i2").tobytes()


def test_a_follower_that_stops_reading_is_dropped_and_nothing_piles_up(daemon, shop, monkeypatch):
    made = []

    async def endless(*_, **__):
        while len(made) < 4000:
            made.append(None)
            yield ["x" * 65_536]

    monkeypatch.setattr(streams, "events", endless)
    monkeypatch.setattr(streams, "SEND_TIMEOUT_S", 0.2)
    monkeypatch.setattr(streams, "MAX_FOLLOWERS", 1)
    run = daemon.submit(goldens=["waits"])
    with daemon.socket(f"/runs/{run}/events", max_queue=1, close_timeout=0):
        until(lambda: made and not daemon.service.relay.followers)
    assert len(made) < 1000  # which the sockets' own buffers hold
    monkeypatch.setattr(streams, "MAX_FOLLOWERS", 0)
    with pytest.raises(InvalidStatus, match="429"):
        daemon.events(run)
    shop.write("go", "")
    assert daemon.over(run)["verdict"] == "held"


def test_a_follower_that_leaves_is_forgotten_and_the_run_goes_on(daemon, shop):
    run = daemon.submit(goldens=["waits"])
    with daemon.socket(f"/runs/{run}/events"):
        until(lambda: dialled(shop) and daemon.service.relay.followers)
    until(lambda: not daemon.service.relay.followers)
    assert daemon.get(f"/runs/{run}")["state"] == "running"


@pytest.fixture
def humming(shop, monkeypatch):
    """Stands in for the demo agent and for the recogniser. It holds the demo agents that are up."""
    up = []

    def hum(socket):
        with contextlib.suppress(ConnectionClosed):
            for start in range(0, len(TONE), 32_000):
                socket.send(TONE[start : start + 32_000])
            list(socket)

    @contextlib.asynccontextmanager
    async def demo_agent(flags):
        up.append(flags)
        address = f"pcm+ws://127.0.0.1:{server.socket.getsockname()[1]}/?rate=16000"
        yield {"pcm": address, "log": None, "voice": None}
        up.remove(flags)

    monkeypatch.setattr(agents, "_demo_agent", demo_agent)
    monkeypatch.setattr(
        runtime,
        "_local_recognisers",
        lambda *_: Recognisers(SimpleNamespace(name="deaf", transcribe=lambda *_, **__: "")),
    )
    shop.write("linesim.toml", 'default_agent = "demo"')
    shop.write("goldens/d.yaml", "name: quiet\ngreeting: false\ninput: [{silence: 25s}]\n")
    with serve_websocket(hum, "127.0.0.1", 0) as server:
        threading.Thread(target=server.serve_forever).start()
        yield up


def test_real_calls_share_a_media_process_that_is_restarted_and_can_be_heard(humming, daemon):
    async def hear_and_hang_up():
        async with Client(daemon.url) as client:
            run = (await client.submit({"voice": True, "goldens": ["quiet"], "agents": ["demo:pcm"]})).id
            async for event in client.events(run):
                if event.type == "answered":
                    call, sound = event.call_id, client.audio(run, event.call_id)
                    assert await anext(sound) == 16_000 and len(humming) == 1
                    async for piece in sound:
                        if np.frombuffer(piece, "<i2")[1::2].max() > 4000:
                            break
                    await sound.aclose()
                    await client.hang_up(run, call)
            assert (await client.run(run)).error is None
            assert "hung up by hand" in (await client.call(run, call)).stopped.reason and not humming
            return f"/runs/{run}/calls/{call}"

    def media_processes():
        children = (each for each in psutil.Process().children() if each.status() != psutil.STATUS_ZOMBIE)
        return [each for each in children if "linesim.media.process" in each.cmdline()]

    others = media_processes()
    call = asyncio.run(hear_and_hang_up())
    (first,) = set(media_processes()) - set(others)
    asyncio.run(hear_and_hang_up())
    assert set(media_processes()) - set(others) == {first}
    first.kill()
    asyncio.run(hear_and_hang_up())
    assert len(set(media_processes()) - {first, *others}) == 1

    whole, part = (
        daemon.http.get(f"{call}/recording", headers=each) for each in ({}, {"Range": "bytes=8-11"})
    )
    assert (whole.headers["content-type"], part.status_code, part.content) == ("audio/wav", 206, b"WAVE")
    with daemon.socket(f"{call}/audio") as socket:
        assert json.loads(socket.recv()) == {"rate": 16_000} and b"".join(socket) == whole.content[44:]


def test_the_listing_benchmark_runs(tmp_path):
    assert len(asyncio.run(measure(tmp_path, 30, repeats=1))["calls"]) == 1


def test_a_latecomer_gets_a_long_journal_whole_in_batches_that_each_have_their_own_time(tmp_path):
    (tmp_path / "run.json").touch()
    lines = [json.dumps({"call": "", "type": "soak", "at_ms": None, "placed": n}) for n in range(5000)]
    (tmp_path / "events.jsonl").write_text("\n".join([*lines, ""]))
    queue = SimpleNamespace(store=SimpleNamespace(jobs={}), notices={}, ahead_of=lambda run: 0)

    async def batches():
        return [batch async for batch in streams.events(queue, tmp_path, past_calls=False)]

    sent = asyncio.run(batches())
    assert [json.loads(line)["placed"] for batch in sent for line in batch] == list(range(5000))
    assert max(map(len, sent)) <= 2000
