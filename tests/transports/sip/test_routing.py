"""Tests a call's caller identity, and how it reaches the agent through proxies, SRV records and redirects."""

import asyncio
import socket
import socketserver
import threading

import dns.message
import dns.resolver
import dns.rrset
import pytest

from linesim.config.sip import TrunkConfig
from linesim.transports.sip.call import redact_message
from tests.transports.sip.harness import HOST, failure, on_virtual_time, sdp_of
from tests.transports.sip.messages import reply

LOGIN = {"username": "tester", "password": "sesame"}
CHALLENGE = 'WWW-Authenticate: Digest realm="shop", nonce="n"\r\n'


@pytest.fixture
def zone(monkeypatch):
    """Serve SRV records by name on loopback. Every host resolves to 127.0.0.1."""
    records = {}

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            response = dns.message.make_response(dns.message.from_wire(self.request[0]))
            name = str(response.question[0].name)
            if found := records.setdefault(name, []):
                response.answer.append(dns.rrset.from_text(name, 60, "IN", "SRV", *found))
            self.request[1].sendto(response.to_wire(), self.client_address)

    with socketserver.UDPServer((HOST, 0), Handler) as server:
        resolver = dns.resolver.Resolver(configure=False)
        resolver.nameservers, resolver.port = [HOST], server.server_address[1]
        monkeypatch.setattr(dns.resolver, "default_resolver", resolver)
        monkeypatch.setattr(socket, "getaddrinfo", resolve)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield records
        server.shutdown()


def resolve(host, *_):
    if host in ("gone.test", "shop.test"):
        raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
    return [(socket.AF_INET, 2, 17, "", (HOST, 0))]


@on_virtual_time
async def test_srv_records_are_tried_by_priority_until_one_works(harness, zone):
    silent, overloaded, far, spare, media = [await harness.far() for _ in range(5)]
    ports = [harness.dead_port(), silent.port, overloaded.port, far.port, spare.port]
    zone["_sip._udp.shop.test."] = [f"{n + 1} 1 {port} a.test." for n, port in enumerate(ports)][::-1]
    zone["_sip._udp.shop.test."].append("0 1 1 gone.test.")
    _, opening = harness.dial("sip:agent@shop.test")
    late = await silent.expect("INVITE")
    overloaded.send(reply(await overloaded.expect("INVITE"), "503 Full"))
    assert (await far.answer(media)).uri == "sip:agent@shop.test"
    await opening
    silent.send(reply(late, "180 Ringing"))
    await silent.expect("CANCEL")
    assert (spare.received.empty(), harness.ours.ended.is_set()) == (True, False)


@on_virtual_time
async def test_a_refusal_is_final_though_there_are_other_servers(harness, zone):
    far, spare = await harness.far_stream(), await harness.far_stream()
    zone["_sip._tcp.shop.test."] = [f"1 1 {far.port} a.test.", f"2 1 {spare.port} a.test."]
    _, opening = harness.dial("sip:agent@shop.test;transport=tcp")
    far.send(reply(await far.expect("INVITE"), "486 Busy"))
    assert ("is busy" in (await failure(opening)).reason, spare.received.empty()) == (True, True)


@on_virtual_time
async def test_a_port_skips_srv_and_no_records_leave_the_host_itself(harness, zone):
    far = await harness.far()
    harness.dial(f"sip:agent@a.test:{far.port}")
    await far.expect("INVITE")
    assert zone == {}
    error = await failure(harness.dial("sips:agent@gone.test")[1])
    assert (error.stage, list(zone)) == ("resolve", ["_sips._tcp.gone.test."])


@on_virtual_time
async def test_a_number_goes_through_the_trunks_proxy_with_our_caller_id_and_headers(harness):
    proxy = await harness.far()
    trunk = TrunkConfig(
        address="trunk.invalid", outbound_proxy=f"{HOST}:{proxy.port}", caller_id="+1 555 555 0199", **LOGIN
    )
    harness.dial("tel:+1-555-555-0100", trunk=trunk, settings={"headers": {"X-Env": "staging"}})
    invite = await proxy.expect("INVITE")
    assert invite.uri == "sip:+15555550100@trunk.invalid;user=phone"
    assert invite.from_.uri == "sip:+15555550199@trunk.invalid"
    assert [invite.headers.get(name) for name in ("Route", "P-Asserted-Identity", "X-Env")] == [
        f"<sip:{HOST}:{proxy.port};lr>",
        f"<{invite.from_.uri}>",
        "staging",
    ]
    assert harness.ours.identity == {
        "from": "+15555550199",
        "to": "+15555550100",
        "sip_call_id": invite.call_id,
    }


