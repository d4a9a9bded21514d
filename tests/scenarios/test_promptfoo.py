import contextlib
import json
from unittest.mock import ANY

import pytest
from hypothesis import given
from hypothesis import strategies as st

from linesim.errors import LinesimError
from linesim.scenarios.load import ignored_key_warnings, load_goldens
from linesim.scenarios.promptfoo_csv import read_csv_tests
from tests.support.models import completion, model_server

KEY = "sk-made-up-for-this-test"


def said(project, prompt, **variables):
    project.write("configs/c.yaml", {"prompts": [prompt], "tests": [{"vars": variables}]})
    return [found.golden.input[0].say for found in load_goldens([project.folder / "configs"])]


@pytest.mark.parametrize(
    "template",
    [
        "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}",
        "{% for a in range(99999) %}{% for b in range(99999) %}words{% endfor %}{% endfor %}",
        "{{ 9 ** (9 ** 9) }}",
        "{{ range(10 ** 9) | list }}",
        "{{ 'a' * 10 ** 9 }}",
        "{{ 'a' | center(10 ** 7) }}",
    ],
)
def test_a_template_without_bounds_is_stopped(project, template):
    with pytest.raises(LinesimError, match=r"c\.yaml:1: the template"):
        said(project, template)


def test_ordinary_loops_and_arithmetic_work(project):
    assert said(project, "{% for n in range(3) %}{{ n * 2 ** 2 }} {% endfor %}{{ a }}", a="end") == [
        "0 4 8 end"
    ]


def test_a_var_may_name_other_vars(project):
    variables = {"ask": "{{ who | upper }} wants {{ this }}", "who": "{{first}} Reyes", "first": "Dana"}
    assert said(project, "{{ask}}", **variables) == ["DANA REYES wants {{ this }}"]


def test_vars_that_name_each_other_or_grow_without_bound_are_refused(project):
    with pytest.raises(LinesimError, match="a -> b -> a"):
        said(project, "{{a}}", a="{{b}}", b="{{a}}")
    growing = {f"v{n + 1}": f"{{{{v{n}}}}}" * 10 for n in range(12)}
    with pytest.raises(LinesimError, match="makes over"):
        said(project, "{{v12}}", v0="words", **growing)


def test_a_bare_file_name_is_the_prompts_file(project):
    with pytest.raises(LinesimError, match=r"prompts\.txt: cannot be read"):
        said(project, "prompts.txt")
    assert said(project, "Open prompts.txt") == ["Open prompts.txt"]
    project.write("configs/prompts.txt", "Hi, {{a}}.\n---\nBye.\n")
    assert said(project, "prompts.txt", a="Dana") == ["Hi, Dana.", "Bye."]
    project.write("configs/chat.json", [{"role": "user", "content": "Hello."}])
    assert said(project, "chat.json") == ["Hello."]


def test_a_file_of_vars_has_keys_of_its_own_and_loses_no_text(project):
    project.write("c.yaml", "prompts: ['{{tags}}']\ntests: [{vars: 'file://vars.yaml'}]")
    project.write("vars.yaml", "tags: red, green")
    assert load_goldens([project.folder / "c.yaml"])[0].golden.input[0].say == "red, green"
    project.write("vars.yaml", "tags: combo #3")
    with pytest.raises(LinesimError, match='tags: "combo #3"'):
        load_goldens([project.folder / "c.yaml"])


def run_with(project, url, **config):
    provider = {"id": "openai:chat:small", "config": {"apiBaseUrl": f"{url}/v1", **config}}
    project.write("c.yaml", {"prompts": ["Hi."], "providers": [provider]})
    return project.run("test", "c.yaml")


@pytest.mark.parametrize("named_by", [None, "apiKeyEnvar", "OPENAI_BASE_URL"])
def test_the_openai_key_goes_to_another_server_only_where_the_user_said_so(project, named_by):
    project.setenv("OPENAI_API_KEY", KEY)
    with model_server(completion("Hello.")) as (url, requests):
        project.setenv("OPENAI_BASE_URL", f"{url}/v1" if named_by == "OPENAI_BASE_URL" else "")
        config = {"apiKeyEnvar": "OPENAI_API_KEY"} if named_by == "apiKeyEnvar" else {}
        assert run_with(project, url, **config).status == 0
    assert (KEY in str(requests[0].headers)) == (named_by is not None)


