"""A load test in real time over SIP, of an agent that slows down past a number of calls. Is that number found?

    python -m benchmarks.load [CALLS [EXTRA_MS [OVER_S [FOLDER]]]]

The ramp runs from 10 calls to one and a half times that number, with noise, loss and recording on and no latency
budget. With an EXTRA_MS of 0 the agent is healthy, and the test must hold. The run is kept in FOLDER, if one is given.
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.slowing_agent import RECORDING

_STEPS, _TOLERANCE = 2, 10


def measure(folder: Path, most_calls: int, extra_ms: int, over_s: int) -> dict:
    (folder / "goldens").mkdir(parents=True)
    step = f"  - {{play: {RECORDING}, transcript: That's for pickup.}}\n"
    (folder / "goldens" / "talk.yaml").write_text(f"input:\n{step * _STEPS}")
    far_end = [
        sys.executable,
        "-m",
        "benchmarks.slowing_agent",
        *map(str, (most_calls, extra_ms, over_s + 120)),
    ]
    with subprocess.Popen(far_end, stdout=subprocess.PIPE, text=True) as agent:
        try:
            assert agent.stdout is not None
            flags = f"--ramp 10..{most_calls * 3 // 2} --over {over_s}s --agent {agent.stdout.readline()}"
            flags += " --background-noise 20 --packet-loss 2% --out run"
            subprocess.run([sys.executable, "-m", "linesim", "load", *flags.split()], cwd=folder, check=False)
        finally:
            agent.kill()
    return json.loads((folder / "run" / "run.json").read_text())


def main(most_calls: str = "80", extra_ms: str = "400", over_s: str = "80", keep_in: str = "") -> int:
    started = time.monotonic()
    with tempfile.TemporaryDirectory() as folder:
        run = measure(Path(keep_in or folder), int(most_calls), int(extra_ms), int(over_s))
    onsets = [each for each in run["soak"]["load_test"]["onsets"] if each["follows"] == "calls_at_once"]
    found = next((each for each in onsets if each["measure"] == "latency"), None)
    where = (
        "none" if found is None else f"{found['at']:.0f} calls ({found['low']:.0f} to {found['high']:.0f})"
    )
    print(f"\nPlanted: {extra_ms} ms more past {most_calls} calls. Found: {where}.", end=" ")
    print(f"The run is {run['verdict']}, and took {time.monotonic() - started:.0f} s.")
    if not int(extra_ms):
        return 0 if run["verdict"] == "held" else 1
    return 0 if found and abs(found["at"] - int(most_calls)) <= _TOLERANCE else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
