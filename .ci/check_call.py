"""Fails unless every call of a run was really placed over the headline command's line, and was judged."""

import json
import sys
import wave
from pathlib import Path


def check_run(folder: Path) -> None:
    calls = json.loads((folder / "run.json").read_text())["calls"]
    assert calls, "The run has no calls."
    for call in calls:
        name, delivered = call["name"], call["line"]["delivered"]
        heard = {turn["speaker"] for turn in call["turns"] if turn.get("reference") or turn.get("phrases")}
        assert call["verdict"] in ("held", "broken"), f"{name} was not judged."
        assert heard == {"agent", "caller"}, f"{name} lacks a transcript of one side."
        assert delivered["packets_lost"] > 0, f"{name} lost no packets."
        assert abs(delivered["snr_db"] - 12) < 3, f"{name} did not have noise 12 dB under the caller."
        with wave.open(str(folder / call["recording"])) as recording:
            assert recording.getnframes() > 3 * recording.getframerate(), f"{name} has too short a recording."
    print(f"Every call was placed and judged ({len(calls)} in all).")


if __name__ == "__main__":
    check_run(Path(sys.argv[1]))
