"""A real call to an unmodified `livekit-agents` worker, through the `linesim test` command."""

import json
import shutil
from pathlib import Path

from linesim.speech.engines import DEFAULT_VOICE
from linesim.speech.piper import open_piper
from linesim.speech.recognisers import open_recognisers
from tests.support.command import LINESIM, linesim
from tests.support.livekit_worker import PORT, SECRET, running_worker
from tests.support.outside import human_speech

WORKER = Path(__file__).parent / "worker"


def download_models():
    """Nothing can be downloaded inside the namespace."""
    open_piper(DEFAULT_VOICE)
    open_recognisers().prepare(["en"])


def test_a_worker_holds_a_golden_with_a_tool_and_an_interruption_and_sees_our_losses(tmp_path):
    download_models()
    golden, address = (
        shutil.copy(WORKER / "golden.yaml", tmp_path),
        f"livekit+ws://127.0.0.1:{PORT}?agent=voicemail",
    )
    prompts = str(human_speech("hello-world").parent)
    with running_worker(WORKER / "voicemail.py", tmp_path, PROMPTS=prompts) as deployment:
        arguments = ["test", golden, "--voice", "--agent", address, "--trace", "--out", "run"]
        done = linesim(
            *arguments, cwd=tmp_path, command=[*deployment.enter, *LINESIM], **deployment.variables
        )
        rooms, output = deployment.rooms(), done.stdout + done.stderr + deployment.logs()
    [call] = [json.loads(path.read_text()) for path in tmp_path.glob("run/calls/*/call.json")]
    statistics = json.loads((tmp_path / "statistics.json").read_text())

    # If linesim's own clock was late, the times cannot be judged. Everything else must hold even then.
    checks = [check for check in call["checks"] if check["decides"]]
    late = [
        check
        for check in checks
        if check["judge"] in ("latency_ms", "yield_ms") and check["cause"] == "clock"
    ]
    assert {check["verdict"] for check in checks if check not in late} == {"held"}, output
    assert {"completed", "heard", "tools", "says_any", "yield_ms"} <= {check["judge"] for check in checks}
    assert (call["verdict"], done.returncode == 0) == (("not_judged", False) if late else ("held", True))

    greeting, menu, farewell = [event["text"] for event in call["log"]["events"] if event["type"] == "said"]
    assert menu.startswith("Your temporary greeting") and "Press 8" not in menu
    assert (greeting, farewell) == ("Hello world.", "Thank you for your patience.")
    assert statistics["lost"] == call["line"]["delivered"]["packets_lost"] > 0
    assert statistics["room"] and rooms == []
    assert not any(SECRET in path.read_text() for path in tmp_path.glob("run/**/*.json*"))
