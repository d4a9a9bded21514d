"""What is sent to a worker, what is refused, and how timeouts are counted. No scheduler runs here."""

import asyncio
import importlib.util
import pickle
import socket
import time
from pathlib import Path

import numpy as np
import pytest
from dask import config
from hypothesis import given
from hypothesis import strategies as st

from linesim.audio.files import StereoWriter, read_channel
from linesim.cluster import portability
from linesim.cluster.client import check_address
from linesim.cluster.hosts import PUBLIC_ADDRESS, check_worker, describe_host
from linesim.cluster.link import (
    Packer,
    RecordingTail,
    Unpacker,
    WorkerPhoneFactory,
    configured_timeout_s,
    with_timeout,
)
from linesim.config.agent import AgentConfig
from linesim.config.sip import TrunkConfig
from linesim.errors import LinesimError
from linesim.media.protocol import CallPlan, WorkerLost
from linesim.transports.connection import Target
from linesim.transports.registry import is_loopback_address
from tests.support import virtual
from tests.support.baresip import free_port

LOCAL = check_worker("w", describe_host())
REMOTE = check_worker("w", describe_host() | {"network": "another machine", "public_address": None})


def target_of(address, trunk=None, **settings):
    return Target(address, "", settings=AgentConfig(**settings), trunk=trunk)


def test_a_large_array_is_sent_once():
    packer, unpacker, noise = Packer(), Unpacker(), np.arange(100_000, dtype=np.float32)
    payloads = [packer.pack([("call", number, noise)]) for number in range(2)]
    assert len(payloads[0].data) > noise.nbytes and len(payloads[1].data) < 200
    first, second = (unpacker.unpack(payload)[0][2] for payload in payloads)
    assert first is second and np.array_equal(first, noise)


@given(st.lists(st.lists(st.integers(0, 7), max_size=6), max_size=12))
def test_arrays_arrive_whole_however_many_are_evicted(batches):
    arrays = [np.full(5000, number, np.float32) for number in range(8)]
    packer, unpacker = Packer(max_bytes=3 * arrays[0].nbytes), Unpacker()
    for batch in batches:
        came = unpacker.unpack(packer.pack([arrays[number] for number in batch]))
        assert [array[0] for array in came] == batch and len(unpacker.shared) <= 3


def test_a_recording_is_a_whole_file_after_each_chunk(tmp_path):
    there, here = tmp_path / "there.wav", tmp_path / "here.wav"
    tail = RecordingTail("call", there)
    assert tail.read_chunk() is None
    writer, block = StereoWriter(there, 8000), np.full(8000, 0.25, np.float32)
    for seconds in range(1, 4):
        writer.write(block, -block)
        tail.read_chunk().append_to(here)
        assert seconds - 1 <= read_channel(here, 0, 0, 9000).duration_s <= seconds
    writer.close()
    if chunk := tail.read_chunk():
        chunk.append_to(here)
    assert here.read_bytes() == there.read_bytes() and tail.read_chunk() is None


def test_only_what_dialling_needs_is_sent():
    settings = {"password": "dial-pw", "api_key": "chat-key", "log": "https://a.test/{call_id}?token=log-key"}
    target = portability.portable_target(target_of("sip:bot@a.test", **settings))
    sent = pickle.dumps(target)
    assert b"dial-pw" in sent and b"chat-key" not in sent and b"log-key" not in sent
    assert target.settings.rtp_ports == AgentConfig().rtp_ports


def test_a_worker_uses_its_own_folder_and_address(tmp_path, monkeypatch):
    (tmp_path / "ca.pem").write_text("certificates")
    target = Target("sips:bot@a.test", "id", settings=AgentConfig(ca_file="ca.pem"), folder=tmp_path)
    (folder := tmp_path / "worker").mkdir()
    monkeypatch.setenv(PUBLIC_ADDRESS, "127.0.0.9")
    plan = CallPlan(portability.portable_target(target), None, Path())
    there = portability.localise_plan(plan, portability.read_certificates(target), folder)
    assert (there.target.folder / there.target.settings.ca_file).read_text() == "certificates"
    assert (there.recording.parent, there.target.settings.public_address) == (folder, "127.0.0.9")
    (tmp_path / "ca.pem").unlink()
    with pytest.raises(LinesimError, match="cannot be read"):
        portability.read_certificates(target)


@pytest.mark.parametrize(
    ("refused", "message"),
    [
        (target_of("sip:bot@127.0.0.1:5060"), "loopback"),
        (
            Target("openai-realtime:m", "", variables={"OPENAI_BASE_URL": "http://localhost:80/v1"}),
            "loopback",
        ),
        (Target("livekit+ws://?agent=a", "", variables={"LIVEKIT_URL": "ws://127.0.0.1:7880"}), "loopback"),
        (target_of("sips:localhost;transport=tls"), "loopback"),
        (target_of("pcm+ws://user:pw@[::1]:80/a"), "loopback"),
        (target_of("sip:bot@a.test", outbound_proxy="localhost:5060;transport=tcp"), "loopback"),
        (target_of("tel:+15555550100", TrunkConfig(address="sip:127.0.0.2")), "loopback"),
        (target_of("sip:bot@a.test", public_address="203.0.113.7"), "LINESIM_PUBLIC_ADDRESS"),
        (target_of("webrtc+https://a.test/offer", ice_addresses=["203.0.113.7"]), "ice_addresses"),
    ],
)
def test_settings_for_this_machine_are_refused_only_on_another(refused, message):
    portability.check_agent("shop", refused, LOCAL)
    with pytest.raises(LinesimError, match=message):
        portability.check_agent("shop", refused, REMOTE)


