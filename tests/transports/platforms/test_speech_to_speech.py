"""A real call to an independent Realtime server: that of Hugging Face's speech-to-speech."""

import asyncio
import contextlib
import json
import subprocess
from pathlib import Path

import numpy as np

from linesim.config.agent import AgentConfig
from linesim.transports.connection import Target
from tests.support import outside
from tests.support.far_end import agent_speech, case_of, place, runner_of, verdicts

PYTHON = Path(__file__).parents[3] / ".venv-realtime/bin/python"
SERVER = Path(__file__).parent / "speech_to_speech/server.py"
GREETING, GOODBYE = "Hello, how can I help?", "Goodbye."
LONG = "We are open every day of the week from nine in the morning until ten in the evening all year round."
LINES = ["What time do you close?", "No, wait, that is all."]


@contextlib.contextmanager
def running_server(folder, heard, replies):
    if not PYTHON.exists():
        outside.missing("speech-to-speech is not installed (make .venv-realtime/installed)")
    texts = [text for text in replies if isinstance(text, str)]
    recordings = {text: str(folder / f"{number}.pcm") for number, text in enumerate(texts)}
    for text, path in recordings.items():
        (agent_speech(text).at(16_000).samples * 32_767).astype(np.int16).tofile(path)
    script = folder / "script.json"
    script.write_text(json.dumps({"heard": heard, "replies": replies, "recordings": recordings}))
    with subprocess.Popen([PYTHON, SERVER, script], stdout=subprocess.PIPE, text=True) as server:
        try:
            yield int(server.stdout.readline()), server.stdout
        finally:
            server.kill()


def test_a_call_with_a_greeting_two_tools_and_an_interruption_needs_no_key(tmp_path):
    settings = AgentConfig(
        prompt="Be brief.",
        tools=[{"name": name, "parameters": {"type": "object"}} for name in ("hours", "holidays")],
        tool_results={"hours": {"closes": "22:00"}},
        tool_delays_ms={"hours": 300},
        tool_errors={"holidays": "The diary is closed."},
    )
    steps = [
        {"say": LINES[0], "expect": {"tools": ["hours", "holidays"]}},
        {"interrupt": LINES[1], "after": "1s", "expect": {"not_tools": ["hours"]}},
    ]
    with running_server(tmp_path, LINES, [GREETING, ["hours", "holidays"], LONG, GOODBYE]) as (port, output):
        variables = {"OPENAI_BASE_URL": f"http://127.0.0.1:{port}/v1"}
        target = Target("openai-realtime:local", "", settings=settings, variables=variables)
        record = asyncio.run(place(case_of(target, {"input": steps}), runner_of(tmp_path / "run")))
        assert record.stopped is None, record.stopped
        results = [json.loads(output.readline()) for _ in range(3)]

    assert sorted(results[2]) == ['{"closes": "22:00"}', '{"error": "The diary is closed."}']
    assert [(event.type, event.text or event.name) for event in record.log.events] == [
        ("said", GREETING),
        ("heard", LINES[0]),
        ("tool", "hours"),
        ("tool", "holidays"),
        ("x-interrupted", LONG),
        ("heard", LINES[1]),
        ("said", GOODBYE),
        ("end", None),
    ]
    assert set(verdicts(record, "tools") + verdicts(record, "not_tools")) == {"held"}
    assert not [warning for warning in record.warnings if "OpenAI" in warning]
