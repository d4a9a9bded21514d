"""Tests that each fault of the demo agent's voice breaks its own judge in a whole call, with real speech."""

import pytest

from linesim.demo.faults import FAULTS_WITH_STRENGTH
from linesim.scenarios.voice import FAULT_KINDS
from tests.support.demo_calls import GIFT_CARD, OWN_JUDGES, breaks, call_demo, golden_for


@pytest.mark.parametrize("fault", FAULTS_WITH_STRENGTH)
def test_a_fault_breaks_its_own_judge(tmp_path, fault):
    record = call_demo(tmp_path, golden_for(fault, 0), fault)
    assert record.verdict == "broken" and breaks(record, OWN_JUDGES[fault]), record.checks


def test_the_healthy_agent_holds(tmp_path):
    record = call_demo(tmp_path, GIFT_CARD)
    held = {check.judge for check in record.checks if check.verdict == "held"}
    assert record.verdict == "held" and held >= {*FAULT_KINDS, "completed", "tools"}, record.checks
