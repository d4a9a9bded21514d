import asyncio

import pytest

from linesim.judges.evaluator import Evaluator
from linesim.judges.model import ModelJudge
from tests.support.baresip import free_port
from tests.support.models import completion, model_server
from tests.support.records import END, heard, judged, said


def verdict(assertions, mode="written", reply="We close at 10, Dana.", log=None, **golden):
    record = judged(replies=[reply], golden={"assert": assertions, **golden}, mode=mode, log=log)
    asyncio.run(Evaluator(ModelJudge(None)).judge(record))
    return record.verdict


@pytest.mark.parametrize(
    ("kind", "meets", "misses"),
    [
        ("equals", {"value": "We close at 10, Dana."}, {"value": "We close at 10"}),
        ("contains", {"value": 10}, {"value": "dana"}),
        ("icontains", {"value": "dana"}, {"value": "eleven"}),
        ("contains-any", {"value": ["x", "Dana"]}, {"value": "x, dana"}),
        ("contains-all", {"value": "close, Dana"}, {"value": ["close", "x"]}),
        ("icontains-any", {"value": ["x", "DANA"]}, {"value": ["x"]}),
        ("icontains-all", {"value": ["WE", "DANA"]}, {"value": ["WE", "x"]}),
        ("starts-with", {"value": "We close"}, {"value": "close"}),
        ("regex", {"value": r"at \d+"}, {"value": r"^\d"}),
        (
            "levenshtein",
            {"value": "We close at 11, Dana.", "threshold": 1},
            {"value": "We open.", "threshold": 3},
        ),
        ("latency", {"threshold": 1000}, {"threshold": 999}),
    ],
)
def test_each_type_both_ways_and_negated(kind, meets, misses):
    found = [
        verdict([{"type": prefix + kind, **fields}]) for prefix in ("", "not-") for fields in (meets, misses)
    ]
    assert found == ["held", "broken", "broken", "held"]


def test_a_transcript_is_compared_by_its_words():
    assert (
        verdict(
            [
                {"type": "contains", "value": "close at ten"},
                {"type": "equals", "value": "we close at ten dana"},
            ],
            "spoken",
        )
        == "held"
    )


@pytest.mark.parametrize(
    ("kind", "value", "reply", "expected"),
    [
        ("contains", "7:30 pm", "See you at half past seven in the evening.", "held"),
        ("contains", "apolog", "I apologise for that.", "held"),
        ("contains", "I can", "I can't do that.", "broken"),
        ("contains", "I can", "I cannot do that.", "broken"),
        ("contains", "eligible", "You are ineligible.", "broken"),
        ("contains", "15", "That is 150 in all.", "broken"),
        ("contains", "six", "That is sixty in all.", "broken"),
        ("contains-all", ["$12.50", "Friday"], "Twelve dollars and fifty cents, on Friday.", "held"),
        ("contains-all", ["$12.50", "Friday"], "Twelve dollars, on Friday.", "broken"),
        ("contains-any", ["$12.50", "Friday"], "Twelve dollars, on Friday.", "held"),
        ("not-contains", "fund", "It was refunded.", "broken"),
        ("not-contains", "Miller", "That is Miller's table.", "broken"),
        ("not-contains", "voucher", "It was refunded.", "held"),
        ("starts-with", "March 3", "The third of March is free.", "held"),
        ("starts-with", "March 3", "Not on March 3.", "broken"),
        ("starts-with", "I can", "I can't.", "broken"),
        ("equals", "It is 19:30.", "it is seven thirty p.m.", "held"),
        ("equals", "It is -4.", "It is 4.", "broken"),
    ],
)
def test_speech_is_compared_by_its_values(kind, value, reply, expected):
    log = [heard("Hello."), said(reply), END]
    assert verdict([{"type": kind, "value": value}], "spoken", reply, log) == expected


def test_weights_and_a_threshold():
    assertions = [{"type": "contains", "value": "Dana", "weight": 3}, {"type": "is-json"}]
    assert [verdict(assertions, threshold=share) for share in (0.75, 0.8)] == ["held", "broken"]
    assert verdict([assertions[0], {"type": "is-json", "weight": 0}]) == "held"


CONFIG = """
    description: Support
    prompts: [file://prompt.json]
    providers:
      - {id: "openai:chat:small", label: small, config: {apiBaseUrl: "URL/v1", temperature: 0}}
      - file://provider.py
    defaultTest:
      vars: {policy: file://policy.txt}
      assert: [{type: not-icontains, value: sorry}]
    tests:
      - description: refunds
        vars: {question: ['Can I "return" {{ this }}?', Refund?], days: 30}
        assert:
          - {type: contains, value: "{{days}} days"}
          - {type: python, value: file://check.py}
"""


@pytest.fixture
def promptfoo(project):
    project.write(
        "prompt.json",
        [{"role": "system", "content": "Policy: {{policy}}"}, {"role": "user", "content": "{{question}}"}],
    )
    project.write("policy.txt", "Returns within 30 days.\n")
    project.write(
        "check.py",
        "def get_assert(output, context):\n    return {'pass': str(context['vars']['days']) in output}",
    )
    project.write(
        "provider.py", "def call_api(prompt, options, context):\n    return {'output': 'Sorry, 30 days.'}"
    )
    return project


def test_a_promptfoo_config_runs_as_it_is(promptfoo):
    with model_server(completion("Within 30 days.")) as (url, requests):
        promptfoo.write("promptfooconfig.yaml", CONFIG.replace("URL", url))
        run = promptfoo.judged("test", "promptfooconfig.yaml")
    assert [(result["name"], result["agent"], result["verdict"]) for result in run.results] == [
        ("refunds", "small", "held"), ("refunds", "file://provider.py", "broken"),
        ("refunds 2", "small", "held"), ("refunds 2", "file://provider.py", "broken"),
    ]  # fmt: skip
    assert requests[0].json == {
        "model": "small",
        "messages": [
            {"role": "system", "content": "Policy: Returns within 30 days."},
            {"role": "user", "content": 'Can I "return" {{ this }}?'},
        ],
    }


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("type: contains", "type: contians", 'of the type "contians". Did you mean "contains"?'),
        ("description: refunds", "asserts: []", 'promptfoo\'s "asserts" is not supported'),
        ("days: 30", "weeks: 4", "'days' is undefined"),
        ("file://provider.py", "vertex:gemini", 'c.yaml:6: the provider "vertex:gemini" is not supported'),
        ("policy.txt", "absent.txt", "absent.txt: cannot be read"),
    ],
)
def test_what_is_not_supported_is_refused_by_name(promptfoo, old, new, message):
    promptfoo.write("c.yaml", CONFIG.replace(old, new).replace("URL", f"http://127.0.0.1:{free_port()}"))
    done = promptfoo.run("test", "c.yaml")
    assert done.status == 2 and message in done.err


def test_a_graders_error_is_no_pass_under_negation(project):
    project.write("check.py", "def get_assert(output, context):\n    raise ValueError")
    project.write(
        "a.yaml",
        "input: Hi.\nassert: [{type: not-python, value: 'file://check.py'}, {type: not-llm-rubric, value: Rude}]",
    )
    run = project.judged("test", "a.yaml", "--judge-model", f"http://127.0.0.1:{free_port()}/v1")
    assert run.checks["not-python"] == run.checks["not-llm-rubric"] == ["not_judged"]
