"""Quarantined and flaky goldens as tests."""

import sys

import pytest

from tests.support.gate import AGENT, CONFIG, golden

pytest_plugins = ["pytester"]


@pytest.fixture
def session(pytester, monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    monkeypatch.setattr("_pytest.pytester.SysModulesSnapshot.restore", lambda self: None)
    pytester.makefile(".toml", linesim=CONFIG)
    pytester.makepyfile(gate_agent=AGENT)
    goldens = {
        "pin": golden("pin", "no", "quarantine: It is being rewritten."),
        "card": golden("card", "ok", "quarantine: It waits for a fix."),
        "flaky": golden("flaky", "no ok"),
        "rate": golden("rate", "ok no ok ok ok", "iterations: 5\npass_rate: 80%"),
    }
    pytester.makefile(".yaml", **{f"goldens/{name}": text for name, text in goldens.items()})

    def run(flags):
        try:
            return pytester.runpytest_inprocess(
                "-p",
                "linesim.pytest_plugin",
                "-o",
                "xfail_strict=true",
                "--linesim-goldens=goldens",
                *flags.split(),
            )
        finally:
            sys.modules.pop("gate_agent", None)

    return run


def test_quarantined_and_flaky_goldens_have_outcomes_of_their_own(session):
    result = session("--linesim-retries=1 -rx")
    assert result.ret == 0 and result.parseoutcomes() == {"passed": 1, "xfailed": 1, "xpassed": 1, "flaky": 1}
    result.stdout.fnmatch_lines(
        ["linesim: Flaky: flaky held only on a retry*", "XFAIL*quarantined (broken): It is being*"]
    )


def test_flaky_can_fail_and_a_session_of_only_quarantined_goldens_does(session):
    assert session("--linesim-retries=1 --linesim-fail-flaky -k flaky").parseoutcomes()["failed"] == 1
    result = session("-k card.yaml")
    assert result.ret == 1 and "every golden is quarantined" in result.stdout.str()
