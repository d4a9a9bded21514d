"""Tests the checks of addresses and settings, which need no socket and no event loop."""

import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from linesim.config.agent import AgentConfig
from linesim.config.sip import TrunkConfig
from linesim.errors import LinesimError
from linesim.transports.connection import Target
from linesim.transports.sip.barring import is_emergency
from linesim.transports.sip.connect import connect
from tests.transports.sip.messages import damaged

TRUNK = TrunkConfig(address="trunk.invalid", username="acct", password="sesame")
AGENT = "sip:agent@127.0.0.1"
EMERGENCIES = (
    "911 112 999 000 110 119 9-1-1 (911) 9.1.1 %39%31%31 %2539%2531%2531 +911 +1911 1911 9911 91911 9,911 0112 "
    "+44999 0049112 01161000 *67911 %2331%23911 911%23 911,123 911w1 911;phone-context=+1 ９１１ ٩١١ sos"
)
ORDINARY = (
    "sip:100@pbx.invalid sip:1000@pbx.invalid sip:2112@pbx.invalid sip:agent911@pbx.invalid sip:sosa@pbx.invalid "
    "sip:bot@911.invalid tel:+15555550911 tel:+15555550000 tel:+919112345678 tel:+1(555)555-0112"
)


def check(address, trunk=None, **settings):
    return connect(Target(address, "call-1", settings=AgentConfig(**settings), trunk=trunk))


@pytest.mark.parametrize("form", ["tel:{}", "sip:{}@pbx.invalid", "SIPS:{}:pw@pbx.invalid;user=phone"])
@pytest.mark.parametrize(
    "number",
    EMERGENCIES.split(),
)
def test_an_emergency_number_is_refused(form, number):
    with pytest.raises(LinesimError, match="emergency number"):
        check(form.format(number), TRUNK)


@pytest.mark.parametrize(
    "address", ["urn:service:sos", "URN:service:sos.fire", "tel:15", "tel:190", "tel:9115550100"]
)
def test_other_ways_to_an_emergency_service(address):
    assert is_emergency(address)


@pytest.mark.parametrize(
    "address",
    ORDINARY.split(),
)
def test_an_ordinary_number_is_not(address):
    assert check(address, TRUNK)


@pytest.mark.parametrize(
    ("address", "options", "reason"),
    [
        ("sip:", {}, "not a SIP address"),
        ("tel:+15555550100", {}, "needs a trunk"),
        ("tel:pizza", {"trunk": TRUNK}, "not a phone number"),
        ("tel:+15555550100", {"trunk": TrunkConfig(address="a b")}, "not a SIP address"),
        (f"{AGENT};transport=ws", {}, "Use udp, tcp or tls"),
        ("sips:a@b.invalid", {"outbound_proxy": "127.0.0.1"}, "the outbound_proxy does not"),
        (AGENT, {"headers": {"X-A": "b\r\nTo: c"}}, "holds the character"),
        (AGENT, {"headers": {"X A": "b"}}, "not a header name"),
        (AGENT, {"headers": {"t": "<tel:911>"}}, "writes the t header itself"),
        (AGENT, {"headers": {"X-A": "b" * 5000}}, "Shorten"),
        (AGENT, {"caller_id": "a>b"}, "caller_id"),
        (AGENT, {"password": "sesame"}, "no username"),
        ("answer:127.0.0.1", {}, "neither a host with a port nor a trunk"),
        ("answer:127.0.0.1:0", {}, "neither a host with a port nor a trunk"),
        ("answer:carrier", {"trunk": TrunkConfig(address="a.invalid")}, "give it a username"),
        ("answer:127.0.0.1:5070", {"caller_id": "911"}, "emergency"),
        ("answer:127.0.0.1:5070", {"trigger": {"url": "ftp://a"}}, "trigger's url"),
        (
            "answer:127.0.0.1:5070",
            {"trigger": {"url": "http://a", "headers": {"A": "é"}}},
            "one line of ASCII",
        ),
        ("answer:0.0.0.0:5070", {"trigger": {"url": "http://a/{number}"}}, "public_address"),
    ],
)
def test_what_cannot_be_called_says_why(address, options, reason):
    with pytest.raises(LinesimError, match=reason):
        check(address, **options)


def test_a_trigger_survives_the_filling_in_of_secrets_and_has_one_body():
    settings = AgentConfig(trigger={"url": "http://a", "method": "PUT", "json": {"to": ["{number}", 1]}})
    assert AgentConfig(**settings.model_dump(exclude_unset=True)) == settings
    with pytest.raises(ValueError, match="json or form"):
        AgentConfig(trigger={"url": "http://a", "json": {}, "form": {}})


@given(
    st.sampled_from([b"sips:a:b@c:1;transport=tls", b"tel:+1-555-0100", b"answer:[::1]:5070"]).flatmap(
        damaged
    )
)
def test_a_damaged_address_is_taken_or_refused_in_words(data):
    with contextlib.suppress(LinesimError):
        assert check(data.decode(errors="replace"), TRUNK)
