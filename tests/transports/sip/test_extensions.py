"""Tests the failures of calls with a far end that requires 100rel or another SIP extension."""

import asyncio

import pytest

from tests.support.baresip import free_port
from tests.transports.sip.harness import HOST, failure, on_virtual_time, sdp_of
from tests.transports.sip.messages import reply, request

RELIABLE = "Require: 100rel\r\nRSeq: 1\r\n"


@pytest.mark.parametrize(("tag", "named"), [("100rel", "100rel (PRACK"), ("precondition", '"precondition"')])
@on_virtual_time
async def test_a_refusal_for_an_extension_names_it(harness, tag, named):
    far = await harness.far()
    _, opening = harness.dial(far)
    far.send(reply(await far.expect("INVITE"), "421 Extension Required", extra=f"Require: {tag}\r\n"))
    error = await failure(opening)
    assert (named in error.reason, error.cause) == (True, "local")


@pytest.mark.parametrize(("status", "is_named"), [("504 Timeout", True), (None, True), ("486 Busy", False)])
@on_virtual_time
async def test_an_agent_that_waits_for_prack(harness, status, is_named):
    far = await harness.far()
    _, opening = harness.dial(far)
    far.send(reply(invite := await far.expect("INVITE"), "180 Ringing", extra=RELIABLE))
    if status:
        far.send(reply(invite, status))
    assert ("100rel" in (await failure(opening)).reason) == is_named


@pytest.mark.parametrize("calls_again", [False, True])
@on_virtual_time
async def test_an_agent_that_calls_us_and_requires_100rel(harness, calls_again):
    port, far = free_port(), await harness.far()
    _, opening = harness.dial(f"answer:{HOST}:{port}")
    await asyncio.sleep(1)
    far.send(request("INVITE", extra="Require: 100rel\r\n", body=sdp_of(far)), port)
    assert (await far.expect(420)).headers.get("Unsupported") == "100rel"
    if calls_again:
        far.send(request("INVITE", sequence=2, branch="2", body=sdp_of(far)), port)
        far.send(request("ACK", sequence=2, branch="3", tag=(await far.expect(200)).to.tag))
        await opening
    else:
        error = await failure(opening)
        assert ("It requires 100rel" in error.reason, error.cause) == (True, "local")
