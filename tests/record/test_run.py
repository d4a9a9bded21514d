from collections import Counter
from types import SimpleNamespace

import pytest

from linesim.config.secrets import Secrets
from linesim.record.call import CallRecord, CaseKey
from linesim.record.events import Event
from linesim.record.results import case_result
from linesim.record.store import RunStore, new_call_id
from tests.support.records import END, heard, judged


@pytest.mark.parametrize(
    ("verdicts", "planned", "rate", "expected"),
    [
        ("held held", 2, 1, "held"),
        ("held broken", 2, 1, "broken"),
        ("held held held held broken", 5, 0.8, "held"),
        ("held held held not_judged not_judged", 5, 0.8, "not_judged"),
        ("held held held not_judged broken", 5, 0.8, "broken"),
        ("held", 2, 1, "not_judged"),
        ("skipped", 1, 1, "skipped"),
    ],
)
def test_a_golden_holds_at_its_pass_rate(verdicts, planned, rate, expected):
    calls = [SimpleNamespace(verdict=verdict) for verdict in verdicts.split()]
    assert (
        case_result(
            CaseKey("name", "agent", "line"), Counter(call.verdict for call in calls), planned, rate
        ).verdict
        == expected
    )


def test_a_stored_call_opens_whole(tmp_path):
    record = judged(
        ["Fifteen."], {"not": "x", "tools": "a", "outcome": {"n": [1]}}, log=[heard("fifty"), END]
    )
    RunStore(tmp_path, Secrets({})).save_call(record)
    assert (
        CallRecord.model_validate_json((tmp_path / "calls/id/call.json").read_text()).model_dump()
        == record.model_dump()
    )


def test_secrets_never_reach_the_folder(tmp_path):
    store = RunStore(tmp_path, Secrets({"SHOP_TOKEN": "hunter22"}))
    store.create()
    store.begin_call("id")
    store.append(Event("id", "ended", 0, {"reason": "bad token hunter22"}))
    store.save_call(judged(log=[{"type": "error", "message": "hunter22 refused"}]))
    texts = [file.read_text() for file in (tmp_path / "calls/id").iterdir()]
    assert len(texts) == 2 and all("[redacted]" in text and "hunter22" not in text for text in texts)


def test_a_name_cannot_become_a_path_or_a_header():
    assert new_call_id("../../é\r\nX: y", 1).startswith("x-y-1-")
