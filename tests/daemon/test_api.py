import json
import os
import shutil
import time

import pytest
from websockets.exceptions import InvalidStatus

from linesim.daemon import queue
from linesim.daemon.execution import RequestLimits, plan_job
from linesim.daemon.loader import ProjectLoader
from linesim.daemon.requests import RunRequest
from linesim.daemon.store import Job
from linesim.errors import LinesimError
from linesim.runs.runtime import Runtime
from tests.support.daemon import CONFIG, daemon_process, dialled, until


def test_a_run_is_submitted_followed_and_listed(daemon, shop):
    run = daemon.submit(tags=["ok", "bad"], label="both")
    events = daemon.events(run, "?past_calls=true")
    types = [event["type"] for event in events]
    assert (types[0], types[-1], types.count("transcribed")) == ("notice", "run_ended", 2)
    calls = {call["name"]: call for call in daemon.get(f"/runs/{run}/calls")}
    assert {name: call["verdict"] for name, call in calls.items()} == {"hours": "held", "price": "broken"}
    call = f"/runs/{run}/calls/{calls['price']['call']}"
    assert daemon.get(call)["golden"]["name"] == "price" and daemon.get(f"{call}/events")[-1]["checks"]
    assert daemon.get(f"/runs/{run}/run.json")["verdict"] == "broken"
    local = shop.judged("test", "--tag", "ok").id
    listed = {each["id"]: (each["state"], each["verdict"], each["placed"]) for each in daemon.get("/runs")}
    assert listed == {run: ("finished", "broken", 2), local: ("finished", "held", 1)}

    metrics = daemon.http.get("/metrics").text
    assert 'linesim_calls_total{mode="written",verdict="broken"} 1.0' in metrics
    assert 'linesim_runs_total{kind="test",result="broken"} 1.0' in metrics
    assert not any(brought in metrics for brought in ("both", "price", run))

    (shop.folder / ".linesim/runs" / local / "run.json").write_text("{")
    shutil.rmtree(shop.folder / ".linesim/runs" / run)
    (only,) = daemon.get("/runs")
    assert only["id"] == local and "damaged" in only["error"]


def test_the_spec_names_every_path_and_no_page_loads_from_elsewhere(daemon):
    spec = daemon.get("/openapi.json")
    assert {"/runs", "/health", "/runs/{run}/calls/{call}/recording"} <= spec["paths"].keys()
    assert spec["components"]["schemas"]["RunRequest"]["additionalProperties"] is False
    assert [daemon.http.get(path).status_code for path in ("/docs", "/redoc", "/health")] == [404, 404, 200]


def test_the_queue_is_in_order_is_bounded_and_can_be_cancelled(daemon, shop, monkeypatch):
    monkeypatch.setattr(queue, "MAX_QUEUED", 2)
    first = daemon.submit(goldens=["waits"])
    until(lambda: dialled(shop))
    second, third = daemon.submit(tags=["ok"]), daemon.submit(tags=["ok"])
    assert daemon.http.post("/runs", json={}).status_code == 429
    assert daemon.get("/health").items() >= {"status": "ok", "running": 1, "queued": 2}.items()
    with daemon.socket(f"/runs/{third}/events") as socket:
        assert json.loads(socket.recv())["ahead"] == 2
    daemon.post(f"/runs/{second}/cancel")
    daemon.post(f"/runs/{first}/cancel")
    ends = [daemon.over(run) for run in (first, second, third)]
    assert [(end["state"], end["verdict"]) for end in ends] == [
        ("cancelled", "not_judged"),
        ("cancelled", None),
        ("finished", "held"),
    ]
    assert len(dialled(shop)) == 2


def test_one_call_is_hung_up_and_placed_again(daemon, shop):
    run = daemon.submit(goldens=["waits"], iterations=2, seed=7)
    until(lambda: dialled(shop))
    daemon.post(f"/runs/{run}/calls/{dialled(shop)[0]}/hang-up")
    call = f"/runs/{run}/calls/{until(lambda: dialled(shop)[1:])[0]}"
    assert daemon.http.post(f"{call}/rerun").status_code == 404
    shop.write("go", "")
    assert daemon.over(run)["verdict"] == "not_judged"
    assert [each["verdict"] for each in daemon.get(f"/runs/{run}/calls")] == ["not_judged", "held"]
    assert daemon.http.post(f"{call}/hang-up").status_code == 409
    again = daemon.over(daemon.post(f"{call}/rerun"))["id"]
    (repeated,) = daemon.get(f"/runs/{again}/calls")
    assert [repeated[key] for key in ("name", "seed", "iteration", "verdict")] == ["waits", 7, 2, "held"]


def test_a_stored_call_that_went_to_a_bare_address_is_not_placed_again(daemon, shop):
    local = shop.judged("test", "--tag", "ok", "--agent", "python:shop:reply")
    refusal = daemon.http.post(f"/runs/{local.id}/calls/{local.calls[0]['id']}/rerun")
    assert refusal.status_code == 422 and "only the agents named" in refusal.text


