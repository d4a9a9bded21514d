"""The user agent core, fed literal bytes and a made-up time. Nothing here has a socket."""

import gc
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from linesim.transports.sip import transactions, user_agent
from linesim.transports.sip.destination import SipDestination
from linesim.transports.sip.events import (
    InviteFailed,
    InviteReceived,
    ProvisionalReceived,
    RemoteHangup,
    RequestRejected,
    SessionEstablished,
    SessionTerminated,
)
from linesim.transports.sip.message import parse_head, parse_message
from linesim.transports.sip.syntax import SipUri
from linesim.transports.sip.transactions import NoResponse
from linesim.transports.sip.transport import SipPeer, next_hop
from linesim.transports.sip.user_agent import UserAgent
from tests.transports.sip.messages import INVITE, SDP, damaged, reply, request

US, FAR = SipPeer("127.0.0.1", 5060), SipPeer("127.0.0.2", 5070)
DOUBLING = [0.5, 1.5, 3.5, 7.5, 15.5, 31.5]
CAPPED = [0.5, 1.5, 3.5, 7.5, 11.5, 15.5, 19.5, 23.5, 27.5, 31.5]


class FakeNegotiator:
    """Accepts whatever is offered."""

    def answer_reoffer(self, sdp=b""):
        return SDP

    def apply_answer(self, sdp=b""):
        pass

    create_reoffer, fallback_offer = answer_reoffer, apply_answer


class Driver:
    def __init__(self):
        self.core = UserAgent(lambda _: US, takes_calls=True)
        self.now = 0

    def sent(self):
        datagrams = self.core.take_datagrams()
        self.peers = [peer for _, peer in datagrams]
        return [parse_message(data) for data, _ in datagrams]

    def feed(self, data, source=FAR):
        self.core.receive(data, source)
        return self.sent()

    def events(self):
        return [event for _, event in iter(self.core.next_event, None)]

    def wait(self, seconds):
        """Advance the time, and return what was sent meanwhile, with its delay from the start."""
        start, log = self.now, []
        while (due := self.core.next_deadline) is not None and due <= start + seconds:
            self.core.set_time(due)
            self.core.expire()
            log += [(due - start, name) for name in methods_and_statuses(self.sent())]
        self.now += seconds
        self.core.set_time(self.now)
        return log

    def dial(self, peer=FAR):
        session = self.core.dial(
            SipDestination(SipUri.parse("sip:far@127.0.0.2:5070")), peer, SDP, FakeNegotiator(), "call-1"
        )
        return session, *self.sent()

    def connected(self, extra=""):
        session, invite = self.dial()
        self.feed(reply(invite, "200 OK", extra=extra, body=SDP))
        self.events()
        return session, invite

    def invited(self, invite=INVITE):
        assert methods_and_statuses(self.feed(invite)) == [100]
        session, event = self.core.next_event()
        assert isinstance(event, InviteReceived)
        return session

    def answered(self):
        session = self.invited()
        session.answer(SDP, FakeNegotiator())
        return session, self.sent()[0].to.tag

    def established(self):
        session, tag = self.answered()
        self.feed(request("ACK", branch="2", tag=tag))
        self.events()
        return session, tag


def methods_and_statuses(messages):
    return [getattr(message, "method", None) or message.status for message in messages]


@pytest.fixture
def driver():
    return Driver()


