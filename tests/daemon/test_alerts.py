import json

from tests.daemon.test_schedules import NOTIFY, hook, reviewed, scheduled  # noqa: F401


def test_an_alert_names_the_goldens_that_failed_the_run(serve, shop, hook):  # noqa: F811
    shop.write("goldens/d.yaml", "name: pin\nquarantine: Soon.\ninput: [ten]\nexpect: {says: [pin]}\n")
    shop.write("goldens/e.yaml", "name: slow\ntags: [slow]\ninput: [ten]\nexpect: {says: [pin]}\n")
    with scheduled(serve, shop, NOTIFY + 'grep = "^[hps]"\nexclude_tag = "slow"\n') as daemon:
        run = reviewed(daemon)
        (shop.folder / "goldens/b.yaml").unlink()
        reviewed(daemon)
        remote = shop.judged("test", "--grep", "^[hs]", "--exclude-tag", "slow", "--daemon", daemon.url)
    (alert,) = hook
    (failure,) = alert["failures"]
    assert failure.items() >= {"name": "price", "agent": "shop", "verdict": "broken", "held": 0}.items()
    assert (shop.folder / ".linesim/runs" / run / "calls" / failure["call"]).is_dir()
    assert alert["text"].splitlines()[1:] == [
        '• `price` is broken: `expected "dollars", the agent said "You said ten"`',
        "Quarantined, and not counted: `pin`",
    ]
    assert [result["name"] for result in remote.results] == ["hours"]


def test_an_alert_is_bounded_and_the_agents_words_stay_text(serve, shop, hook):  # noqa: F811
    shop.setenv("SHOP_TOKEN", "hunter2-hunter2")
    said = "<!channel> @here `` <http://127.0.0.1|a> hunter2-hunter2\n" + "and so on " * 100
    shop.write(
        "goldens/many.json",
        [{"name": f"many {n}", "input": [said], "expect": {"says": ["dollars"]}} for n in range(13)],
    )
    with scheduled(serve, shop, NOTIFY + 'grep = "many"\n') as daemon:
        reviewed(daemon)
    (alert,) = hook
    *named, more = alert["text"].splitlines()[1:]
    assert (len(named), more, len(alert["failures"]), alert["more_failures"]) == (10, "• and 3 more", 10, 3)
    assert (
        all(line.count("`") == 4 and "&lt;!channel&gt;" in line for line in named)
        and len(alert["text"]) < 4000
    )
    assert "@here" not in alert["text"] and "<" not in alert["text"] and "hunter2" not in json.dumps(alert)