@pytest.mark.parametrize(
    "address", ["sip:localhost@a.test", "pcm+ws://a.test/x@127.0.0.1", "tel:+15555550100"]
)
def test_other_addresses_are_not_taken_for_loopback(address):
    assert not is_loopback_address(address)


@pytest.mark.parametrize(
    ("address", "variables"),
    [
        ("openai-realtime:m", {"OPENAI_BASE_URL": "https://a.test/v1", "OPENAI_API_KEY": "localhost"}),
        ("livekit+wss://a.test?agent=a", {"LIVEKIT_URL": "ws://127.0.0.1:7880"}),
    ],
)
def test_a_variable_that_is_not_dialled_does_not_make_an_agent_local(address, variables):
    portability.check_agent("shop", Target(address, "", variables=variables), REMOTE)


def test_a_worker_with_a_bad_address_of_its_own_is_refused():
    assert check_worker("w", describe_host() | {"public_address": "203.0.113.7"}).public_address
    with pytest.raises(LinesimError, match="IP address"):
        check_worker("w", describe_host() | {"public_address": "my-host"})


@given(st.text("sip:/@[]127.0;?tcl", max_size=30) | st.text(max_size=30))
def test_no_address_makes_a_traceback(text):
    assert is_loopback_address(text) in (True, False)
    try:
        check_address(text)
    except LinesimError as error:
        assert "tcp://host:8786" in str(error)


def test_clear_text_to_another_machine_must_be_asked_for():
    for address in ("127.0.0.1:8786", "[::1]:8786", "tcp://scheduler:8786", "tls://scheduler:8786"):
        check_address(address)
    with pytest.raises(LinesimError, match="in the clear"):
        check_address("scheduler:8786")


@given(st.text("0123456789.smh -e", max_size=6) | st.none() | st.floats() | st.lists(st.none(), max_size=1))
def test_the_timeout_is_in_range_or_refused(written):
    with config.set({"linesim.patience": written}):
        try:
            assert 1 <= configured_timeout_s() <= 600
        except LinesimError as error:
            assert "such as 30s" in str(error)


def test_time_in_which_our_loop_stood_still_is_not_counted():
    async def scenario():
        asyncio.get_running_loop().call_soon(time.sleep, 0.8)

        async def reply():
            await asyncio.sleep(0.01)
            await asyncio.sleep(0.01)
            return "came"

        return await with_timeout(0.75, reply())

    assert asyncio.run(scenario()) == "came"


def test_a_worker_that_falls_silent_is_lost_and_nothing_is_sent_again():
    verbs = []

    async def relay(verb, **_):
        verbs.append(verb)
        return verb == "open" or await asyncio.Event().wait()

    async def scenario():
        factory = WorkerPhoneFactory(relay, "w", 15)
        for _ in range(2):
            with pytest.raises(WorkerLost, match="the worker w was lost"):
                await factory.request("call", "dial")
        await factory.close()

    virtual.run(scenario())
    assert sorted(verbs) == ["collect", "open", "send"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--cluster", "127.0.0.1:8786"], "Add --voice"),
        (["--voice", "--cluster", "http://127.0.0.1"], "like tcp://host:8786"),
        (["--voice", "--cluster", "tls://127.0.0.1:PORT"], "needs certificates"),
        (["--voice", "--cluster", "tcp://127.0.0.1:PORT"], "No Dask scheduler answers"),
    ],
)
def test_mistakes_are_refused(project, flags, message):
    project.write("goldens/a.json", {"input": ["Hello."]})
    port = str(free_port(socket.SOCK_STREAM))
    with config.set({"linesim.patience": "1s"}):
        done = project.run("test", *(flag.replace("PORT", port) for flag in flags))
    assert done.status == 2 and message in done.err


def test_the_missing_extra_is_named(project, monkeypatch):
    find = importlib.util.find_spec
    monkeypatch.setattr(
        importlib.util, "find_spec", lambda name, *_: None if name == "distributed" else find(name)
    )
    project.write("goldens/a.json", {"input": ["Hello."]})
    done = project.run("test", "--voice", "--cluster", "127.0.0.1:8786")
    assert done.status == 2 and "pip install '.[cluster]'" in done.err


def test_a_worker_gets_the_key_the_prompt_and_the_tools_of_an_agent_on_a_platform():
    settings = {"api_key": "sk-1234567", "prompt": "Be brief.", "tool_results": {"book": 1}}
    target = target_of("openai-realtime:gpt-realtime", written="openai:gpt", **settings)
    assert portability.portable_target(target).settings.model_dump(exclude_unset=True) == settings
