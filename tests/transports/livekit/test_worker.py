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
ATTEMPTS = 3
AUDIBLE_STALL_MS = 200


def download_models():
    """Nothing can be downloaded inside the namespace."""
    open_piper(DEFAULT_VOICE)
    open_recognisers().prepare(["en"])


def place_call(deployment, folder, out):
    """Returns the finished command, the call's record and the worker's statistics."""
    address = f"livekit+ws://127.0.0.1:{PORT}?agent=voicemail"
    arguments = ["test", "golden.yaml", "--voice", "--agent", address, "--trace", "--out", out]
    done = linesim(*arguments, cwd=folder, command=[*deployment.enter, *LINESIM], **deployment.variables)
    [call] = [json.loads(path.read_text()) for path in folder.glob(f"{out}/calls/*/call.json")]
    assert call["answered_ms"] is not None, done.stdout + deployment.logs()
    return done, call, json.loads((folder / "statistics.json").read_text())


def assert_held(done, call, statistics, logs):
    # A session reports no key presses, so `heard` is skipped for the third step.
    checks = [
        check
        for check in call["checks"]
        if check["decides"] and (check["judge"], check["step"]) != ("heard", 3)
    ]
    # If linesim's own clock was late, the times cannot be judged. Everything else must hold even then.
    late = [
        check
        for check in checks
        if check["judge"] in ("latency_ms", "yield_ms") and check["cause"] == "clock"
    ]
    assert {check["verdict"] for check in checks if check not in late} == {"held"}, done.stdout + logs
    judges = {check["judge"] for check in checks}
    assert {"completed", "heard", "tools", "says_any", "yield_ms", "ended_by"} <= judges
    assert (call["verdict"], done.returncode == 0) == (("not_judged", False) if late else ("held", True))

    greeting, menu, *rest = [event["text"] for event in call["log"]["events"] if event["type"] == "said"]
    assert menu.startswith("Your temporary greeting") and "Press 8" not in menu
    assert [greeting, *rest] == ["Hello world.", "Thank you for your patience.", "Goodbye."]
    assert statistics["lost"] == call["line"]["delivered"]["packets_lost"] > 0
    assert statistics["keys"] == "12#" and statistics["metadata"] == {"tier": "gold"}
    assert statistics["attributes"].items() > {"sip.phoneNumber": "+12025550143", "tier": "gold"}.items()


def was_held_up(call, statistics):
    """Whether the machine stopped linesim or the worker for long enough to split a sentence or to lose packets."""
    return max([statistics["late_ms"], *(stall["late_ms"] for stall in call["stalls"])]) >= AUDIBLE_STALL_MS


def test_a_worker_holds_a_golden_with_a_tool_an_interruption_keys_and_a_hang_up_and_sees_our_losses(tmp_path):
    download_models()
    shutil.copy(WORKER / "golden.yaml", tmp_path)
    (tmp_path / "linesim.toml").write_text("[run]\nanswer_timeout_ms = 120_000\n")
    prompts = str(human_speech("hello-world").parent)
    with running_worker(WORKER / "voicemail.py", tmp_path, PROMPTS=prompts) as deployment:
        for attempt in range(1, ATTEMPTS + 1):
            done, call, statistics = place_call(deployment, tmp_path, f"run-{attempt}")
            try:
                assert_held(done, call, statistics, deployment.logs())
                break
            except AssertionError:
                if attempt == ATTEMPTS or not was_held_up(call, statistics):
                    raise
        assert statistics["room"] and deployment.rooms() == []
    stored = "".join(path.read_text() for path in tmp_path.glob("run-*/**/*.json*"))
    assert not any(secret in stored + done.stdout + done.stderr for secret in (SECRET, "eyJhbGci"))
