"""What programs receive: the daemon's bodies, events, alerts and metrics, evidence files, and one seed's losses."""

from tests.contracts import scenes
from tests.contracts.surface import missing, released


def test_the_daemon_has_its_routes_bodies_events_alerts_and_metrics(project):
    lacking = {name: missing(name, found) for name, found in scenes.written_work(project).items()}
    assert not any(lacking.values()), lacking


def test_a_real_call_has_its_events_and_its_evidence_and_one_seed_loses_the_same_packets(project, run):
    spoken = scenes.spoken_work(project)
    assert spoken["losses"] == {name: released("losses")[name] for name in ("call 1", "call 2")}
    assert missing("spoken events", spoken["events"]) == []
    assert missing("evidence", scenes.evidence_files(project, run, spoken)) == []


def test_one_seed_loses_the_same_packets_of_a_file(project, run):
    assert scenes.degraded(project, run) == released("losses")["degrade"]
