"""Quarantined and flaky goldens in the daemon's runs, limits and metrics."""

from tests.support.gate import AGENT, CONFIG, golden


def test_a_run_says_what_was_flaky_and_quarantined_and_retries_count_against_the_limit(shop, serve):
    shop.write("gate_agent.py", AGENT)
    shop.write("linesim.toml", CONFIG)
    shop.write("goldens/pin.yaml", golden("pin", "no", "quarantine: It is being rewritten.\niterations: 2"))
    shop.write("goldens/card.yaml", golden("card", "no ok"))
    with serve(max_calls=6) as daemon:
        run = daemon.over(daemon.submit(goldens=["pin", "card"], retries=1))
        assert (run["verdict"], run["flaky"], run["quarantined"]) == ("held", 1, 1)
        metrics = daemon.http.get("/metrics").text
        assert 'linesim_quarantined_calls_total{verdict="broken"} 2.0' in metrics
        assert "linesim_flaky_calls_total 1.0" in metrics
        refusal = daemon.http.post("/runs", json={"goldens": ["pin", "card"], "retries": 2})
        assert "That is 9 calls" in refusal.text
