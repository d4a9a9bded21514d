"""Fails when aiortc or aioice moves something private that internals.py relies on."""

import ast
import gc
import inspect
import weakref
from pathlib import Path

import aiortc
import pytest
from aioice import ice

from linesim.transports.webrtc import internals
from linesim.transports.webrtc.peer import PeerConnection
from tests.support.virtual import run
from tests.transports.webrtc.ends import both_ends


def private_attributes(path):
    found = (node for node in ast.walk(ast.parse(path.read_text())) if isinstance(node, ast.Attribute))
    return [node for node in found if node.attr.startswith("_") and not node.attr.startswith("__")]


def test_every_private_name_is_still_theirs():
    classes = aiortc.RTCIceTransport, aiortc.RTCDtlsTransport, aiortc.RTCSctpTransport, ice.Connection
    theirs = "".join(map(inspect.getsource, classes))
    ours = {"_on_stop", "_on_srtp", "_arrival", "_is_reading", "_early", "_receive_srtp"}
    used = {node.attr for node in private_attributes(Path(internals.__file__))} - ours
    assert len(used) > 10 and not {
        name for name in used if f".{name}" not in theirs and f"def {name}(" not in theirs
    }


@pytest.mark.parametrize(
    ("ours", "name", "caller"),
    [
        (internals.DtlsTransport, "_recv_next", aiortc.RTCDtlsTransport),
        (internals.DtlsTransport, "_send_data", aiortc.RTCSctpTransport),
        (internals.SctpTransport, "_handle_data", aiortc.RTCDtlsTransport),
    ],
)
def test_every_override_is_still_called_as_it_expects(ours, name, caller):
    assert inspect.signature(getattr(ours, name)) == inspect.signature(getattr(ours.__base__, name))
    assert f".{name}(" in inspect.getsource(caller)


def test_no_other_file_reaches_into_them():
    for path in Path(internals.__file__).parent.glob("*.py"):
        owners = {ast.unparse(node.value) for node in private_attributes(path) if node.attr != "_replace"}
        assert path.name == "internals.py" or owners <= {"self", "super()"}, path


def test_no_server_is_asked_by_default():
    async def servers():
        agent = PeerConnection(print).ice._connection
        return agent.stun_server, agent.turn_server

    assert run(servers()) == (None, None)


def test_an_ended_call_frees_its_audio_without_garbage_collection():
    async def scenario():
        async with both_ends() as (caller, agent):
            await agent.play(10)
        caller.inbound.release()
        return weakref.ref(caller.inbound.track)

    gc.disable()
    try:
        assert run(scenario())() is None
    finally:
        gc.enable()
