"""A transcript goes only to a model that the user named, whichever keys are set."""

import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest


@pytest.fixture
def models(project):
    """One server stands in for a local model, under /local, and for Anthropic. It refuses every request."""
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            asked.append(self.path.split("/")[1])
            self.send_error(400)

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        project.url = f"http://127.0.0.1:{server.server_port}"
        project.setenv("ANTHROPIC_API_KEY", "sk-test-key")
        project.setenv("ANTHROPIC_BASE_URL", f"{project.url}/anthropic")
        project.write(
            "goldens/hours.yaml", "{input: [When do you close], expect: {says: ten, rubric: Is polite.}}"
        )
        yield asked
        server.shutdown()


def test_a_run_is_judged_again_by_its_own_model(project, models):
    project.run("test", "--judge-model", f"{project.url}/local/v1#small")
    project.run("runs", "judge")
    project.write("linesim.toml", '[run]\njudge_model = "anthropic:large"\n')
    project.run("runs", "judge")
    assert models == ["local"] * 3


def test_a_run_that_skipped_the_model_is_sent_to_one_only_when_it_is_named(project, models):
    project.run("test", "--no-model-judge")
    assert project.run("runs", "judge").status == 0 and models == []
    project.run("runs", "judge", "--judge-model", f"{project.url}/local/v1#small")
    project.run("runs", "judge")
    assert models == ["local"] * 2


def test_a_key_alone_does_not_choose_a_model_for_a_persona(project, models):
    project.run("simulate", "--persona", "hurried", "--turns", 2)
    project.run("soak", "--persona", "hurried", "--turns", 2, "--max-calls", 1)
    assert models == []
    project.run("simulate", "--persona", "hurried", "--turns", 2, "--llm", "anthropic:small")
    assert set(models) == {"anthropic"}