REFUSED = [
    ({"agents": ["sip:bot@127.0.0.1:9"], "voice": True}, "only the agents named"),
    ({"agents": ["python:shop:reply"]}, "only the agents named"),
    ({"agents": ["demo"]}, "only where no agent is configured"),
    *(({key: "x"}, f'cannot set "{key}"') for key in ("agent_log", "stt", "judge_model", "out")),
    *(({key: "x"}, f'cannot set "{key}"') for key in ("paths", "prompt", "tts", "cluster", "repeats")),
    *(({"voice": True, "caller_voice": path}, "opens no file") for path in ("a.onnx", ["af_heart", "../a"])),
    ({"voice": True, "pace": [1, 3]}, "a pace lies between"),
    ({"goldens": ["goldens/a.yaml"]}, "There is no golden"),
    ({"kind": "simulate", "personas": ["goldens/a.yaml"]}, "There is no persona"),
    ({"kind": "simulate", "personas": ["agreeable"], "llm": "http://127.0.0.1:9"}, '"llm"'),
    ({"voice": True, "line": {"background_noise": 9, "noise": "car,shop.py"}}, "takes a kind"),
    ({"voice": True, "line": {"capture": "shop.py"}}, "opens no file"),
    ({"voice": True, "lines": ["clean, call.PCAP "]}, "opens no file"),
    ({"voice": True, "line": {"loss": "5%"}}, "no setting"),
    ({"voice": True, "line": {"packet_loss": 5}}, "write 5%"),
    ({"trace": True}, "applies only to a real call"),
    ({"lines": ["mobile"]}, "degrades a real call"),
    ({"grep": r"^(.|.|\w)*\d$"}, "takes too long"),
    ({"grep": "("}, "not a regular expression"),
    ({"tags": ["ok", "badd"]}, 'Did you mean "bad"'),
    ({"goldens": ["hours"], "tags": ["okk"]}, 'Did you mean "ok"'),
    ({"goldens": ["hours", "prise"]}, 'Did you mean "price"'),
    ({"goldens": ["hours", "price"], "tags": ["ok"]}, '"price" is named, but'),
    ({"kind": "soak", "tags": ["ok", "badd"], "soak": {"max_calls": 2}}, 'Did you mean "bad"'),
    ({"iterations": 30}, "this daemon allows 50"),
    ({"iterations": 9, "concurrency": 9}, "this daemon allows 4"),
    ({"kind": "soak", "soak": {"duration": "8h"}}, "this daemon allows 50"),
    ({"kind": "soak", "soak": {"max_calls": 40, "rate": "9/s"}}, "this daemon allows 4"),
    ({"kind": "soak", "soak": {"ramp": "1..5", "over": "10s"}}, "this daemon allows 4"),
    ({"kind": "soak", "soak": {"steps": [1, 2]}}, 'with "over"'),
    ({"kind": "soak", "soak": {"max_cals": 4}}, 'Did you mean "max_calls"'),
    ({"soak": {}}, "does nothing"),
    ({"label": "x" * 201}, "at most 200"),
    ([], "a JSON object"),
]


def test_what_a_request_may_not_ask_is_refused_in_words(serve, shop):
    shop.write("goldens/d.yaml", f"name: {'long-' * 10}\ninput: [ten]\n")
    with serve(max_calls=50, max_concurrency=4) as daemon:
        for body, message in REFUSED:
            response = daemon.http.post("/runs", json=body)
            assert response.status_code == 422 and message in response.json()["detail"], body
        for body in (b"{", b"[" * 30_000, b"\xff", b'{"label": "\\ud800"}', b'{"seed": %s}' % (b"9" * 5000)):
            response = daemon.http.post("/runs", content=body, headers={"Content-Type": "application/json"})
            assert response.status_code in (400, 422), body[:20]
        shop.write(
            "goldens/e.yaml", "providers: [openai:gpt]\nprompts: ['{{q}}']\ntests: [{vars: {q: hi}}]\n"
        )
        assert "only the agents in its linesim.toml" in daemon.http.post("/runs", json={}).text
        assert daemon.get("/runs") == [] and not dialled(shop)
        assert daemon.over(daemon.submit(grep="^ho(u|o)rs?$"))["placed"] == 1


def test_a_goldens_pattern_that_never_ends_is_not_judged_and_the_daemon_goes_on(shop):
    said = "one, two, three, four, five, six, seven, eight, nine, ten, eleven, twelve, thirteen"
    shop.write("goldens/d.json", {"input": [said], "expect": {"regex": [r"^(.|.|\w)*\d$"]}})
    with daemon_process(shop.folder) as (_, daemon):
        stuck, healthy = daemon.submit(goldens=["d"]), daemon.submit(tags=["ok"])
        assert daemon.over(stuck)["verdict"] == "not_judged"
        assert daemon.over(healthy)["verdict"] == "held"


