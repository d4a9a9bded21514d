"""Each case is a process of its own, because the hub's client reads its settings on import."""

import os
import re
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

PROGRAM = """
import sys
from linesim.errors import LinesimError
from linesim.speech import engines
from linesim.speech.engines import open_recogniser, open_voice
try:
    print({})
except LinesimError as error:
    sys.exit(str(error))
"""
VOICE = {
    ".onnx": bytes(6_000_000),
    ".json": b'{"espeak": {"voice": "en-us"}, "model": {"vocab": {}}}',
    "t.bin": bytes(510 * 256 * 4),
}


class FakeHub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.server.requests.append(self.path)
        revision = self.path.partition("/resolve/")[2].partition("/")[0]
        offered = re.search("john|amy|joe|Kokoro.*(onnx|json|af_heart.bin)$", self.path) and (
            revision == "main" or self.server.has_history
        )
        body = VOICE[self.path[-5:]] if offered else b""
        self.send_response(self.server.status or (200 if body else 404))
        self.send_header("Content-Length", len(body))
        self.send_header("ETag", f'"{len(body):040x}"')
        self.send_header("X-Repo-Commit", self.server.main if revision == "main" else revision)
        self.end_headers()
        return body

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def log_message(self, *_):
        pass


@pytest.fixture
def hub():
    with ThreadingHTTPServer(("127.0.0.1", 0), FakeHub) as server:
        server.requests, server.status, server.main, server.has_history = [], None, "a" * 40, True
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def try_open(call, port, home, **settings):
    kept = {k: v for k, v in os.environ.items() if not k.startswith("HF_") and "proxy" not in k.lower()}
    env = kept | {"HF_ENDPOINT": f"http://127.0.0.1:{port}", "HF_HOME": str(home)} | settings
    command = [sys.executable, "-c", PROGRAM.format(call)]
    return subprocess.run(command, env=env, capture_output=True, text=True, timeout=120)


def test_a_download_is_announced_and_then_the_hub_is_left_alone(hub, tmp_path):
    first = try_open("open_voice().name", hub.server_port, tmp_path)
    assert first.stdout == "en_US-john-medium\n"
    assert "Downloading en_US-john-medium.onnx from rhasspy/piper-voices (6 MB, once)." in first.stderr
    hub.requests.clear()
    second = try_open("open_voice().name", hub.server_port, tmp_path)
    assert (second.stdout, second.stderr, hub.requests) == (first.stdout, "", [])


def test_the_default_voice_is_the_same_whatever_the_hub_has_added_since(hub, tmp_path):
    loaded = []
    for hub.main in ("a" * 40, "b" * 40):
        try_open("open_voice()", hub.server_port, tmp_path / hub.main)
        loaded += [folder.name for folder in (tmp_path / hub.main).glob("hub/*/snapshots/*")]
    assert len(loaded) == 2 and loaded[0] == loaded[1]
    shown = try_open("engines.model_revision(open_voice())", hub.server_port, tmp_path / hub.main).stdout
    assert shown == f"rhasspy/piper-voices@{loaded[0]}\n"


def test_a_later_download_does_not_hide_an_earlier_one(hub, tmp_path):
    amy, joe = (f"open_voice('piper', 'en_US-{name}-medium').name" for name in ("amy", "joe"))
    try_open(amy, hub.server_port, tmp_path)
    hub.main = "b" * 40
    assert try_open(joe, hub.server_port, tmp_path).stdout == "en_US-joe-medium\n"
    assert try_open(amy, hub.server_port, tmp_path, HF_HUB_OFFLINE="1").stdout == "en_US-amy-medium\n"


def test_a_mirror_that_lacks_the_pinned_revision_serves_another_and_it_is_named(hub, tmp_path):
    hub.has_history = False
    for settings in ({}, {"HF_HUB_OFFLINE": "1"}):
        done = try_open("engines.model_revision(open_voice())", hub.server_port, tmp_path, **settings)
        assert done.stdout == f"rhasspy/piper-voices@{hub.main}\n" and "so aaaaaaaa is used" in done.stderr


@pytest.mark.parametrize(
    ("call", "status", "settings", "message"),
    [
        ("open_voice('piper', 'en_US-jon-medium')", None, {}, 'Did you mean "en_US-john-medium"?'),
        ("open_recogniser('whisper:openai/whisper-huge')", None, {}, "does not offer config.json"),
        ("open_recogniser()", 503, {}, "(HTTP 503). Check the connection"),
        ("open_recogniser()", None, {"HF_HUB_OFFLINE": "1"}, "HF_HUB_OFFLINE is set"),
    ],
)
def test_a_refusal_is_one_line_and_is_not_tried_again(hub, tmp_path, call, status, settings, message):
    hub.status = status
    [line] = try_open(call, hub.server_port, tmp_path, **settings).stderr.splitlines()
    assert message in line
    assert len([path for path in hub.requests if "/resolve/" in path]) <= 1


def test_a_hub_out_of_reach_is_one_line(tmp_path):
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        [line] = try_open("open_voice()", not_listening.getsockname()[1], tmp_path).stderr.splitlines()
    assert "cannot be downloaded from http://127.0.0.1" in line and "refused" in line


def test_a_cache_that_cannot_be_written_is_named(hub, tmp_path):
    (tmp_path / "file").touch()
    assert "Set HF_HOME" in try_open("open_voice()", hub.server_port, tmp_path / "file").stderr


def test_kokoro_comes_from_its_pinned_revision_and_a_voice_that_the_hub_lacks_names_the_way_out(
    hub, tmp_path
):
    skip_loading = "setattr(__import__('onnxruntime'), 'InferenceSession', lambda *_: None)"
    call = f"{skip_loading} or print(open_voice(name='af_heart').revision) or open_voice(name='af_sky')"
    result = try_open(call, hub.server_port, tmp_path, LINESIM_KOKORO="")
    assert result.stdout == "onnx-community/Kokoro-82M-v1.0-ONNX@1939ad2a8e416c0acfeecc08a694d14ef25f2231\n"
    assert "set LINESIM_KOKORO to a folder that has voices/af_sky.bin" in result.stderr