@on_virtual_time
async def test_the_public_address_is_named_and_not_bound(harness):
    _, far, _ = await harness.answered(settings={"public_address": "127.0.0.9"})
    assert (far.invite.via.host, far.source[0], "rport" in dict(far.invite.via.parameters)) == (
        "127.0.0.9",
        HOST,
        True,
    )
    assert far.invite.headers.get("Contact") == f"<sip:linesim@127.0.0.9:{far.source[1]}>"


@pytest.mark.parametrize(("host", "trusted"), [(HOST, True), ("127.0.0.2", False)])
@on_virtual_time
async def test_secrets_follow_a_redirect_only_to_the_same_host(harness, host, trusted):
    first, second, media = await harness.far(), await harness.far(host=host), await harness.far()
    _, opening = harness.dial(first, settings={**LOGIN, "headers": {"X-Key": "k"}})
    first.send(reply(await first.expect("INVITE"), "401 Who", extra=CHALLENGE))
    contacts = f"Contact: <sip:worse@{HOST}:{first.port}>;q=0.1, <sip:b@{host}:{second.port}>;q=0.9\r\n"
    first.send(reply(await first.expect("INVITE"), "302 Moved", extra=contacts))
    invite = await second.expect("INVITE")
    assert (invite.headers.get("Authorization"), invite.headers.get("X-Key")) == (
        None,
        "k" if trusted else None,
    )
    second.send(reply(invite, "401 Who", extra=CHALLENGE))
    if trusted:
        assert (await second.answer(media)).headers.get("Authorization")
        await opening
    else:
        assert "has none for that host" in (await failure(opening)).reason


@pytest.mark.parametrize(
    ("contact", "invites", "reason"),
    [
        ("<sip:again@{}>", 5, "more than 4 times"),
        ("<sip:9-1-1@{}>", 1, "emergency number"),
        ("<urn:service:sos>", 1, "emergency number"),
        ("<tel:+15555550100>", 1, "named no SIP address"),
        ("<sip:a@>", 1, "not a SIP address"),
        ("*", 1, "named no SIP address"),
    ],
)
@on_virtual_time
async def test_a_redirect_that_is_not_followed(harness, contact, invites, reason):
    far = await harness.far()
    _, opening = harness.dial(far)
    for _ in range(invites):
        extra = f"Contact: {contact.format(f'{HOST}:{far.port}')}\r\n"
        far.send(reply(await far.expect("INVITE"), "302 Moved", extra=extra))
    error = await failure(opening)
    await far.expect("ACK")
    await asyncio.sleep(1)
    assert (error.stage, reason in error.reason, far.received.empty()) == ("answer", True, True)


@pytest.mark.parametrize("trace", [True, False])
@on_virtual_time
async def test_the_trace_keeps_each_message_less_its_secrets(harness, trace):
    far, media = await harness.far(), await harness.far()
    settings = {**LOGIN, "srtp": "optional", "headers": {"Api-Key": "hush"}}
    _, opening = harness.dial(far, settings=settings, trace=trace)
    far.send(reply(await far.expect("INVITE"), "401 Who", extra=CHALLENGE))
    invite = await far.expect("INVITE")
    far.send(reply(invite, "200 OK", extra="X-Token: a\r\n hush\r\n", body=sdp_of(media)))
    await opening
    kept = harness.noted("trace")
    assert [text.split()[0] for text in kept] == trace * [
        "INVITE",
        "SIP/2.0",
        "ACK",
        "INVITE",
        "SIP/2.0",
        "ACK",
    ]
    key = invite.body.decode().partition("inline:")[2][:30]
    assert [secret for secret in ("hush", "response=", key) if secret in "".join(kept)] == []
    assert not trace or "X-Linesim-Call-Id: call-1" in kept[0]


def test_what_cannot_be_read_is_not_traced():
    assert redact_message(b"Authorization: hush", set()) == "(19 bytes that are not SIP)"


@pytest.mark.parametrize(
    "header",
    [
        "Api-Key: hush",
        "Cookie: id=hush",
        "Identity: hush;info=<https://a.invalid>",
        "User-to-User: hush;encoding=hex",
        "Refer-To: <sip:desk:hush@127.0.0.1>",
        "Refer-To: <sip:desk@127.0.0.1?X-Session=hush>",
        "Refer-To: <sip:desk@127.0.0.1;auth_token=hush>",
        "Call-Info: <https://a.invalid/call?sig=hush>",
    ],
)
@on_virtual_time
async def test_the_far_ends_secrets_reach_neither_the_trace_nor_the_transfer(harness, header):
    _, far, _ = await harness.answered(trace=True)
    far.ask("REFER", f"{header}\r\n" + ("" if "Refer-To" in header else "Refer-To: <sip:desk@127.0.0.1>\r\n"))
    await harness.ours.ended.wait()
    assert "hush" not in f"{harness.notes} {harness.ours.transferred_to} {harness.ours.end_reason}"
    assert harness.ours.transferred_to.startswith("sip:desk@127.0.0.1")
