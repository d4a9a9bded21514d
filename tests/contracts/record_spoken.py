"""Made `released/spoken.tar.xz`, with the first release's `linesim` package first on PYTHONPATH.

It holds one run with its recordings: a call to a healthy agent, and one to an agent with a fault for each voice
judge. The agent plays Asterisk's prompts (CC BY-SA 3.0), from Debian's asterisk-core-sounds-{en,es}-wav.
python -m tests.contracts.record_spoken FOLDER
"""

import asyncio
import sys
import tarfile
import tempfile
from pathlib import Path

import numpy as np
import soundfile
from websockets.asyncio.server import serve

from tests.support.command import LINESIM

RATE = 8000
GOLDENS = """
- {name: healthy, input: [Save it.]}
- {name: faulty, input: [Save it., Thank you.]}
"""


def prompt(name):
    return soundfile.read(f"/usr/share/asterisk/sounds/{name}.wav", dtype="int16")[0] // 2


def with_gaps(samples):
    return np.concatenate([np.pad(part, (0, RATE * 3 // 20)) for part in np.array_split(samples, 6)])


async def agent(socket):
    greeting, saved = prompt("en/vm-enter-num-to-call"), prompt("en/vm-msgsaved")
    is_faulty = socket.request.headers["X-Linesim-Call-Id"].startswith("faulty")
    replies = [np.tile(saved, 2), prompt("es/vm-msgsaved")] if is_faulty else [saved]
    await socket.send((with_gaps(greeting) if is_faulty else greeting).tobytes())
    quiet_samples = None
    async for message in socket:
        if np.abs(samples := np.frombuffer(message, "<i2")).max() > 500:
            quiet_samples = 0
        elif quiet_samples is not None and (quiet_samples := quiet_samples + len(samples)) > RATE // 2:
            quiet_samples = None
            await socket.send(replies.pop(0).tobytes())


async def record(folder):
    (folder / "goldens.yaml").write_text(GOLDENS)
    async with serve(agent, "127.0.0.1", 0) as server:
        address = f"pcm+ws://127.0.0.1:{server.sockets[0].getsockname()[1]}/?rate={RATE}"
        arguments = "test", "goldens.yaml", "--voice", "--concurrency", "2", "--agent", address
        await (await asyncio.create_subprocess_exec(*LINESIM, *arguments, cwd=folder)).wait()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(record(Path(scratch)))
        (run,) = Path(scratch).glob(".linesim/runs/*")
        with tarfile.open(Path(sys.argv[1]) / "spoken.tar.xz", "w:xz") as archive:
            for file in sorted(filter(Path.is_file, run.rglob("*"))):
                if file.suffix != ".wav":
                    file.write_text(file.read_text().replace(scratch, "/srv/shop"))
                archive.add(file, f"spoken/{file.relative_to(run.parent)}")