class TestDialling:
    def test_the_invite_is_repeated_until_it_times_out(self, driver):
        driver.dial()
        assert driver.wait(31.9) == [(moment, "INVITE") for moment in DOUBLING]
        assert driver.events() == []
        driver.wait(0.2)
        assert driver.events() == [InviteFailed(NoResponse()), SessionTerminated()]
        assert driver.core.next_deadline is None

    def test_a_reliable_transport_repeats_nothing(self, driver):
        driver.dial(FAR._replace(transport="tcp"))
        assert driver.wait(60) == []

    def test_a_provisional_response_stops_the_repeats_and_the_time_out(self, driver):
        _, invite = driver.dial()
        driver.feed(reply(invite, "180 Ringing"))
        assert driver.wait(100) == []
        assert [type(event) for event in driver.events()] == [ProvisionalReceived]

    def test_a_reply_that_waited_through_our_own_stall_still_counts(self, driver):
        _, invite = driver.dial()
        driver.core.set_time(40)
        driver.feed(reply(invite, "200 OK", body=SDP))
        driver.core.expire()
        assert driver.events() == [SessionEstablished(SDP)]

    def test_a_refusal_is_acknowledged_each_time_and_reported_once(self, driver):
        _, invite = driver.dial()
        busy = reply(invite, "486 Busy Here")
        [ack] = driver.feed(busy)
        assert (ack.via, ack.uri, ack.to.tag, ack.cseq) == (invite.via, invite.uri, "far", (1, "ACK"))
        assert driver.feed(busy) == [ack]
        assert driver.events() == [InviteFailed(parse_message(busy)), SessionTerminated()]

    def test_an_answer_is_acknowledged_each_time_at_its_contact(self, driver):
        _, invite = driver.dial()
        ok = reply(invite, "200 OK", extra="Contact: <sip:x@127.0.0.3:5080>\r\n", body=SDP)
        [ack] = driver.feed(ok)
        assert (ack.uri, ack.cseq, driver.peers) == (
            "sip:x@127.0.0.3:5080",
            (1, "ACK"),
            [SipPeer("127.0.0.3", 5080)],
        )
        assert ack.via.branch != invite.via.branch
        assert driver.feed(ok) == [ack]
        assert driver.feed(reply(invite, "180 Ringing")) == []
        assert driver.events() == [SessionEstablished(SDP)]

    def test_a_response_to_something_else_is_dropped(self, driver):
        _, invite = driver.dial()
        for ours in (invite.via.branch, invite.call_id):
            assert driver.feed(reply(invite, "200 OK").replace(ours.encode(), b"other")) == []
        assert driver.events() == []

    def test_a_second_fork_is_acknowledged_and_hung_up_on(self, driver):
        session, invite = driver.connected()
        ack, bye = driver.feed(reply(invite, "200 OK", tag="second"))
        assert (ack.method, ack.to.tag, bye.cseq, bye.to.tag) == ("ACK", "second", (2, "BYE"), "second")
        driver.feed(reply(bye, "200 OK"))
        assert (driver.events(), session.state) == ([], "established")

    def test_forks_are_limited(self, driver):
        _, invite = driver.connected()
        assert sum(len(driver.feed(reply(invite, "200 OK", tag=f"t{n}"))) for n in range(100)) == 14

    def test_cancel_waits_for_a_provisional_response(self, driver):
        session, invite = driver.dial()
        session.hang_up()
        assert driver.wait(1) == [(0.5, "INVITE")]
        [cancel] = driver.feed(reply(invite, "100 Trying"))
        assert (cancel.via, cancel.to, cancel.cseq) == (invite.via, invite.to, (1, "CANCEL"))
        session.hang_up()
        assert driver.feed(reply(cancel, "200 OK")) == []
        assert methods_and_statuses(driver.feed(reply(invite, "487 Request Terminated"))) == ["ACK"]
        assert driver.events() == [SessionTerminated()]

    def test_a_cancel_that_is_ignored_is_given_up(self, driver):
        session, invite = driver.dial()
        driver.feed(reply(invite, "100 Trying"))
        session.hang_up()
        assert methods_and_statuses(driver.sent()) == ["CANCEL"]
        assert driver.wait(60) == [(moment, "CANCEL") for moment in CAPPED]
        assert (driver.events()[-1], driver.core.next_deadline) == (SessionTerminated(), None)

    def test_an_answer_that_crosses_the_cancel_is_acknowledged_and_hung_up_on(self, driver):
        session, invite = driver.dial()
        driver.feed(reply(invite, "180 Ringing"))
        driver.events()
        session.hang_up()
        sent = driver.feed(reply(invite, "200 OK", body=SDP))
        assert methods_and_statuses(sent) == ["CANCEL", "ACK", "BYE"]
        driver.feed(reply(sent[2], "200 OK"))
        assert driver.events() == [SessionTerminated()]

    def test_bye_is_repeated_until_it_times_out(self, driver):
        session, _ = driver.connected()
        session.hang_up()
        assert [bye.cseq for bye in driver.sent()] == [(2, "BYE")]
        assert driver.wait(60) == [(moment, "BYE") for moment in CAPPED]
        assert driver.events() == [SessionTerminated()]

    def test_bye_is_repeated_slowly_after_a_provisional_response(self, driver):
        session, _ = driver.connected()
        session.hang_up()
        driver.feed(reply(driver.sent()[0], "100 Trying"))
        assert driver.wait(9) == [(4, "BYE"), (8, "BYE")]

    @pytest.mark.parametrize(
        ("loose", "uri", "routes"),
        [
            (";lr", "sip:x@127.0.0.3", ["<sip:127.0.0.5;lr>", "<sip:127.0.0.4;lr>"]),
            ("", "sip:127.0.0.5", ["<sip:127.0.0.4;lr>", "<sip:x@127.0.0.3>"]),
        ],
    )
    def test_requests_follow_the_recorded_route(self, driver, loose, uri, routes):
        extra = f"Contact: <sip:x@127.0.0.3>\r\nRecord-Route: <sip:127.0.0.4;lr>, <sip:127.0.0.5{loose}>\r\n"
        session, _ = driver.connected(extra)
        session.hang_up()
        [bye] = driver.sent()
        assert (bye.uri, bye.headers.get_list("Route"), driver.peers) == (
            uri,
            routes,
            [SipPeer("127.0.0.5", 5060)],
        )

    @pytest.mark.parametrize(
        "named", ["sip:name", "sip:0.0.0.0", "sip:192.0.2.1", "sip:[::1]", "sips:127.0.0.3"]
    )
    def test_a_contact_out_of_reach_gives_way_to_the_known_path(self, named):
        assert next_hop(SipUri.parse(named), FAR) == FAR

    def test_only_the_unreachable_peer_fails(self, driver):
        driver.dial()
        error = ConnectionRefusedError()
        driver.core.unreachable(US, error)
        assert driver.events() == []
        driver.core.unreachable(FAR, error)
        assert driver.events() == [InviteFailed(NoResponse(error)), SessionTerminated()]


