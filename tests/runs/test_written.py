"""Written runs, from the command line."""

import json

import pytest

from tests.support.baresip import free_port
from tests.support.models import claude, completion, failure, model_server


def test_every_shipped_golden_holds_and_what_needs_audio_is_listed(project):
    project.run("init")
    run = project.judged("test")
    assert run.status == 0 and {call["verdict"] for call in run.calls} == {"held"}
    assert {(call["mode"], call["recording"]) for call in run.calls} == {("written", None)}
    assert "yield_ms" in run.shown and "since it needs a spoken call" in run.shown


@pytest.mark.parametrize(
    ("fault", "judge"),
    [("wrong-outcome", "outcome"), ("mishears", "says"), ("mute", "completed"), ("drops", "completed")],
)
def test_faults_break_written_too(project, fault, judge):
    project.run("init")
    run = project.judged("test", "--grep", "fifteen", "--fault", fault)
    assert run.status == 1 and "broken" in run.checks[judge]


@pytest.mark.parametrize(("faults", "verdict"), [([], "held"), (["--fault", "repeats"], "broken")])
def test_asking_again_for_a_known_fact(project, faults, verdict):
    project.write(
        "a.yaml",
        "facts: {name: Miller}\ninput:\n- A table for four on Saturday. My name is Miller.\n- At seven.\n",
    )
    assert project.judged("test", "a.yaml", *faults).checks["repeats"] == [verdict]


def test_a_golden_of_audio_checks_alone_is_skipped_and_such_a_run_is_status_2(project):
    project.write("a.yaml", "input: [Hello., cough]\nexpect: {latency_ms: 900}\n")
    run = project.judged("test", "a.yaml")
    assert (run.status, run.verdict, run.checks["cough"]) == (2, "skipped", ["skipped"])


AGENT = """
    def words(text):
        return f"You said {text}"

    async def full(messages, call_id):
        return {"text": f"{len(messages)} after {messages[0]['content']}",
                "tools": [{"name": "look", "args": {"q": 1}}],
                "retrieved": [{"id": "faq", "score": 0.9}], "hang_up": True}

    def pipeline(transcript, audio):
        return {"lines": transcript.count("."), "heard_audio": bool(audio)}

    def crashes(text):
        raise KeyError("menu")
"""


def test_an_agent_that_shows_only_words_cannot_pass_a_check_on_what_it_did(project):
    project.write("bot.py", AGENT)
    project.write("a.yaml", "input: No\nexpect: {says: you said no, not_tools: pay, ended_by: caller}\n")
    run = project.judged("test", "a.yaml", "--agent", "python:bot:words")
    assert (run.status, run.checks["says"], run.checks["not_tools"], run.checks["ended_by"]) == (
        2,
        ["held"],
        ["not_judged"],
        ["not_judged"],
    )


def test_a_frozen_conversation_asks_for_the_next_reply_only(project):
    project.write("bot.py", AGENT)
    project.write(
        "goldens/past.json",
        [{"role": "user", "content": "Hi"}, {"agent": "Hello"}, {"speaker": "caller", "text": "Hours?"}],
    )
    project.write(
        "goldens/a.yaml",
        """
        history: file://past.json
        expect: {regex: "^3 after Hi$", tools: {name: look, args: {q: 1}}, retrieval: faq, ended_by: agent}
    """,
    )
    run = project.judged("test", "--agent", "python:bot:full")
    assert run.status == 0 and [turn["speaker"] for turn in run.calls[0]["turns"]] == ["caller", "agent"]


def test_a_fixture_is_replayed_with_its_audio(project):
    project.run("init")
    project.write("bot.py", AGENT)
    project.write(
        "f.json",
        {
            "transcript": "Customer: One.\nAgent: Yes.\nTwo.",
            "audio": "fixtures/pickup.wav",
            "expect": {"lines": 2, "heard_audio": True},
        },
    )
    assert project.judged("test", "f.json", "--agent", "python:bot:pipeline").status == 0
    project.write("g.yaml", "transcript: One.\nexpect:\n  says: [ten]\n")
    refused = project.run("test", "g.yaml")
    assert refused.status == 2 and 'g.yaml:3: "says" is a judge' in refused.err


def test_a_crash_in_the_agent_is_broken_with_its_cause(project):
    project.write("bot.py", AGENT)
    project.write("a.yaml", "input: Hi.")
    run = project.judged("test", "a.yaml", "--agent", "python:bot:crashes")
    assert run.status == 1 and "KeyError: 'menu'" in run.shown


def test_variants_are_cases_of_one_golden_and_agents_that_diverge_are_named(project):
    project.write("bot.py", AGENT)
    project.write(
        "a.yaml", "input:\n- say: One kung pao.\n  variants: [One kung pow.]\nexpect: {says: kung pao}\n"
    )
    run = project.judged("test", "a.yaml", "--agent", "demo", "--agent", "python:bot:words")
    assert [(result["verdict"], result["held"], result["calls"]) for result in run.results] == [
        ("held", 2, 2),
        ("broken", 1, 2),
    ]
    assert (
        run.calls[3]["variant"] == "One kung pow."
        and "The agents diverge on a: demo held, python:bot:words broken" in run.shown
    )


