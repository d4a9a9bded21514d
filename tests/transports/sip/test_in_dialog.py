"""Tests the requests that a far end may send once the call is established."""

import asyncio

import pytest

from linesim.clock import now
from linesim.transports.sip.sdp import SessionDescription
from tests.transports.sip.harness import on_virtual_time, sdp_of, speak
from tests.transports.sip.messages import reply


async def audio_reaches(call, media):
    while not media.received.empty():
        media.received.get_nowait()
    await speak(call, 0.5)
    return not media.received.empty()


async def reinvite(far, offer, status=200, answer=b""):
    far.ask("INVITE", body=offer)
    response = await far.expect(status)
    far.ask("ACK", body=answer)
    await asyncio.sleep(0.01)
    return response


@on_virtual_time
async def test_media_follows_each_reinvite_and_an_unknown_codec_changes_nothing(harness):
    call, far, first = await harness.answered()
    second, third = await harness.far(), await harness.far()
    await reinvite(far, sdp_of(second))
    assert (await audio_reaches(call, second), await audio_reaches(call, first)) == (True, False)
    offer = await reinvite(far, b"", answer=sdp_of(third))
    assert (SessionDescription.parse(offer.body).media[0].formats[0], await audio_reaches(call, third)) == (
        "0",
        True,
    )
    held = await reinvite(far, sdp_of(third) + b"a=sendonly\r\n")
    assert (b"a=recvonly" in held.body, await audio_reaches(call, third)) == (True, False)
    await reinvite(far, sdp_of(third))
    await reinvite(far, sdp_of(first).replace(b"AVP 0", b"AVP 96") + b"a=rtpmap:96 UNHEARD/8000\r\n", 488)
    await asyncio.sleep(60)
    assert (await audio_reaches(call, third), harness.ours.ended.is_set()) == (True, False)


@on_virtual_time
async def test_update_moves_the_audio_and_the_far_end(harness):
    call, far, _ = await harness.answered()
    media, moved = await harness.far(), await harness.far()
    far.ask("UPDATE", f"Contact: <sip:moved@127.0.0.1:{moved.port}>\r\n", sdp_of(media))
    assert ((await far.expect(200)).sdp != b"", await audio_reaches(call, media)) == (True, True)
    await call.close()
    assert (await moved.expect("BYE")).uri.startswith("sip:moved@")


@on_virtual_time
async def test_a_reinvite_that_is_never_acknowledged_breaks_the_call(harness):
    _, far, media = await harness.answered()
    far.ask("INVITE", body=sdp_of(media))
    await far.expect("BYE")
    assert (harness.ours.hung_up, "never acknowledged" in harness.ours.end_reason) == (False, True)


@on_virtual_time
async def test_digits_come_in_info(harness):
    _, far, _ = await harness.answered()
    for kind, body, status in [
        ("dtmf-relay", b"Signal=5\r\nDuration=160\r\n", 200),
        ("dtmf-relay", b"Duration=1\r\nsignal= 11\r\n", 200),
        ("dtmf", b"*", 200),
        ("dtmf-relay", b"Signal=99", 200),
        ("xml", b"7", 415),
    ]:
        far.ask("INFO", f"Content-Type: application/{kind}\r\n", body)
        await far.expect(status)
    assert harness.ours.digits == "5#*"


@on_virtual_time
async def test_either_side_presses_digits(harness):
    placed, taken = await harness.connect(await harness.server())
    placed.press("1", 100)
    taken.press("#", 100)
    for call in (placed, taken) * 12:
        await speak(call, 0)
    assert (harness.theirs.digits, harness.ours.digits) == ("1", "#")


@on_virtual_time
async def test_a_transfer_is_recorded_and_never_dialled(harness):
    call, far, _ = await harness.answered()
    desk = await harness.far()
    far.ask("REFER", f"Refer-To: <sip:desk:pw@127.0.0.1:{desk.port}?X-Token=abc>\r\n")
    await far.expect(202)
    closing = asyncio.create_task(call.close())
    await far.expect("NOTIFY")
    notify = await far.expect("NOTIFY")  # the first was lost, and our BYE has not overtaken this one
    assert (notify.body, notify.headers.get("Event")) == (b"SIP/2.0 200 OK\r\n", "refer;id=1")
    far.send(reply(notify, "200 OK"))
    far.send(reply(await far.expect("BYE"), "200 OK"))
    await closing
    assert harness.ours.transferred_to == f"sip:desk@127.0.0.1:{desk.port}"
    assert (harness.ours.hung_up, desk.received.empty()) == (True, True)


@on_virtual_time
async def test_a_422_is_met_with_a_longer_timer(harness):
    far, media = await harness.far(), await harness.far()
    _, opening = harness.dial(far)
    far.send(reply(await far.expect("INVITE"), "422 Too Small", extra="Min-SE: 3600\r\n"))
    invite = await far.answer(media)
    await opening
    assert (invite.headers.get("Session-Expires"), invite.headers.get("Min-SE")) == ("3600", "3600")


@pytest.mark.parametrize("method", ["INVITE", "UPDATE"])
@on_virtual_time
async def test_we_refresh_at_half_time_until_the_far_end_has_forgotten_the_call(harness, method):
    timer = f"Session-Expires: 90;refresher=uac\r\nAllow: BYE, {method}\r\n"
    _, far, media = await harness.answered(timer)
    start = now()
    for count, status in enumerate(["200 OK", "200 OK", "481 Gone"], 1):
        refresh = await far.expect(method)
        assert (now() - start, harness.ours.ended.is_set()) == (pytest.approx(45 * count), False)
        far.send(reply(refresh, status, extra=timer, body=sdp_of(media) if refresh.sdp else b""))
    await far.expect("BYE")
    assert (harness.ours.hung_up, "no longer knew" in harness.ours.end_reason) == (False, True)


@on_virtual_time
async def test_the_far_end_refreshes_until_it_stops(harness):
    _, far, _ = await harness.answered("Session-Expires: 90;refresher=uas\r\n")
    for _ in range(3):
        await asyncio.sleep(45)
        far.ask("UPDATE", "Supported: timer\r\nSession-Expires: 90;refresher=uac\r\n")
        assert (await far.expect(200)).headers.get("Require") == "timer"
    start = now()
    await far.expect("BYE")
    assert (now() - start, "did not refresh" in harness.ours.end_reason) == (pytest.approx(60), True)


@on_virtual_time
async def test_reinvites_that_cross_are_both_refused_and_ours_is_tried_again(harness):
    _, far, media = await harness.answered("Session-Expires: 90;refresher=uac\r\n")
    ours = await far.expect("INVITE")
    await reinvite(far, sdp_of(media), 491)
    far.send(reply(ours, "491 Request Pending"))
    start = now()
    again = await far.expect("INVITE")
    assert (again.cseq.number, 2.1 <= now() - start <= 4) == (ours.cseq.number + 1, True)