class TestAnswering:
    def test_a_repeated_invite_gets_the_last_response_and_is_no_new_call(self, driver):
        driver.invited().ring()
        ringing = driver.sent()
        assert (driver.feed(INVITE), driver.events()) == (ringing, [])

    def test_one_call_by_two_paths_rings_once(self, driver):
        driver.invited()
        assert methods_and_statuses(driver.feed(INVITE.replace(b"z9hG4bK1", b"z9hG4bK2"))) == [482]

    @pytest.mark.parametrize("branch", ["1", "2"])
    def test_the_answer_is_repeated_until_its_ack(self, driver, branch):
        _, tag = driver.answered()
        assert driver.wait(2) == [(0.5, 200), (1.5, 200)]
        for _ in range(2):
            driver.feed(request("ACK", branch=branch, tag=tag, body=SDP))
        assert (driver.wait(60), driver.events()) == ([], [SessionEstablished(SDP)])

    def test_an_answer_that_is_never_acknowledged_ends_with_bye(self, driver):
        driver.answered()
        assert driver.wait(32) == [*((moment, 200) for moment in CAPPED), (32, "BYE")]
        assert driver.events() == [InviteFailed(NoResponse())]

    def test_our_bye_waits_for_the_ack(self, driver):
        session, tag = driver.answered()
        session.hang_up()
        assert driver.sent() == []
        [bye] = driver.feed(request("ACK", branch="2", tag=tag))
        assert (bye.method, bye.uri, bye.from_.tag, bye.to.tag) == (
            "BYE",
            "sip:far@127.0.0.2:5070",
            tag,
            "far",
        )

    def test_a_refusal_is_repeated_until_its_ack(self, driver):
        driver.invited().hang_up()
        [busy] = driver.sent()
        assert driver.wait(2) == [(0.5, 486), (1.5, 486)]
        driver.feed(request("ACK", tag=busy.to.tag))
        assert (driver.feed(INVITE), driver.wait(5), driver.core.next_deadline) == ([], [], None)

    def test_a_refusal_that_is_never_acknowledged_is_given_up(self, driver):
        driver.invited().hang_up()
        driver.sent()
        assert driver.wait(60) == [(moment, 486) for moment in CAPPED]

    def test_cancel_ends_the_ringing(self, driver):
        session = driver.invited()
        ok, terminated = driver.feed(request("CANCEL"))
        assert (ok.status, ok.cseq.method, terminated.status, terminated.to) == (200, "CANCEL", 487, ok.to)
        session.answer(SDP, FakeNegotiator())
        assert (driver.sent(), driver.events()) == ([], [RemoteHangup(), SessionTerminated()])

    def test_cancel_after_the_answer_changes_nothing(self, driver):
        driver.answered()
        assert (methods_and_statuses(driver.feed(request("CANCEL"))), driver.events()) == ([200], [])

    def test_a_call_does_not_ring_for_ever(self, driver):
        driver.invited()
        assert driver.wait(180) == [(180, 480)]

    def test_bye_is_confirmed_each_time_and_reported_once(self, driver):
        _, tag = driver.established()
        bye = request("BYE", sequence=2, branch="3", tag=tag)
        assert methods_and_statuses(driver.feed(bye) + driver.feed(bye)) == [200, 200]
        assert driver.events() == [RemoteHangup(), SessionTerminated()]

    def test_a_bye_that_crosses_ours_is_not_their_hanging_up(self, driver):
        session, tag = driver.established()
        session.hang_up()
        bye, ok = driver.feed(request("BYE", sequence=2, branch="3", tag=tag))
        driver.feed(reply(bye, "481 Gone"))
        assert (ok.status, driver.events()) == (200, [SessionTerminated()])

    @pytest.mark.parametrize(
        ("method", "sequence", "status", "events"),
        [
            ("OPTIONS", 2, 200, []),
            ("INVITE", 2, 200, []),
            ("UPDATE", 2, 200, []),
            ("INFO", 2, 200, []),
            ("REFER", 2, 400, []),
            ("MESSAGE", 2, 501, [RequestRejected("MESSAGE")]),
            ("BYE", 0, 500, []),
        ],
    )
    def test_the_call_goes_on_after_other_requests(self, driver, method, sequence, status, events):
        session, tag = driver.established()
        assert methods_and_statuses(driver.feed(request(method, sequence=sequence, branch="3", tag=tag))) == [
            status
        ]
        assert (driver.events(), session.state) == (events, "established")

    def test_a_later_request_stands_in_for_a_lost_ack(self, driver):
        _, tag = driver.answered()
        assert methods_and_statuses(driver.feed(request("UPDATE", sequence=2, branch="3", tag=tag))) == [200]
        assert (driver.events(), driver.wait(60)) == ([SessionEstablished(b"")], [])

    @pytest.mark.parametrize(
        ("asked", "granted", "first"),
        [
            ("x: 120\r\nRequire: timer\r\n", "120;refresher=uac", (88, "BYE")),
            ("x: 120;refresher=uas\r\nk: timer\r\nAllow: UPDATE\r\n", "120;refresher=uas", (60, "UPDATE")),
            ("x: 120\r\n", "120;refresher=uas", (60, "INVITE")),
        ],
    )
    def test_a_session_timer_is_granted_and_kept(self, driver, asked, granted, first):
        driver.invited(request("INVITE", extra=asked, body=SDP)).answer(SDP, FakeNegotiator())
        [ok] = driver.sent()
        driver.feed(request("ACK", branch="2", tag=ok.to.tag))
        assert (ok.headers.get("Session-Expires"), driver.wait(100)[0]) == (granted, first)

    def test_the_recorded_route_is_echoed_and_followed(self, driver):
        routes = ["<sip:127.0.0.4;lr>", "<sip:127.0.0.5;lr>"]
        session = driver.invited(request("INVITE", extra=f"Record-Route: {','.join(routes)}\r\n"))
        session.answer(SDP, FakeNegotiator())
        [ok] = driver.sent()
        session.hang_up()
        [bye] = driver.feed(request("ACK", branch="2", tag=ok.to.tag))
        assert ok.headers.get_list("Record-Route") == bye.headers.get_list("Route") == routes
        assert driver.peers == [SipPeer("127.0.0.4", 5060)]