def test_an_agent_that_was_not_judged_does_not_diverge(project):
    project.write("bot.py", AGENT)
    project.write("a.yaml", "input: One kung pao.\nexpect: {outcome: {paid: true}}\n")
    run = project.judged("test", "a.yaml", "--agent", "demo", "--agent", "python:bot:words")
    assert [result["verdict"] == "not_judged" for result in run.results] == [False, True]
    assert "diverge" not in run.shown


@pytest.mark.parametrize(
    ("body", "verdict"),
    [
        ("return len(call['turns']) == 2", "held"),
        ("return False, 'no'", "broken"),
        ("assert not call", "broken"),
        ("pass", "not_judged"),
        ("return 1 / 0", "not_judged"),
    ],
)
def test_the_users_own_judge(project, body, verdict):
    project.write("checks.py", f"def judge(call):\n    {body}\n")
    project.write("a.yaml", "input: Hi.\nexpect: {python: 'checks:judge'}\n")
    assert project.judged("test", "a.yaml").checks["python"] == [verdict]


BOOKING = "input: Book it.\nexpect: {says: booked, tools: {name: book, args: {size: 4}}, not_tools: pay}\n"
CALL = {"id": "c1", "type": "function", "function": {"name": "book", "arguments": '{"size": 4}'}}


def test_an_openai_compatible_agent_with_tools(project):
    with model_server(
        failure(429), completion(stop="tool_calls", tool_calls=[CALL]), completion("It is booked.")
    ) as (url, requests):
        project.setenv("SHOP_KEY", "hunter22")
        project.write("a.yaml", BOOKING)
        project.write(
            "linesim.toml",
            f"""
            [agents.shop]
            written = "{url}/v1/chat/completions"
            api_key = "${{SHOP_KEY}}"
            tools = [{{name = "book"}}]
            tool_results = {{book = {{table = 7}}}}
        """,
        )
        run = project.judged("test", "a.yaml")
    assert run.status == 0
    assert (requests[2].headers["Authorization"], requests[2].headers["X-Linesim-Call-Id"]) == (
        "Bearer hunter22",
        run.calls[0]["id"],
    )
    assert requests[2].json["messages"][-1] == {
        "role": "tool",
        "content": '{"table": 7}',
        "tool_call_id": "c1",
    }


def test_an_agent_that_streams_unasked(project):
    chunks = [{"delta": {"content": "It is "}}, {"delta": {"content": "booked."}, "finish_reason": "stop"}]
    stream = "".join(f"data: {json.dumps({'choices': [chunk]})}\n\n" for chunk in chunks) + "data: [DONE]\n\n"
    project.write("a.yaml", "input: Book it.\nexpect: {says: it is booked}")
    with model_server((200, stream)) as (url, _):
        assert project.judged("test", "a.yaml", "--agent", f"{url}/v1").status == 0


def test_a_system_prompt_on_a_model(project):
    use = {"type": "tool_use", "id": "t1", "name": "book", "input": {"size": 4}}
    project.write("a.yaml", BOOKING)
    project.write("prompt.txt", "You take bookings.")
    with model_server(claude("", "tool_use", use), claude("It is booked.")) as (url, requests):
        project.setenv("ANTHROPIC_BASE_URL", url)
        project.setenv("ANTHROPIC_API_KEY", "sk-test-key")
        assert (
            project.judged(
                "test", "a.yaml", "--agent", "anthropic:claude-haiku-5-5", "--prompt", "prompt.txt"
            ).status
            == 0
        )
    assert (requests[1].json["system"], requests[1].json["messages"][-1]["content"][0]["tool_use_id"]) == (
        "You take bookings.",
        "t1",
    )


@pytest.mark.parametrize(
    ("answer", "reason"),
    [
        (failure(401), "refused the key"),
        ((200, "<html>"), "other than a chat completion"),
        (completion("It is", "length"), "cut off"),
        (None, "cannot be reached"),
    ],
)
def test_an_agent_that_gives_no_answer_is_not_judged(project, answer, reason):
    project.write("a.yaml", "input: Hi.\nexpect: {not: sorry}")
    with model_server(answer) as (url, _):
        run = project.judged(
            "test", "a.yaml", "--agent", url if answer else f"http://127.0.0.1:{free_port()}/v1"
        )
    assert (run.status, run.checks["not"]) == (2, ["not_judged"]) and reason in run.shown


def test_an_address_of_the_other_kind_says_so(project):
    project.write("a.yaml", "input: Hi.")
    assert "add --voice" in project.run("test", "a.yaml", "--agent", "sip:a@127.0.0.1").err
