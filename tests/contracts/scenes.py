"""What the release was asked to do when it was recorded. The tests ask the same of today's code."""

import contextlib
import io
import json
import threading
import wave

import numpy as np
from websockets.exceptions import ConnectionClosed
from websockets.sync.server import serve

from tests.contracts.surface import key_paths, metrics, routes
from tests.support.daemon import CONFIG, daemon_process, until, write_project
from tests.support.http import serving_http
from tests.support.manual import ROOT

RATE = 8000
LOSSY_LINE = {"packet_loss": "20%", "loss_burst": "2"}
SCHEDULE = '[schedules.rare]\ncron = "0 2 29 2 *"\nvoice = false\ntags = "ok"\n'
# These depend on how busy the machine is.
_OCCASIONAL_EVENTS = ("overloaded", "warning")


def write_wav(path, samples):
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, RATE, 0, "NONE", ""))
        file.writeframes(samples.astype("<i2").tobytes())


def read_wav(path):
    with wave.open(str(path)) as file:
        return np.frombuffer(file.readframes(file.getnframes()), "<i2"), file.getframerate()


@contextlib.contextmanager
def greeting_agent():
    """Yields the address of an agent that plays the starter project's recording, and then says nothing."""
    speech, rate = read_wav(ROOT / "fixtures/pickup.wav")

    def answer(socket):
        with contextlib.suppress(ConnectionClosed):
            socket.send(speech.tobytes())
            list(socket)

    with serve(answer, "127.0.0.1", 0) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"pcm+ws://127.0.0.1:{server.socket.getsockname()[1]}/?rate={rate}"


def event_facts(events):
    return {
        path
        for event in events
        if event["type"] not in _OCCASIONAL_EVENTS
        for path in key_paths(event, event["type"])
    }


def written_work(project):
    """Has a daemon carry out each kind of written run, and returns what its API, events and alerts showed."""
    write_project(project)
    alerts = []
    with serving_http(lambda request: (alerts.append(json.loads(request.body)), (200, ""))[1]) as hook:
        soak = f'notify = "{hook}"\nmax_calls = 8\nmax_failures = "100%"\n'
        failing = SCHEDULE.replace("rare", "failing").replace("ok", "bad")
        project.write("linesim.toml", f'{CONFIG}{SCHEDULE}{soak}{failing}notify = "{hook}"\n')
        with daemon_process(project.folder) as (_, daemon):
            first, second = daemon.submit(goldens=["waits"]), daemon.submit(tags=["ok", "bad"], iterations=2)
            with daemon.socket(f"/runs/{second}/events?past_calls=true") as socket:
                events = [json.loads(socket.recv())]
                project.write("go", "")
                events += map(json.loads, socket)
            (cells,) = (event["cells"] for event in events if event["type"] == "cells")
            persona = daemon.submit(kind="simulate", personas=["agreeable"], turns=1, llm="none")
            events += daemon.events(persona, "?past_calls=true")
            events += daemon.events(daemon.post("/schedules/rare/run"))
            until(lambda: daemon.get("/schedules")[0]["baseline"] or daemon.get("/schedules")[1]["baseline"])
            project.write("wrong", "")
            for number, name in enumerate(("rare", "failing"), 1):
                daemon.post(f"/schedules/{name}/run")
                until(lambda number=number: len(alerts) == number)
            daemon.http.get("/health").raise_for_status()
            until(
                lambda: (
                    'event="failed",outcome="sent",schedule="failing"} 1' in daemon.http.get("/metrics").text
                )
            )
            (call,) = daemon.get(f"/runs/{first}/calls")
            bodies = {
                "calls": call,
                "run.json": daemon.get(f"/runs/{first}/run.json"),
                "call.json": daemon.get(f"/runs/{first}/calls/{call['call']}"),
                "refusal": daemon.http.get("/runs/none").json(),
            }
            return {
                "routes": set(routes(daemon.get("/openapi.json"))),
                "bodies": {path for name, body in bodies.items() for path in key_paths(body, name)},
                "events": event_facts(events) | {f"cells={json.dumps(cells)}"},
                "alerts": {path for alert in alerts for path in key_paths(alert, alert["event"])},
                "metrics": set(metrics(daemon.http.get("/metrics").text)),
            }


def spoken_work(project):
    """Has a daemon place two real calls over a lossy line, in each of which the caller plays one second of a tone."""
    write_project(project)
    write_wav(project.folder / "tone.wav", 8000 * np.sin(np.arange(RATE) * 2 * np.pi * 440 / RATE))
    golden = {
        "name": "tone",
        "reply_gap_ms": 1000,
        "reply_timeout_ms": 1000,
        "input": [{"play": "../tone.wav"}],
    }
    project.write("goldens/tone.json", golden)
    with greeting_agent() as address, contextlib.ExitStack() as stack:
        project.write("linesim.toml", f'[agents.quiet]\nspoken = "{address}"\n')
        _, daemon = stack.enter_context(daemon_process(project.folder))
        run = daemon.submit(
            voice=True, goldens=["tone"], line=LOSSY_LINE, seed=7, iterations=2, concurrency=2, trace=True
        )
        events, losses = daemon.events(run, "?past_calls=true"), {}
        for listed in daemon.get(f"/runs/{run}/calls"):
            path = f"/runs/{run}/calls/{listed['call']}"
            (turn,) = (each for each in daemon.get(path)["turns"] if each["speaker"] == "caller")
            losses[f"call {listed['iteration']}"] = [(ms - turn["start_ms"]) // 20 for ms in turn["lost_ms"]]
        with daemon.socket(f"{path}/audio") as socket:
            heading, sound = json.loads(socket.recv()), b"".join(socket)
        with wave.open(io.BytesIO(daemon.http.get(f"{path}/recording").content)) as file:
            assert (heading, sound) == ({"rate": file.getframerate()}, file.readframes(file.getnframes()))
    return {"run": run, "events": event_facts(events), "losses": losses}


def evidence_files(project, run, spoken):
    """Returns the names of the files that are written as proof of a call, and the keys of the index."""
    call = min((project.folder / ".linesim/runs" / spoken["run"] / "calls").iterdir()).name
    run("runs", "report", spoken["run"], "--evidence", "--call", call, "--out", "proof")
    proof = project.folder / "proof"
    names = {file.relative_to(proof).as_posix() for file in proof.rglob("*") if file.is_file()}
    index = key_paths(json.loads((proof / "index.json").read_text()), "index")
    return {each.replace(call, "CALL") for each in (*names, *index)}


def degraded(project, run):
    """Returns the numbers of the packets that `linesim degrade` loses of three seconds of noise."""
    write_wav(project.folder / "in.wav", np.random.default_rng(0).normal(0, 3000, 3 * RATE))
    middles = []
    for loss in ("0%", "10%"):
        run("degrade", "in.wav", "out.wav", "--packet-loss", loss, "--seed", "7")
        samples, _ = read_wav(project.folder / "out.wav")
        middles.append(samples[: 3 * RATE].reshape(-1, 160)[:, 100:120].astype(float))
    whole, damaged = middles
    return np.flatnonzero(np.abs(whole - damaged).mean(axis=1) > np.abs(whole).mean() / 4).tolist()
