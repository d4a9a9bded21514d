"""`linesim runs report` as users type it."""

import json
import subprocess
import sys
import zipfile
from pathlib import Path
from xml.etree.ElementTree import parse

import pytest

from linesim.record.control import hold_journal
from linesim.reports.page.writer import REPORT_FILES
from tests.support.http import serving_http

ROOT = Path(__file__).parents[3]
SHOP = """
    def reply(text):
        args = {"who": "hunter22", "api_key": "the-agents-own"}
        return {"text": "We close at ten, says hunter22.", "tools": [{"name": "look_up", "args": args}]}
"""


@pytest.fixture(autouse=True)
def shop(project):
    project.write("shop.py", SHOP)
    project.write("goldens/hours.yaml", "{input: [When do you close], expect: {says: ten}}")
    assert project.run("test", "--agent", "python:shop:reply", "--out", "run").status == 0


def edit_run(**changes):
    path = Path("run/run.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def test_it_writes_into_the_run_by_default_and_replaces_only_its_own(project):
    done = project.run("runs", "report", "run")
    assert done.status == 0 and "run/report/index.html (held, 1 call" in done.out
    project.write("run/report/notes.txt", "mine")
    assert project.run("runs", "report", "run").status == 0
    assert sorted(path.name for path in Path("run/report").iterdir()) == sorted(
        [*REPORT_FILES, ".gitignore", "notes.txt"]
    )
    assert parse("run/report/junit.xml").getroot().attrib.items() >= {"tests": "1", "errors": "0"}.items()


@pytest.mark.parametrize("name", REPORT_FILES)
def test_another_file_of_that_name_stops_it_before_anything_is_written(project, name):
    project.write(f"site/{name}", "mine")
    done = project.run("runs", "report", "run", "--out", "site")
    assert done.status == 2 and f"site/{name} was not written by" in done.err
    assert [path.read_text() for path in Path("site").iterdir()] == ["mine"]


def test_bad_requests_are_explained(project):
    Path("links").mkdir()
    Path("links/index.html").symlink_to("nowhere")
    for arguments, cause in {
        ("run", "--out", "shop.py"): "is a file",
        ("run", "--out", "shop.py/in"): "Cannot write",
        ("run", "--out", "links"): "was not written by",
        ("run", "--call", "x"): "--evidence",
        ("nothing",): "There is no run",
    }.items():
        done = project.run("runs", "report", *arguments)
        assert done.status == 2 and cause in done.err
    edit_run(finished=None)
    with hold_journal(Path("run")):
        assert "still going on" in project.run("runs", "report", "run").err


@pytest.mark.parametrize("finished", [True, False])
def test_a_run_in_the_first_released_form_is_read_and_one_that_died_is_no_pass(project, finished):
    run = json.loads(Path("run/run.json").read_text())
    for newer in ("kind", "setup", "margins", "baseline", "blames", "soak", "placed"):
        del run[newer]
    Path("run/run.json").write_text(json.dumps(run if finished else run | {"finished": None}, indent=2))
    Path("run/events.jsonl").unlink()
    assert project.run("runs", "report", "run", "--out", "out").status == 0
    word = "Held" if finished else "Not judged, and interrupted"
    assert f"<h1>{word}</h1>" in Path("out/index.html").read_text()
    assert f"linesim: {word.lower()}\n" in Path("out/summary.md").read_text()
    assert len(parse("out/junit.xml").findall(".//error")) == (not finished)


def test_a_secret_in_a_url_a_header_or_the_environment_is_in_no_file(project):
    planted = {"url": "url-s3cret-1", "header": "header-s3cret-2", "environment": "env-s3cret-3"}
    project.setenv("SHOP_TOKEN", planted["environment"])

    def echo(request):
        text = f"At {request.path} with {request.headers['Authorization']} and {' '.join(planted.values())}"
        return 200, json.dumps({"choices": [{"message": {"role": "assistant", "content": text}}]})

    with serving_http(echo) as url:
        project.write(
            "linesim.toml",
            f"""
            [agents.shop]
            written = "{url}/v1/chat/completions?key={planted["url"]}"
            headers = {{ Authorization = "Bearer {planted["header"]}" }}
            """,
        )
        assert project.run("test", "--agent", "shop").status == 1
    assert project.run("runs", "report", "--out", "out", "--evidence").status == 0
    assert project.run("runs", "verify", "out").status == 0
    files = {path.name: path.read_bytes() for path in Path("out").rglob("*") if path.is_file()}
    assert all(b"[redacted]" in files[name] for name in REPORT_FILES)
    assert not [name for name, data in files.items() if b"s3cret" in data]


def test_a_secret_that_was_not_known_when_the_run_was_stored_is_redacted_too(project):
    project.run("runs", "report", "run", "--out", "before")
    page = Path("before/index.html").read_text()
    assert "look_up" in page and "the-agents-own" not in page
    project.setenv("NEW_PASSWORD", "hunter22")
    project.run("runs", "report", "run", "--out", "after")
    for name in ("index.html", "junit.xml"):
        assert (
            "hunter22" in Path("before", name).read_text()
            and "hunter22" not in Path("after", name).read_text()
        )


def test_the_wheel_carries_the_page(tmp_path):
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True
    )
    assets = {path.relative_to(ROOT).as_posix() for path in (ROOT / "linesim/reports/page/assets").iterdir()}
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        assert assets and assets <= set(wheel.namelist())