def test_a_response_format_is_sent_and_an_unknown_setting_is_refused(project):
    project.write("schema.json", {"type": "object"})
    wanted = {"type": "json_schema", "json_schema": {"name": "a", "schema": "file://schema.json"}}
    with model_server(completion("{}")) as (url, requests):
        assert run_with(project, url, response_format=wanted).status == 0
        done = run_with(project, url, functions=[])
    assert [each.json["response_format"]["json_schema"]["schema"] for each in requests] == [
        {"type": "object"}
    ]
    assert done.status == 2 and '"functions" is not supported' in done.err


@pytest.mark.parametrize("roles", [["system", "user"], ["user"]])
def test_a_file_provider_gets_a_chat_as_json(project, roles):
    chat = json.dumps([{"role": role, "content": "Hi."} for role in roles])
    project.write("provider.py", "def call_api(prompt, options, context):\n    return {'output': prompt}")
    tests = [{"assert": [{"type": "equals", "value": json.loads(chat)}]}]
    project.write("c.yaml", {"prompts": [chat], "providers": ["file://provider.py"], "tests": tests})
    assert project.run("test", "c.yaml").status == 0


ECHO = "def call_api(prompt, options, context):\n    return {'output': prompt}"
HAS_HI, HAS_BYE = ({"type": "contains", "value": word} for word in ("Hi", "Bye"))


def write_config(project, **config):
    project.write("echo.py", ECHO)
    project.write("c.yaml", {"prompts": ["{{ask}}"], "providers": ["file://echo.py"], **config})


def loaded(project, **config):
    write_config(project, **config)
    return load_goldens([project.folder / "c.yaml"])


def verdicts(project, tests, **config):
    write_config(project, tests=tests, **{"defaultTest": {"vars": {"ask": "Hi."}}} | config)
    return [result["verdict"] for result in project.judged("test", "c.yaml").results]


def test_what_linesim_cannot_judge_neither_passes_nor_hides_a_failure(project):
    script = {"type": "javascript", "value": "file://absent.js"}
    expected = [
        ({"assert": [HAS_HI, script]}, "not_judged"),
        ({"assert": [HAS_BYE, script]}, "broken"),
        ({"assert": [HAS_HI, script | {"weight": 0}]}, "held"),
        ({"assert": [HAS_HI, script], "threshold": 0.5}, "held"),
        ({"assert": [HAS_HI, script], "threshold": 0.6}, "not_judged"),
        ({"assert": [{"type": "not-contains-json"}]}, "not_judged"),
        ({"assert": [{"type": "python", "value": "True"}]}, "not_judged"),
        ({"assert": [{"type": "is-json", "value": {"type": "object"}}]}, "not_judged"),
        ({"assert": [{"type": "not-contains", "value": "file://echo.py"}]}, "not_judged"),
        ({"assert": [HAS_BYE | {"transform": "'Bye'"}]}, "not_judged"),
        ({"assert": [HAS_HI], "options": {"transform": "''"}}, "not_judged"),
        ({"assert": [HAS_BYE], "assertScoringFunction": "file://score.js"}, "not_judged"),
        ({"assert": [HAS_BYE], "provider": "openai:other"}, "not_judged"),
        ({"assert": [HAS_HI], "options": {"transformVars": "{}"}}, "not_judged"),
        ({"assert": [{"type": "assert-set", "assert": [HAS_HI, HAS_BYE]}]}, "broken"),
        ({"assert": [{"type": "assert-set", "assert": [HAS_HI, HAS_BYE], "threshold": 0.5}]}, "not_judged"),
        ({"assert": [{"$ref": "#/assertionTemplates/bye"}], "options": {"suffix": " Bye."}}, "held"),
        ({"assert": [{"$ref": "#/assertionTemplates/bye"}]}, "broken"),
    ]
    tests = [test for test, _ in expected]
    assert verdicts(project, tests, assertionTemplates={"bye": HAS_BYE}) == [each for _, each in expected]


