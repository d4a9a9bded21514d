import json

import pytest

from linesim.errors import LinesimError
from linesim.scenarios.load import load_goldens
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
