"""Times `linesim test` on the shipped goldens, and on 1,000 copies of them, written, against the demo agent.

python benchmarks/written.py
"""

import itertools
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

LINESIM = [sys.executable, "-m", "linesim"]
MANY = 1000


def timed(folder: Path) -> str:
    started = time.monotonic()
    done = subprocess.run([*LINESIM, "test"], cwd=folder, capture_output=True, text=True, check=True)
    return f"{time.monotonic() - started:.1f} s. {done.stdout.splitlines()[-2]}"


with tempfile.TemporaryDirectory() as name:
    folder = Path(name)
    subprocess.run([*LINESIM, "init"], cwd=folder, capture_output=True, check=True)
    shipped = sorted((folder / "goldens").iterdir())
    print(f"{len(shipped)} goldens: {timed(folder)}")
    for number, file in zip(range(len(shipped), MANY), itertools.cycle(shipped)):
        shutil.copyfile(file, file.with_stem(f"{file.stem}-{number}"))
    print(f"{MANY} goldens: {timed(folder)}")
