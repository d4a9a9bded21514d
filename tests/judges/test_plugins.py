"""A judge from another package is asked for by name, validated as the golden loads, and never passes unseen."""

import asyncio
import json

import jsonschema
import pytest
from pydantic import BaseModel, Field

from linesim.config.schemas import json_schema_for
from linesim.config.secrets import Secrets
from linesim.errors import LinesimError
from linesim.judges import evaluator
from linesim.judges.evaluator import Evaluator, needs_model
from linesim.judges.model import ModelJudge
from linesim.judges.protocol import Judge
from linesim.plugins import Registry
from linesim.record.call import CallRecord, Check
from linesim.scenarios import expect, registry
from linesim.scenarios.load import load_goldens
from tests.support.records import END, check, judged, said


class Penalty(BaseModel):
    points: int = 1


class BrevitySettings(BaseModel):
    max_words: int = Field(default=5, ge=1)
    after: int = 0
    penalty: Penalty = Penalty()


class Brevity(Judge):
    name, settings = "brevity", BrevitySettings

    async def check(self, record, recording):
        longest = max((turn.text for turn in record.turns_of("agent")), key=len)
        is_brief = len(longest.split()) <= self.context.settings.max_words
        record.turns.clear()
        return [Check(judge="other", verdict="held" if is_brief else "broken", reason=longest)]


class Custom(Judge):
    """Each test sets its `needs` or its `check`."""

    name = "custom"

    async def check(self, record, recording):
        return [Check(judge=self.name, verdict="held", reason=str(recording))]


@pytest.fixture(autouse=True)
def install(tmp_path, monkeypatch):
    """Installs the two judges above, and returns a function that replaces them with other entry points."""

    def install(**entries):
        info = tmp_path / "site/acme_judges-1.0.dist-info"
        info.mkdir(parents=True, exist_ok=True)
        (info / "METADATA").write_text("Metadata-Version: 2.1\nName: acme-judges\nVersion: 1.0\n")
        rows = "".join(f"{name} = {__name__}:{attribute}\n" for name, attribute in entries.items())
        (info / "entry_points.txt").write_text(f"[linesim.judges]\n{rows}")
        monkeypatch.syspath_prepend(info.parent)
        judges = Registry("linesim.judges", registry.BUILTIN_JUDGES)
        for module in (registry, expect, evaluator):
            monkeypatch.setattr(module, "JUDGES", judges)

    install(brevity="Brevity", custom="Custom")
    return install


def evaluated(record, recording=None, secrets=None, **options):
    asyncio.run(
        Evaluator(ModelJudge(None, secrets=Secrets(secrets or {})), **options).judge(record, recording)
    )
    return record


def load(tmp_path, text):
    (tmp_path / "a.yaml").write_text(f"input: Hi.\nexpect:\n{text}\n")
    return load_goldens([tmp_path / "a.yaml"])[0].golden


@pytest.mark.parametrize(("settings", "verdict"), [(True, "held"), ({"max_words": 1}, "broken")])
def test_a_plugin_judges_a_copy_of_the_call_with_its_settings(settings, verdict):
    record = evaluated(judged(expect={"brevity": settings}))
    assert (record.verdict, check(record, "brevity").verdict, len(record.turns)) == (verdict, verdict, 3)


def test_a_plugin_runs_only_for_a_golden_that_names_it():
    assert "brevity" not in [each.judge for each in evaluated(judged()).checks]


def test_a_plugin_gets_no_secret():
    record = judged(expect={"brevity": True}, replies=["It is hunter2-hunter2."])
    assert (
        check(evaluated(record, secrets={"API_KEY": "hunter2-hunter2"}), "brevity").reason
        == "It is [redacted]."
    )


@pytest.mark.parametrize("text", ["  brevity:", "  Brevity: true", "  brevity: {max_words: 3, after: 5}"])
def test_the_ways_to_ask_for_a_plugin(tmp_path, text):
    assert list(load(tmp_path, text).expect.judge_settings) == ["brevity"]


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ("  says: hi\n  brevty: true", 4, ['unknown key "brevty"', "brevity"]),
        ("  brevity:\n    after: 1\n    max_word: 3", 5, ['unknown key "max_word"', "max_words"]),
        ("  brevity:\n    after: 1\n    max_words: 0", 5, ['"max_words"', "greater than or equal to 1"]),
        ("  brevity: false", 3, ['"brevity"']),
        ("  heard: true", 3, ['unknown key "heard"']),
    ],
)
def test_a_mistake_is_refused_with_its_file_and_line(tmp_path, text, line, words):
    with pytest.raises(LinesimError) as refusal:
        load(tmp_path, text)
    assert all(each in str(refusal.value) for each in [f"a.yaml:{line}", *words])


