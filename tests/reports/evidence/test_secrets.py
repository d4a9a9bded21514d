"""A secret planted in a URL, a header and the environment is in no byte that a run or its evidence leaves."""

import asyncio
import base64
import contextlib
import json
from urllib.parse import quote

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from websockets.asyncio.server import serve

from linesim.audio.samples import to_int16
from linesim.config.secrets import Secrets
from linesim.record.reader import open_calls, open_run
from linesim.reports.evidence.index import verify_folder
from linesim.transports.rtvi import rtvi_message
from tests.support import virtual
from tests.support.far_end import agent_speech, answering
from tests.support.stored_runs import store_run

PLANTED = {
    "url": "Zq7urlXw9Kp2Lm4Vb8",
    "header": "Hd3hdrRt6Yu1Io5Pa0",
    "custom": "Cu5tomNb2Mv7Cx4Zl9",
    "cookie": "Ck8ieQw3Er6Ty9Ui2",
    "variable": 'En4var"Gh7/Jk+1Sd5',
    "unused": "Un6usedFg2Hj8Kl3Za",
}
ECHO = " ".join(PLANTED.values())
ECHOES = [
    ECHO,
    quote(ECHO, safe=""),
    json.dumps({"got": ECHO}),
    base64.b64encode(f"user:{PLANTED['variable']}".encode()).decode(),
]
CONFIG = """
[run]
trace = {trace}
[agents.shop]
spoken = "{address}"
{log}
[agents.shop.headers]
X-Api-Key = "{header}"
X-Tenant = "{custom}"
Cookie = "session={cookie}; theme=dark"
X-Passed-On = "${{SHOP_PASSED_ON}}"
"""
GOLDEN = {"input": ["What time do you close?"], "greeting": False, "expect": {"outcome": {"intent": "hours"}}}


def log_events():
    return [
        {"type": "heard", "text": ECHO},
        *({"type": "error", "message": echo} for echo in ECHOES),
        {"type": "outcome", "data": {"intent": ECHO, PLANTED["header"]: "as a key"}},
        {"type": "timing", "stage": PLANTED["url"], "ms": 5},
        {"type": "end"},
    ]


class Relay(asyncio.DatagramProtocol):
    """Relays to a SIP agent, and adds the planted secrets to each of its responses."""

    def __init__(self, agent):
        self.agent = agent

    def connection_made(self, transport):
        self.transport = transport

    def datagram_received(self, data, source):
        if source != self.agent:
            self.caller = source
            self.transport.sendto(data, self.agent)
        else:
            echoes = "".join(f"\r\nSubject: {echo}" for echo in ECHOES)
            self.transport.sendto(data.replace(b"\r\n", f" {ECHO}{echoes}\r\n".encode(), 1), self.caller)


@contextlib.asynccontextmanager
async def echoing(transport, folder, *, refuses):
    """Yield the address of an agent that echoes the planted secrets."""

    def write_log(call_id):
        (folder / f"log-{call_id}").write_text(json.dumps(log_events()))

    async def behave(far):
        write_log(far.call.call_id)
        await far.pause_after_caller(0.3)
        for event in log_events()[:-1] if transport == "webrtc" else ():
            far.call._channel.send(
                rtvi_message("server-message", **event)
                if event["type"] != "error"
                else rtvi_message("error", error=event["message"])
            )
        await far.say("At ten.")
        return "hang up"

    async def talk(socket):
        write_log(socket.request.headers["X-Linesim-Call-Id"])
        await socket.send(json.dumps({"path": socket.request.path, "echoes": ECHOES, ECHO: 1}))
        await socket.send(json.dumps({"got": [value for _, value in socket.request.headers.raw_items()]}))
        for _ in range(120):
            await socket.recv()
        await socket.send(to_int16(agent_speech("At ten.").at(16_000).samples).tobytes())
        for _ in range(50):
            await socket.recv()
        await socket.close(1011, ECHO)

    def refuse(connection, request):
        return connection.respond(403, ECHO) if refuses else None

    if transport == "pcm":
        async with serve(talk, "127.0.0.1", 0, process_request=refuse, max_queue=None) as server:
            yield f"pcm+ws://127.0.0.1:{server.sockets[0].getsockname()[1]}/?rate=16000&token={PLANTED['url']}"
        return
    async with answering(behave, transport=transport) as target:
        if transport == "webrtc":
            yield f"{target.address}{'/nowhere' if refuses else ''}?api_key={PLANTED['url']}"
            return
        agent = "127.0.0.1", int(target.address.rpartition(":")[2])
        relay, _ = await asyncio.get_running_loop().create_datagram_endpoint(
            lambda: Relay(agent), ("127.0.0.1", 0)
        )
        with contextlib.closing(relay):
            yield f"sip:bot@127.0.0.1:{relay.get_extra_info('sockname')[1]};token={PLANTED['url']}"


