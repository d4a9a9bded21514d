"""Tests when the agent's log may vouch for a transfer."""

import pytest

from linesim.transports.agent_log.merge import merge_logs
from linesim.transports.agent_log.parse import log_from_events
from tests.support.records import END, check, judged

DESK = "+15555550142"
TRANSFER = {"type": "transfer", "to": DESK}


@pytest.mark.parametrize(
    ("event", "facts", "verdict", "words"),
    [
        (TRANSFER, {}, "held", "log says"),
        (TRANSFER | {"to": 15555550142}, {}, "held", "log says"),
        (TRANSFER | {"to": "+15555550177"}, {}, "broken", "log says"),
        (TRANSFER, {"transferred_to": "+15555550177"}, "broken", "the call was transferred to +15555550177"),
        (TRANSFER, {"ended_by": "caller"}, "not_judged", "did not leave"),
        (TRANSFER, {"transport": "sip"}, "broken", "not transferred"),
        (TRANSFER, {"transport": "sip", "ended_by": "caller"}, "not_judged", "did not leave"),
        (TRANSFER, {"mode": "written"}, "not_judged", "--voice"),
        ({"type": "transfer"}, {}, "not_judged", "no destination"),
        (None, {}, "not_judged", "Have the agent log"),
        (None, {"transport": "pcm", "shows_transfers": True}, "broken", "not transferred"),
    ],
)
def test_transferred_to(event, facts, verdict, words):
    facts = {"transport": "twilio", "ended_by": "agent"} | facts
    record = judged(expect={"transferred_to": DESK}, log=[event, END] if event else [END], **facts)
    found = check(record, "transferred_to")
    assert found.verdict == verdict and words in found.reason


def test_a_logged_transfer_is_not_a_hang_up_and_not_an_unknown_event():
    facts = {"log": [TRANSFER, END], "transport": "twilio", "ended_by": "agent"}
    assert check(judged(expect={"ended_by": "agent"}, **facts), "ended_by").verdict == "broken"
    expect = {"ended_by": "agent", "transferred_to": DESK, "not_tools": ["refund"]}
    assert judged(expect=expect, **facts).verdict == "held"


def test_a_transfer_that_was_sent_over_rtvi_is_merged_into_the_configured_log():
    merged = merge_logs(log_from_events([END]), [], log_from_events([TRANSFER, END]), [])
    assert merged.transferred_to == DESK
