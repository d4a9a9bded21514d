"""Tests the BYE that another process sends, from a copy of the dialog, once a media process has died."""

import asyncio
import pickle

import pytest

from linesim.config.agent import AgentConfig
from linesim.transports.connection import Target
from tests.transports.sip.harness import HOST, on_virtual_time
from tests.transports.sip.messages import reply
from tests.transports.sip.test_tcp_tls import server_tls_context

CHALLENGE = 'WWW-Authenticate: Digest realm="trunk", nonce="abc"\r\n'


def hang_up(call, address="", **settings):
    orphan = pickle.loads(pickle.dumps(call.orphan()))
    return asyncio.create_task(orphan.hang_up(Target(address, "call-1", settings=AgentConfig(**settings))))


@pytest.mark.parametrize("transport", ["udp", "tcp"])
@on_virtual_time
async def test_the_far_end_sees_its_call_hung_up(harness, transport):
    placed, _ = await harness.connect(
        f"sip:agent@{HOST}:{(await harness.server()).port};transport={transport}"
    )
    assert await hang_up(placed) and harness.theirs.hung_up


@on_virtual_time
async def test_a_call_that_we_took_is_hung_up_too(harness):
    _, taken = await harness.connect(await harness.server())
    assert await hang_up(taken) and harness.ours.hung_up


@on_virtual_time
async def test_over_tls_the_certificate_is_checked_against_the_name_that_was_dialled(harness, tmp_path):
    far, media = await harness.far_stream(server_tls_context(tmp_path, "localhost")), await harness.far()
    address, settings = (
        f"sips:agent@localhost:{far.port}",
        {"ca_file": str(tmp_path / "ca.pem"), "srtp": "off"},
    )
    call, opening = harness.dial(address, settings=settings)
    await far.answer(media)
    await opening
    assert not await hang_up(call, f"sips:agent@{HOST}:{far.port}", **settings)
    hanging_up = hang_up(call, address, **settings)
    far.send(reply(await far.expect("BYE"), "200 OK"))
    assert await hanging_up


@pytest.mark.parametrize(
    ("statuses", "is_over"),
    [
        (["100 Trying", "200 OK"], True),
        (["481 Call Does Not Exist"], True),
        (["500 Server Error"], False),
        (["403 Forbidden"], False),
        ([], False),
    ],
)
@on_virtual_time
async def test_only_the_far_ends_word_counts_as_hung_up(harness, statuses, is_over):
    call, far, _ = await harness.answered()
    hanging_up = hang_up(call)
    bye = await far.expect("BYE")
    for status in statuses:
        far.send(reply(bye, status))
    assert await hanging_up == is_over
    assert (bye.call_id, bye.from_.tag) == (far.invite.call_id, far.invite.from_.tag)
    assert bye.cseq.number > far.invite.cseq.number + 100


@on_virtual_time
async def test_a_challenge_is_answered(harness):
    call, far, _ = await harness.answered(settings={"username": "tester", "password": "secret"})
    hanging_up = hang_up(call)
    far.send(reply(await far.expect("BYE"), "401 Unauthorized", extra=CHALLENGE))
    bye = await far.expect("BYE")
    far.send(reply(bye, "200 OK"))
    assert await hanging_up and 'username="tester"' in bye.headers.get("Authorization")


@on_virtual_time
async def test_the_bye_comes_from_the_calls_own_port_once_that_is_free(harness):
    call, far, _ = await harness.answered()
    source, hanging_up = far.source, hang_up(call)
    await asyncio.sleep(0.1)
    call._signalling[0].close()
    far.send(reply(await far.expect("BYE"), "200 OK"))
    assert await hanging_up and far.source == source