class TestOutsideACall:
    @pytest.mark.parametrize(
        ("data", "statuses"),
        [
            (request("OPTIONS"), [200]),
            (request("BYE"), [481]),
            (request("BYE", tag="gone"), [481]),
            (request("INVITE", tag="gone"), [481]),
            (request("CANCEL"), [481]),
            (request("DANCE"), [501]),
            (request("INVITE", extra="Require: 100rel\r\n"), [420]),
            (request("INVITE", extra="k: timer\r\nx: 30\r\n"), [422]),
            (request("INVITE", extra="c: text/plain\r\n", body=b"hi"), [415]),
            (request("INVITE", extra="l: 99\r\n"), [400]),
            (INVITE.replace(b"Call-ID: c1\r\n", b""), [400]),
            (request("ACK"), []),
            (request("ACK", extra="l: 99\r\n"), []),
            (reply(parse_message(INVITE), "999 Odd"), []),
            (INVITE.replace(b"Via", b"Vie"), []),
            (b"\r\n\r\n", []),
        ],
        ids=lambda value: repr(value[:7]),
    )
    def test_what_a_message_is_answered_with(self, driver, data, statuses):
        driver.core.receive(data, FAR)
        assert [int(parse_head(sent)[0].split()[1]) for sent, _ in driver.core.take_datagrams()] == statuses
        assert driver.events() == []

    @pytest.mark.parametrize(
        ("rport", "port", "stamp"),
        [(b";rport", 6000, ";rport=6000;received=127.0.0.7"), (b"", 5070, ";received=127.0.0.7")],
    )
    def test_responses_go_to_the_true_source(self, driver, rport, port, stamp):
        [ok] = driver.feed(request("OPTIONS").replace(b";rport", rport), SipPeer("127.0.0.7", 6000))
        assert str(ok.via) == f"SIP/2.0/UDP 127.0.0.2:5070;branch=z9hG4bK1{stamp}"
        assert driver.peers == [SipPeer("127.0.0.7", port)]

    def test_a_flood_neither_grows_memory_nor_stops_a_call_from_ending(self, driver, monkeypatch):
        def flood(numbers):
            for n in numbers:
                driver.feed(request("OPTIONS", branch=f"f{n}"))
                [last] = driver.feed(INVITE.replace(b"c1", b"flood%d" % n))
                driver.events()
            gc.collect()
            return last.status, tracemalloc.get_traced_memory()[0]

        monkeypatch.setattr(transactions, "MAX_SERVER_TRANSACTIONS", 16)
        monkeypatch.setattr(user_agent, "MAX_CALLS", 4)
        _, tag = driver.established()
        tracemalloc.start()
        try:
            (_, before), (status, after) = flood(range(100)), flood(range(100, 700))
        finally:
            tracemalloc.stop()
        assert status == 503
        assert after - before < 100_000
        assert methods_and_statuses(driver.feed(request("BYE", sequence=2, branch="3", tag=tag))) == [200]