def traces_in(folder):
    """Even the first or the last nine characters of a secret count, in either case."""
    marks = [part.lower().encode() for secret in PLANTED.values() for part in (secret[:9], secret[-9:])]
    marks.append(ECHOES[-1][8:24].lower().encode())
    files = [path for path in folder.rglob("*") if path.is_file()]
    assert files
    found = []
    for path in files:
        data = path.read_bytes().lower()
        found += [
            (path.name, data[max(at - 80, 0) : at + 40]) for mark in marks if (at := data.find(mark)) >= 0
        ]
    return found


@pytest.mark.parametrize(
    ("transport", "trace", "refuses"),
    [
        *((each, trace, False) for each in ("sip", "webrtc", "pcm") for trace in (True, False)),
        ("webrtc", True, True),
        ("pcm", True, True),
    ],
)
def test_no_byte_holds_a_planted_secret(project, tmp_path, monkeypatch, transport, trace, refuses):
    monkeypatch.setenv("SHOP_PASSED_ON", PLANTED["variable"])
    monkeypatch.setenv("OTHER_API_KEY", PLANTED["unused"])

    async def running():
        async with echoing(transport, tmp_path, refuses=refuses) as address:
            log = (
                'log = "log-{call_id}"' if trace or transport != "webrtc" else ""
            )  # The data channel has one.
            config = CONFIG.format(trace=str(trace).lower(), address=address, log=log, **PLANTED)
            return await store_run(tmp_path, config, GOLDEN)

    run, out = virtual.run(running()), tmp_path / "evidence"
    done = project.run("runs", "report", "--evidence", "--out", out)
    project.write("shown/out", done.out + done.err)
    assert done.status == 0 and (out / "index.html").exists()
    assert traces_in(run) + traces_in(out) + traces_in(out.parent / "shown") == []
    (record,), verified = open_calls(run, open_run(run)), verify_folder(out)
    assert not verified.faults and (record.answered_ms is None) == refuses
    if not refuses:
        artifacts = verified.index.calls[0].artifacts
        assert "[redacted]" in (out / artifacts["agent_log"].path).read_text()
        events = (out / artifacts["events"].path).read_text()
        assert ('"trace"' in events) == trace and ("[redacted]" in events or not trace)


@settings(max_examples=30)
@given(st.text('aZ09 +/=%"\\<&é語\n', min_size=12, max_size=40), st.binary(max_size=5))
def test_a_secret_is_redacted_however_it_is_echoed(secret, before):
    secrets = Secrets({"SHOP_TOKEN": secret})
    for echo in (
        secret,
        quote(secret, safe=""),
        json.dumps(secret),
        base64.b64encode(before + secret.encode()).decode(),
    ):
        assert "[redacted]" in secrets.redact(f"<{echo}>")


def test_plain_words_and_a_records_own_keys_are_left():
    secrets = Secrets({"DB_PASSWORD": "verdict"})
    secrets.register_from(
        {"headers": {"X-Env": "staging-2", "Accept": "application/json", "X-From": "+15555550199"}}
    )
    record = {"verdict": "staging-2 sent application/json to +15555550199"}
    assert secrets.redact_all(record) == record


@pytest.mark.parametrize(
    "address", ["https://{}@host/offer", "wss://host/?code={}", "sip:bot@host;lr;key={}"]
)
def test_a_secret_in_an_address_is_known_wherever_it_comes_back(address):
    secrets = Secrets({"SHOP_KEY": "production-eu"})
    secrets.register_from([address.format(PLANTED["url"]), "wss://host/?language_code=en-GB-x"])
    assert secrets.redact(f"{PLANTED['url']} en-GB-x production") == "[redacted] en-GB-x production"


def test_a_secret_that_was_cut_short_is_redacted():
    secrets = Secrets({"SHOP_TOKEN": PLANTED["url"]})
    assert secrets.redact(f'heard "it is {PLANTED["url"][:14]}..."') == 'heard "it is [redacted]..."'