def test_keys_that_change_no_verdict_get_one_warning(project):
    test = {"vars": {"ask": "Hi."}, "assert": [HAS_HI | {"provider": "a"}], "options": {"provider": "b"}}
    goldens = loaded(project, tests=[test, test], evaluateOptions={"cache": False}, env={"A_KEY": KEY})
    (warning,) = ignored_key_warnings(goldens)
    assert '"assert.provider", "env", "evaluateOptions", "options.provider"' in warning
    done = project.run("test", "c.yaml")
    assert (done.status, '"evaluateOptions"' in done.out + done.err) == (0, True)
    assert ignored_key_warnings(loaded(project, tests=[{"vars": {"ask": "Hi."}}], description="a")) == []


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"defaultTests": {}}, 'Did you mean "defaultTest"'),
        ({"assert": [HAS_HI]}, "goes in a test"),
        ({"commandLineOptions": {"assertions": "a.yaml"}}, "in the config itself"),
        ({"prompts": None, "tests": [{"vars": {"ask": "Hi."}}]}, 'needs "prompts", or a var "prompt"'),
        ({"prompts": {"rwa": "Hi."}}, '"rwa" is not supported'),
        ({"tests": [{"asserts": [HAS_HI]}]}, 'Did you mean "assert"'),
        ({"redteam": {}}, "only promptfoo can make"),
        ({"tests": "file://make.py:tests"}, "runs no script"),
        ({"tests": "huggingface://datasets/a/b"}, "does not download"),
        ({"tests": "file://absent/*.yaml"}, "must match"),
        ({"tests": [{"assert": [{"$ref": "other.yaml#/a"}]}]}, "own templates"),
    ],
)
def test_what_would_lose_tests_or_checks_is_refused(project, config, message):
    with pytest.raises(LinesimError, match=message):
        loaded(project, **config)


def test_a_server_in_env_is_refused_since_the_prompt_would_go_elsewhere(project):
    project.setenv("OPENAI_BASE_URL", "http://127.0.0.1:9/v1")
    write_config(
        project, prompts=["Hi."], providers=["openai:chat:a"], env={"OPENAI_BASE_URL": "http://127.0.0.1:9"}
    )
    assert 'does not read "env"' in project.run("test", "c.yaml").err


def test_scenarios_patterns_and_json_lines_make_tests(project):
    project.write("more/a.jsonl", '{"vars": {"ask": "{{who}} one"}}\n\n{"vars": {"ask": "{{who}} two"}}\n')
    scenario = {"config": [{"vars": {"who": "A"}}, {"vars": {"who": "B"}}], "tests": "file://more/*.jsonl"}
    lines = [each.golden.input[0].say for each in loaded(project, scenarios=[scenario])]
    assert lines == ["A one", "A two", "B one", "B two"]


def test_with_no_prompts_the_var_prompt_is_sent_and_a_name_is_the_title(project):
    project.write("c.yaml", {"tests": [{"name": "greets", "vars": {"prompt": "Hello."}}]})
    (found,) = load_goldens([project.folder / "c.yaml"])
    assert (found.golden.name, found.golden.input[0].say) == ("greets", "Hello.")


def test_prompts_may_map_files_to_labels(project):
    project.write("configs/a.txt", "One.")
    project.write("configs/b.json", '[{"role": "user", "content": "Two."}]')
    project.write("configs/c.yaml", {"prompts": {"a.txt": "plain", "file://b.json": "chat"}})
    goldens = load_goldens([project.folder / "configs"])
    assert [each.golden.input[0].say for each in goldens] == ["One.", "Two."]


def test_a_file_of_vars_is_looked_for_beside_its_test_and_then_beside_the_config(project):
    for path in ("more/near.yaml", "near.yaml", "far.yaml"):
        project.write(path, {"ask": path})
    project.write("more/t.yaml", '[{"vars": "ne*.yaml"}, {"vars": "file://far.yaml"}]')
    goldens = loaded(project, tests="file://more/t.yaml")
    assert [each.golden.input[0].say for each in goldens] == ["more/near.yaml", "far.yaml"]