@settings(max_examples=300)
@given(st.data())
def test_whatever_comes_in_whatever_order_every_call_closes_once_and_leaves_nothing(data):
    driver = Driver()
    (placed, invite), (taken, tag) = driver.dial(), driver.answered()
    route = "Contact: <sip:x@127.0.0.3>\r\nRecord-Route: <sip:127.0.0.4>\r\n"
    messages = [INVITE, request("CANCEL"), request("ACK", tag=tag), request("BYE", sequence=2, tag=tag)]
    messages += [reply(invite, status, extra=route) for status in ("180 Ringing", "200 OK", "486 Busy")]
    more = "x: 90;refresher=uas\r\nk: timer\r\nr: <tel:+15555550100>\r\n"
    messages += [
        request(name, sequence=2, branch=name, tag=tag, extra=more) for name in ("INVITE", "UPDATE", "REFER")
    ]
    messages += [reply(invite, "422 Short", extra="Min-SE: 3600\r\n")]
    whole = st.sampled_from(messages)
    steps = whole | whole.flatmap(damaged) | st.sampled_from([placed, taken, 1.0, 33.0])
    now = 0
    for step in [*data.draw(st.lists(steps, max_size=12)), placed, taken, *[200.0] * 3]:
        if isinstance(step, bytes):
            driver.core.receive(step, FAR)
        elif isinstance(step, float):
            driver.core.set_time(now := now + step)
            driver.core.expire()
        else:
            step.hang_up()
    closed = [
        session for session, event in iter(driver.core.next_event, None) if event == SessionTerminated()
    ]
    assert (closed.count(placed), closed.count(taken), driver.core.next_deadline) == (1, 1, None)
