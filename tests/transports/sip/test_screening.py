"""An `answer:` call picks up the agent, and nobody else."""

import asyncio

import pytest

from linesim.config.agent import AgentConfig
from linesim.config.sip import TrunkConfig
from linesim.errors import LinesimError
from linesim.transports.connection import Target
from linesim.transports.sip.connect import connect
from tests.transports.sip.harness import HOST, failure, on_virtual_time, sdp_of
from tests.transports.sip.messages import reply, request
from tests.transports.sip.test_awaited import dialler, port  # noqa: F401

STRANGER = "+15555550142"


async def register(harness, account="acct", **settings):
    """Return the task that opens a call that waits on a trunk, and that trunk."""
    trunk = await harness.far()
    url, _ = await dialler(harness)
    config = TrunkConfig(address=f"{HOST}:{trunk.port}", username=account, password="sesame")
    _, opening = harness.dial(
        "answer:carrier", settings={"trigger": {"url": url}} | settings, trunk=config, trace=True
    )
    trunk.send(reply(await trunk.expect("REGISTER"), "200 OK"))
    await asyncio.sleep(1)
    return opening, trunk


async def final_status(far, caller, *, to="acct", extra="", name="c1", port=None):  # noqa: F811
    invite = request("INVITE", branch=name, extra=extra, body=sdp_of(far)).decode()
    invite = invite.replace("sip:far@", f"sip:{caller}@").replace("agent@", f"{to}@")
    far.send(invite.replace("ID: c1", f"ID: {name}").encode(), port)
    while True:
        data = await far.received.get()
        if data.startswith(b"SIP/2.0 ") and f"ID: {name}".encode() in data and int(data[8:11]) >= 200:
            return int(data[8:11])


@pytest.mark.parametrize("account", ["acct", "linesim-tests"])
@pytest.mark.parametrize("extra", ["", "X-Linesim-Call-Id: another\r\n"])
@pytest.mark.parametrize("settings", [{}, {"calls_from": "+15555550100"}])
@on_virtual_time
async def test_a_stranger_on_the_trunk_is_turned_away_and_leaves_no_trace(harness, settings, extra, account):
    opening, trunk = await register(harness, account, **settings)
    assert await final_status(trunk, STRANGER, to=account, extra=extra) == 486
    reason = (await failure(opening)).reason
    assert "calls_from" in reason
    assert STRANGER not in f"{reason} {harness.notes} {harness.ours.identity}"


@pytest.mark.parametrize(
    ("settings", "caller", "extra"),
    [
        ({}, "anonymous", "X-Linesim-Call-Id: call-1\r\n"),
        ({"calls_from": "+1 555 555 0100"}, "+15555550100", ""),
        ({"calls_from": "+15555550100", "trigger": None}, "15555550100", ""),
        ({"calls_from": ["+15555550100", "+442079460000"]}, "02079460000", ""),
        ({"calls_from": "+15555550100"}, "anonymous", "P-Asserted-Identity: <tel:+15555550100>\r\n"),
        ({"calls_from": "sip:bot@127.0.0.2"}, "bot", ""),
    ],
)
@on_virtual_time
async def test_the_agent_is_picked_up_after_a_stranger(harness, settings, caller, extra):
    _, trunk = await register(harness, **settings)
    assert await final_status(trunk, STRANGER, name="c0") == 486
    assert await final_status(trunk, caller, extra=extra) == 200


@on_virtual_time
async def test_a_port_takes_only_calls_from_the_address_that_is_named(harness, port):  # noqa: F811
    harness.dial(f"answer:{HOST}:{port}", settings={"calls_from": "127.0.0.3"})
    await asyncio.sleep(1)
    assert await final_status(await harness.far(), "bot", name="c0", port=port) == 486
    assert await final_status(await harness.far(host="127.0.0.3"), "bot", port=port) == 200


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({}, "calls_from = "),
        ({"calls_from": HOST}, "calls_from = "),
        ({"calls_from": "a b"}, "not understood"),
    ],
)
def test_a_trunk_call_that_could_never_know_the_agent_is_refused_before_it_registers(settings, reason):
    trunk = TrunkConfig(address=HOST, username="acct")
    with pytest.raises(LinesimError, match=reason):
        connect(Target("answer:carrier", "call-1", settings=AgentConfig(**settings), trunk=trunk))