def test_a_step_cannot_ask_for_a_plugin():
    with pytest.raises(ValueError, match='unknown key "brevity"'):
        judged([{"say": "Hi.", "expect": {"brevity": True}}])


@pytest.mark.parametrize("entries", [{"brevity": "Custom"}, {"brevity": "Absent"}, {"regex": "Brevity"}])
def test_a_faulty_plugin_is_reported_with_its_package(tmp_path, install, entries):
    install(**entries)
    with pytest.raises(LinesimError, match=r"a\.yaml:3.*acme-judges"):
        load(tmp_path, "  brevity: true")


@pytest.mark.parametrize(
    ("settings", "is_valid"),
    [
        (True, True),
        ({"penalty": {"points": 2}}, True),
        ({"penalty": {"points": "x"}}, False),
        ({"x": 1}, False),
    ],
)
def test_the_schema_has_a_plugins_settings(settings, is_valid):
    for kind, rest in (("golden", {"input": "Hi."}), ("persona", {"goal": "Book."})):
        validator = jsonschema.Draft202012Validator(json_schema_for(kind))
        assert validator.is_valid({**rest, "expect": {"brevity": settings}}) == is_valid


def test_a_stored_call_opens_without_the_plugin_and_is_then_not_judged(install):
    stored = evaluated(judged(expect={"brevity": {"max_words": 9}})).model_dump_json()
    install()
    record = CallRecord.model_validate_json(stored)
    assert record.verdict == "held" and json.loads(record.model_dump_json()) == json.loads(stored)
    assert not needs_model(record.golden)
    assert evaluated(record).verdict == "not_judged" and "not installed" in check(record, "brevity").reason


def test_stored_settings_that_the_plugin_no_longer_accepts_are_not_judged():
    stored = json.loads(judged().model_dump_json())
    stored["golden"]["expect"] = {"brevity": {"most_words": 9}}
    assert evaluated(CallRecord.model_validate(stored)).verdict == "not_judged"


@pytest.mark.parametrize("result", [None, [], [True], True, ZeroDivisionError(), SystemExit(0)])
def test_a_plugin_that_raises_or_returns_no_check_is_not_judged(monkeypatch, result):
    async def give(self, record, recording):
        if isinstance(result, BaseException):
            raise result
        return result

    monkeypatch.setattr(Custom, "check", give)
    record = evaluated(judged(expect={"custom": True}))
    assert record.verdict == check(record, "custom").verdict == "not_judged"


@pytest.mark.parametrize(
    ("need", "facts", "verdict"),
    [
        ("audio", {}, "not_judged"),
        ("audio", {"mode": "written"}, "skipped"),
        ("log", {}, "not_judged"),
        ("log", {"black_box": True}, "skipped"),
        ("log", {"log": [said("All right.")]}, "not_judged"),
        ("log", {"log": [END]}, "held"),
        ("transcript", {"replies": [{"text": None}]}, "not_judged"),
        ("model", {}, "skipped"),
    ],
)
def test_a_plugin_does_not_hold_without_what_it_needs(tmp_path, monkeypatch, need, facts, verdict):
    monkeypatch.setattr(Custom, "needs", {need})
    record = evaluated(judged(expect={"custom": True}, **facts), tmp_path / "gone.wav")
    assert check(record, "custom").verdict == verdict
    assert needs_model(record.golden) == (need == "model")


def test_a_plugin_gets_the_recording(tmp_path, monkeypatch):
    monkeypatch.setattr(Custom, "needs", {"audio"})
    (recording := tmp_path / "call.wav").touch()
    assert check(evaluated(judged(expect={"custom": True}), recording), "custom").reason == str(recording)


def test_a_built_in_timing_rule_works_when_the_recording_is_gone(tmp_path):
    assert evaluated(judged(expect={"latency_ms": 2000}), tmp_path / "gone.wav").verdict == "held"