def test_black_box_is_asked_for_by_a_request_a_schedule_or_the_flag_and_is_kept_in_a_rerun(serve, shop):
    schedule = '[schedules.rare]\ncron = "0 2 29 2 *"\nvoice = false\ntags = "ok"\nblack_box = true\n'
    shop.write("linesim.toml", CONFIG + schedule)
    with serve() as daemon:

        def black_box(run):
            daemon.over(run)
            return daemon.get(f"/runs/{run}/run.json")["setup"]["settings"].get("black_box")

        asked = daemon.submit(tags=["ok"], black_box=True)
        assert black_box(asked) and not black_box(daemon.submit(tags=["ok"]))
        (call,) = daemon.get(f"/runs/{asked}/calls")
        assert black_box(daemon.post(f"/runs/{asked}/calls/{call['call']}/rerun"))
        assert black_box(daemon.post("/schedules/rare/run"))
        assert black_box(shop.judged("test", "--tag", "ok", "--black-box", "--daemon", daemon.url).id)


def test_an_id_is_never_a_path(daemon, shop):
    run = daemon.over(daemon.submit(tags=["ok"]))["id"]
    shutil.copytree(shop.folder / ".linesim/runs" / run, shop.folder / ".linesim", dirs_exist_ok=True)
    shop.write(f".linesim/runs/{run}/call.json", "{}")
    for path in (
        "%2e%2e/run.json",
        "..%2f..",
        "%00",
        "x" * 5000,
        f"{run}/calls/%2e%2e",
        f"{run}/calls/x/events",
    ):
        assert daemon.http.get(f"/runs/{path}").status_code == 404, path
    with pytest.raises(InvalidStatus, match="404"):
        daemon.events("%2e%2e")


def test_secrets_are_redacted_from_all_that_it_says(serve, shop):
    shop.write(".env", "SHOP_KEY=hunter2hunter2\n")
    shop.write("goldens/d.yaml", "name: leak\ninput: [hunter2hunter2]\nexpect: {says: [no]}\n")
    with serve() as daemon:
        run = daemon.submit(goldens=["leak"], label="hunter2hunter2")
        said = [
            daemon.events(run, "?past_calls=true"),
            daemon.get(f"/runs/{run}/run.json"),
            daemon.get("/runs"),
        ]
        said.append(daemon.http.post("/runs", json={"agents": ["hunter2hunter2"]}).text)
    assert all("[redacted]" in str(each) and "hunter2" not in str(each) for each in said)
    assert b"hunter2" not in (shop.folder / ".linesim/daemon.sqlite").read_bytes()


def test_it_follows_changes_to_the_project_or_says_that_it_cannot(daemon, shop):
    shop.write("linesim.toml", CONFIG + "[oops\n")
    assert "linesim.toml:3" in daemon.http.post("/runs", json={}).text
    assert daemon.http.get("/health").status_code == 503
    shop.write("linesim.toml", CONFIG.replace("agents.shop", "agents.store"))
    assert daemon.over(daemon.submit(tags=["ok"], agents=["store"]))["verdict"] == "held"
    assert daemon.over(daemon.submit(tags=["ok"]))["verdict"] == "held"
    os.utime(shop.folder / "shop.py", (time.time(),) * 2)
    stale = daemon.over(daemon.submit(tags=["ok"]))
    assert stale["state"] == "failed" and "shop.py has changed since" in stale["error"]


def test_a_cluster_is_handed_to_spoken_runs_only(serve, shop, monkeypatch):
    def refuse(runtime, project, cluster, languages, **_):
        raise LinesimError(cluster)

    monkeypatch.setattr(Runtime, "open_media", refuse)
    shop.write("linesim.toml", CONFIG + 'spoken = "sip:shop@127.0.0.1:9"\n')
    with serve(cluster="tcp://127.0.0.1:9") as daemon:
        errors = [daemon.over(daemon.submit(voice=voice, tags=["ok"]))["error"] for voice in (True, False)]
    assert errors == ["tcp://127.0.0.1:9", None]


@pytest.mark.parametrize("soak", [{"concurrency": 500}, {"ramp": "10..500", "over": "10m"}])
def test_500_calls_at_once_need_the_daemons_own_flags(shop, soak):
    request = RunRequest(kind="soak", goldens=["hours"], soak=soak | {"max_calls": 20_000})
    project, job = ProjectLoader(shop.folder).project, Job(id="", order=request)
    with pytest.raises(LinesimError, match=r"20,000 calls in a run.*--max-calls"):
        plan_job(project, job, RequestLimits())
    with pytest.raises(LinesimError, match=r"500 calls at once.*--max-concurrency"):
        plan_job(project, job, RequestLimits(max_calls=20_000))
    assert plan_job(project, job, RequestLimits(20_000, 500)).plan.project.config.run.concurrency == 500