def test_a_chat_may_loop_over_an_object_and_have_parts(project):
    chat = (
        '[{% for r, c in m %}{"role": "{{r}}", "content": [{"type": "text", "text": "{{c}}"}]}{% endfor %}]'
    )
    assert said(project, chat, m={"user": "Hello."}) == ["Hello."]


def csv_tests(project, text):
    (project.folder / "t.csv").write_bytes(text.encode())
    return [each.golden for each in loaded(project, tests="file://t.csv")]


@pytest.mark.parametrize(
    ("cell", "assertion"),
    [
        ("Paris", {"type": "equals", "value": "Paris"}),
        ("note: 0198", {"type": "equals", "value": "note: 0198"}),
        ("not-icontains: {{ask}}", {"type": "not-icontains", "value": "Hi"}),
        ("contains-any: a,b", {"type": "contains-any", "value": "a,b"}),
        ("grade: is kind", {"type": "llm-rubric", "value": "is kind"}),
        ("latency(900)", {"type": "latency", "threshold": 900}),
        ("levenshtein: Hi", {"type": "levenshtein", "value": "Hi", "threshold": 0.75}),
        ("is-json", {"type": "is-json"}),
        ("file://echo.py:check", {"type": "python", "value": "file://echo.py:check"}),
        ("fn: true", {"type": "javascript", "value": "true", "unsupported": ANY}),
        ("similar(0.8): Hi", {"type": "similar", "value": "Hi", "threshold": 0.8, "unsupported": ANY}),
        ("trajectory:tool-used: a", {"type": "trajectory:tool-used", "value": "a", "unsupported": ANY}),
    ],
)
def test_an_expected_cell_is_an_assertion(project, cell, assertion):
    (golden,) = csv_tests(project, f'ask,__expected\nHi,"{cell}"\n')
    assert [each.model_dump(exclude_defaults=True) for each in golden.assertions] == [assertion]


def test_a_table_that_was_copied_from_markdown_with_a_capital_in_its_header(project):
    assert [each.input[0].say for each in csv_tests(project, "```csv\nAsk\nHi\n```\n")] == ["Hi"]


def test_a_csv_file_as_a_spreadsheet_saves_it(project):
    header = "ask;__Expected1;__expected2;__description;__threshold;__prefix;__metadata:a;"
    (golden,) = csv_tests(
        project, f'\ufeffOur tests\r\n{header}\r\n;;\r\n"a;\r\nb";x;y;first;0,5;"Q: ";z;\r\n'
    )
    assert (golden.name, golden.input[0].say, golden.threshold) == ("first", "Q: a;\nb", 0.5)
    assert ([each.value for each in golden.assertions], golden.vars) == (["x", "y"], {"ask": "a;\nb"})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "ask,_expected\nHi,a\n",
            't.csv:2: the column "_expected" is not supported. Did you mean "__expected"',
        ),
        ("ask,__expected,__expected\nHi,a,b\n", "t.csv:1: two columns"),
        ("ask,__expected\nHi,a\nHi,regex: (\n", "t.csv:3: "),
        ("ask,__expected\nHi,contains-any: a,b\n", "t.csv:2: this row has more cells"),
        ("asks,__expected\nHi,a\n", "t.csv:2: .*'ask' is undefined"),
        ("ask,__expected\n", "holds no test"),
        ("Ask,Expected 1\nHi,a\n", 't.csv:2: nothing uses the column "Expected 1"'),
    ],
)
def test_a_mistake_in_a_csv_file_names_its_line(project, text, message):
    with pytest.raises(LinesimError, match=message):
        csv_tests(project, text)


@given(
    st.lists(st.sampled_from(["ask", "__expected", "__threshold", "regex", *',;"\n\t:(1) \0']), max_size=20)
)
def test_any_csv_file_is_read_or_refused(tmp_path_factory, pieces):
    path = tmp_path_factory.getbasetemp() / "any.csv"
    path.write_text("".join(pieces))
    with contextlib.suppress(LinesimError):
        assert all(line > 1 and "assert" in test for line, test in read_csv_tests(path, ["ask"]))
