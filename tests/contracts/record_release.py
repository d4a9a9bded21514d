"""Made the files in `released/`, with the first release's `linesim` package first on PYTHONPATH.

Those files must never be made anew from later code. To pin a later release, write beside them:
python -m tests.contracts.record_release FOLDER
"""

import contextlib
import io
import json
import os
import re
import sqlite3
import subprocess
import sys
import tarfile
import tempfile
import textwrap
from pathlib import Path
from types import SimpleNamespace

from tests.contracts import scenes, surface
from tests.support.baresip import free_port
from tests.support.command import LINESIM
from tests.support.daemon import CONFIG, daemon_process, dialled, until, write_project

API_CALL = """
import asyncio, linesim

async def main():
    async with linesim.call("demo:pcm") as call:
        await call.listen()

asyncio.run(main())
"""
# The docs say that members which they do not name may change.
DOCUMENTED = {
    "Call": "id recording turns ended_by delivered listen say play dtmf interrupt "
    "backchannel cough aside silence hang_up",
    "Line": "snr_db noise handset echo_db echo_delay_ms codec packet_loss loss_burst jitter_ms delay_ms outage_ms "
    "outage_every_ms name",
}


def new_project(scratch):
    folder = Path(tempfile.mkdtemp(dir=scratch))

    def write(name, text):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(textwrap.dedent(text) if isinstance(text, str) else json.dumps(text))

    def run(*arguments):
        return subprocess.run([*LINESIM, *arguments], cwd=folder, stdout=subprocess.PIPE, text=True).stdout

    return SimpleNamespace(folder=folder, write=write, run=run, setenv=os.environ.__setitem__)


def is_documented(name):
    found = re.match(r"(Call|Line)[.(](\w+)", name)
    return not found or found[2] in DOCUMENTED[found[1]].split()


def record_surface(scratch, out):
    plain, speaking = new_project(scratch), new_project(scratch)
    spoken = scenes.spoken_work(speaking)
    found = scenes.written_work(new_project(scratch)) | {
        "flags": surface.flags(plain.run),
        "file keys": surface.file_keys(plain.run),
        "python": filter(is_documented, surface.python_names()),
        "pytest": surface.pytest_names(new_project(scratch)),
        "spoken events": spoken["events"],
        "evidence": scenes.evidence_files(speaking, speaking.run, spoken),
    }
    sets = {name: sorted(set(each)) for name, each in found.items()}
    (out / "surface.json").write_text(json.dumps(sets, indent=0) + "\n")
    losses = spoken["losses"] | {"degrade": scenes.degraded(plain, plain.run)}
    (out / "losses.json").write_text(json.dumps(losses, sort_keys=True) + "\n")


def record_runs(project):
    """Returns the folder of one run of each kind, by the kind's name."""
    write_project(project)
    project.write("goldens/d.yaml", "name: close\ninput: [When do you close]\nexpect: {says: [dollars]}\n")
    spoken, runs = "--voice --grep close --agent", {}
    for kind, command in {
        "written": "test --tag ok --tag bad",
        "soak": "soak --tag bad --max-calls 2 --seed 1",
        "persona": "simulate --persona agreeable --turns 1 --llm none",
        "failed-dial": f"test {spoken} pcm+ws://127.0.0.1:{free_port()}/",
        "blame": f"test {spoken} demo:pcm --packet-loss 2% --explain",
        "margin": f"margin {spoken} demo:pcm --vary packet-loss --max-calls 4",
        "pytest": lambda: surface.run_pytest(project.folder, "--linesim-tag", "ok"),
        "api": lambda: subprocess.run([sys.executable, "-c", API_CALL], cwd=project.folder, check=True),
    }.items():
        print(command() if callable(command) else project.run(*command.split()))
        (runs[kind],) = set(project.folder.glob(".linesim/runs/*")) - set(runs.values())
    return {f"{kind}/{folder.name}": folder for kind, folder in runs.items()}


def record_daemon(project, out):
    """Kills a daemon that has finished, failed, cancelled, running and queued work. Returns its runs' folders."""
    write_project(project)
    project.write("linesim.toml", CONFIG + scenes.SCHEDULE)
    with daemon_process(project.folder) as (_, daemon):
        baseline = daemon.post("/schedules/rare/run")
        until(lambda: daemon.get("/schedules")[0]["baseline"])
        daemon.over(daemon.submit(label="failed", tags=["ok"], faults=["mute"]))
        daemon.submit(label="running", goldens=["waits"])
        until(lambda: len(dialled(project)) == 2)
        line = {"lines": ["mobile"], "line": {"packet_loss": "5%"}, "sip_stack": "builtin", "trace": True}
        daemon.post(f"/runs/{daemon.submit(label='cancelled', voice=True, recognise='50%', **line)}/cancel")
        settings = {"iterations": 2, "pass_rate": "50%", "concurrency": 2, "seed": 7, "model_judge": False}
        daemon.submit(label="test", agents=["shop"], grep="hours|price", max_cases=1, **settings)
        daemon.submit(
            label="soak", kind="soak", tags=["bad"], soak={"max_calls": 2, "duration": "1h", "rate": "9/s"}
        )
        daemon.submit(label="simulate", kind="simulate", personas=["agreeable"], turns=1, llm="none")
        daemon.post(f"/runs/{baseline}/calls/{daemon.get(f'/runs/{baseline}/calls')[0]['call']}/rerun")
        daemon.post("/schedules/rare/run")
    with contextlib.closing(sqlite3.connect(project.folder / ".linesim/daemon.sqlite")) as database:
        (version,) = database.execute("PRAGMA user_version").fetchone()
        (out / "daemon.sql").write_text(
            "\n".join([*database.iterdump(), f"PRAGMA user_version = {version};\n"])
        )
    return {f"daemon/{folder.name}": folder for folder in project.folder.glob(".linesim/runs/*")}


def pack(runs, scratch, archive):
    """Leaves the recordings out, and replaces this machine's paths."""
    places = rf"{re.escape(str(scratch))}/\w+|\.\./[\w./-]*(?=/personas/)"
    with tarfile.open(archive, "w:xz") as tar:
        for name, folder in runs.items():
            for file in sorted(folder.rglob("*.json*")):
                data = re.sub(places, "/srv/shop", file.read_text()).encode()
                member = tarfile.TarInfo(f"{name}/{file.relative_to(folder)}")
                member.size = len(data)
                tar.addfile(member, io.BytesIO(data))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        out = Path(sys.argv[1])
        record_surface(scratch, out)
        runs = record_daemon(new_project(scratch), out) | record_runs(new_project(scratch))
        pack(runs, scratch, out / "runs.tar.xz")
