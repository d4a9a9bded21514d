"""Emergency and premium-rate numbers. The checks open no socket, and the one redirect stays on loopback."""

import asyncio
import contextlib

import phonenumbers
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from linesim.config.agent import AgentConfig
from linesim.config.sip import TrunkConfig
from linesim.errors import LinesimError
from linesim.transports.connection import Target
from linesim.transports.registry import transport_for
from tests.transports.sip.harness import HOST, failure, on_virtual_time
from tests.transports.sip.messages import reply

TRUNK = TrunkConfig(address="trunk.invalid", username="acct", password="sesame")


def check(address, trunk=None, sip_stack="builtin", **options):
    target = Target(address, "call-1", settings=AgentConfig(**options), trunk=trunk, sip_stack=sip_stack)
    return transport_for(target).connect(target)


@pytest.mark.parametrize("sip_stack", ["builtin", "pjsua2"])
@pytest.mark.parametrize("host", ["trunk", "pbx.invalid", "sip.example.com", HOST])
@pytest.mark.parametrize(
    "number", ["190", "113", "15", "10111", "1-9-0", "%31%39%30", "+55190", "0055190", "9,190"]
)
def test_every_countrys_emergency_number_is_refused(number, host, sip_stack):
    if sip_stack == "pjsua2":
        pytest.importorskip("pjsua2")
    with pytest.raises(LinesimError, match="emergency number"):
        check(f"sip:{number}@{host}", sip_stack=sip_stack)


def test_no_countrys_example_emergency_number_goes_through_a_trunk():
    for region in phonenumbers.SUPPORTED_SHORT_REGIONS:
        if emergency := phonenumbers.PhoneMetadata.short_metadata_for_region(region).emergency:
            for form in ("tel:{}", "sip:{}@trunk.invalid"):
                with pytest.raises(LinesimError, match="emergency number"):
                    check(form.format(emergency.example_number), TRUNK)


@pytest.mark.parametrize(
    ("address", "options"),
    [
        ("sip:100@sip.example.com", {}),
        ("sip:9190@pbx.invalid", {}),
        ("sip:100@pbx", {"outbound_proxy": "proxy.example.com"}),
        ("sip:100@trunk.invalid", {"trunk": TRUNK, "extensions": ["100"]}),
        ("sip:100@pbx;user=phone", {"extensions": ["100"]}),
        ("sip:911@pbx", {"extensions": ["911"]}),
        (f"answer:{HOST}:5070", {"caller_id": "190"}),
    ],
)
def test_what_may_leave_the_pbx_is_no_extension(address, options):
    with pytest.raises(LinesimError, match="emergency number"):
        check(address, **options)


@pytest.mark.parametrize(
    ("address", "options"),
    [
        *((f"sip:{user}@{HOST}", {}) for user in ("100", "101", "200", "600", "1300", "1122", "5550100")),
        *((f"sip:100@{host}", {}) for host in ("pbx", "localhost", "192.168.1.5", "pbx.local", "[::1]")),
        ("sip:190@pbx", {"extensions": ["190"]}),
        ("sip:100@sip.example.com", {"extensions": "100"}),
        ("sip:200@pbx", {"caller_id": "101"}),
        *(
            (f"tel:{number}", {"trunk": TRUNK})
            for number in ("+18005550100", "2125550100", "+442079460000", "2345")
        ),
    ],
)
def test_extensions_and_ordinary_numbers_can_be_called(address, options):
    assert check(address, **options)


@pytest.mark.parametrize(
    ("address", "options"),
    [
        *(
            (f"tel:{number}", {})
            for number in ("+19005550100", "1-900-555-0100", "9005550100", "09098790000")
        ),
        *((f"sip:{number}@{HOST}", {}) for number in ("+449098790000", "00449098790000", "919005550100")),
        ("sip:*67+19005550100,1@sip.example.com", {}),
        ("tel:3949", {"caller_id": "+33199001234"}),
        (f"answer:{HOST}:5070", {"caller_id": "+19005550100"}),
    ],
)
def test_a_premium_rate_number_needs_the_setting(address, options):
    with pytest.raises(LinesimError, match="allow_premium_rate"):
        check(address, TRUNK, **options)
    assert check(address, TRUNK, allow_premium_rate=True, **options)


@pytest.mark.parametrize(
    ("number", "reason"), [("190", "emergency number"), ("+19005550100", "premium-rate")]
)
@on_virtual_time
async def test_a_redirect_to_a_barred_number_is_not_followed(harness, number, reason):
    far, onward = await harness.far(), await harness.far()
    _, opening = harness.dial(far)
    contact = f"Contact: <sip:{number}@{HOST}:{onward.port}>\r\n"
    far.send(reply(await far.expect("INVITE"), "302 Moved", extra=contact))
    assert reason in (await failure(opening)).reason
    await asyncio.sleep(1)
    assert onward.received.empty()


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.sampled_from(["tel:{}", "sip:{}@pbx"]), st.text("0119+*#,pw-%٩", max_size=14))
def test_any_dial_string_is_taken_or_refused_in_words(form, text):
    with contextlib.suppress(LinesimError):
        assert check(form.format(text), TRUNK, caller_id="+15555550199")
