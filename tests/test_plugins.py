"""The registry, and transports and log sources that come from another package."""

import asyncio
import sys

import pytest

from linesim.config.agent import AgentConfig
from linesim.errors import LinesimError
from linesim.plugins import Registry
from linesim.transports import registry
from linesim.transports.agent_log import sources
from linesim.transports.connection import Target
from tests.support.command import linesim

GROUP = "linesim.samples"
BUILTIN = {"own": "math:pi"}
PLUGIN = """
from pydantic import BaseModel
from linesim.extend import LogProvider, LogUnreadable, Settings, Transport, log_from_events

class Options(Settings):
    port: int = 1

class Log:
    default_timeout_s = 1

    def __init__(self, options):
        self.options = options

    async def fetch(self, call):
        if self.options.location == "acme:gone":
            raise LogUnreadable("Acme lost it", final=True)
        return log_from_events([{"type": "tool", "name": f"port_{self.options.settings.port}"}, {"type": "end"}])

LOG = LogProvider(Log, settings=Options)
CALL_LOG = LogProvider(Log, real_calls_only=True, settings=Options)
TRANSPORT = Transport("acme", lambda target: None, 8000, settings=Options)
LAX = Transport("acme", lambda target: None, 8000, settings=BaseModel)

def reply(text):
    return "Done."
"""


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Makes a package's entry points visible, and gives this process registries that have not read any yet."""
    (tmp_path / "acme.py").write_text(PLUGIN)
    monkeypatch.syspath_prepend(tmp_path)
    for module, name in ((registry, "_TRANSPORTS"), (sources, "_PROVIDERS")):
        used = getattr(module, name)
        monkeypatch.setattr(module, name, Registry(used._group, used._builtin))

    def install(group, entries, package="acme"):
        (info := tmp_path / f"{package}-1.dist-info").mkdir()
        (info / "METADATA").write_text(f"Name: {package}\nVersion: 1\n")
        (info / "entry_points.txt").write_text(f"[{group}]\n{entries}\n")

    yield install
    sys.modules.pop("acme", None)


def test_a_plugin_adds_names_after_the_built_in_ones_and_is_imported_only_when_it_is_used(install):
    install(GROUP, "b = acme:reply\na = acme:LOG")
    samples = Registry(GROUP, BUILTIN)
    assert samples.names() == ["own", "a", "b"] and "b" in samples and "c" not in samples
    assert "acme" not in sys.modules and samples["b"]("") == "Done."
    with pytest.raises(LinesimError, match='Did you mean "own"'):
        samples["owm"]


def test_a_plugin_that_takes_a_built_in_name_is_named_and_never_replaces_it(install):
    install(GROUP, "own = acme:reply")
    samples = Registry(GROUP, BUILTIN)
    assert "own" in samples and samples["own"] == pytest.approx(3.14, abs=0.01)
    with pytest.raises(LinesimError, match=r'package acme adds "own" .* built into linesim'):
        samples.names()


def test_two_plugins_with_one_name_are_both_named(install):
    install(GROUP, "a = acme:reply")
    install(GROUP, "a = acme:LOG", "rival")
    with pytest.raises(LinesimError, match=r"(?=.*package acme)(?=.*package rival)"):
        Registry(GROUP, BUILTIN)["a"]


def test_a_plugin_that_fails_to_load_is_named_and_the_others_still_load(install):
    install(GROUP, "a = absent_module:thing\nb = acme:reply")
    samples = Registry(GROUP, BUILTIN)
    with pytest.raises(LinesimError, match=r"package acme .* failed to load \(ModuleNotFoundError"):
        samples["a"]
    assert samples["b"]


@pytest.mark.parametrize("attribute", ["LOG", "LAX"])
def test_an_entry_that_is_not_a_usable_transport_is_refused(install, attribute):
    install("linesim.transports", f"acme = acme:{attribute}")
    with pytest.raises(LinesimError, match=r"package acme .* not a Transport"):
        registry.transport_for(Target("acme:bot", ""))


def test_an_entry_that_is_not_a_log_provider_is_refused(install):
    install("linesim.logs", "acme = acme:TRANSPORT")
    with pytest.raises(LinesimError, match=r"package acme .* not a LogProvider"):
        sources.open_log("acme")


def test_a_plugins_scheme_is_suggested(install):
    install("linesim.transports", "acme+wss = acme:TRANSPORT")
    assert registry.transport_for(Target("ACME+wss://127.0.0.1", "")).name == "acme"
    with pytest.raises(LinesimError, match=r"Say what it speaks: .*acme\+wss"):
        registry.transport_for(Target("wss://127.0.0.1", ""))


def test_settings_that_nothing_would_read_are_refused():
    settings = AgentConfig(transport_settings={"port": 1})
    with pytest.raises(LinesimError, match='"transport_settings" is only for a plugin'):
        registry.transport_for(Target("sip:bot@127.0.0.1", "", settings=settings))
    with pytest.raises(LinesimError, match='"log_settings" is only for a plugin'):
        sources.open_log("{call_id}.jsonl", settings={"port": 1})


def test_a_log_that_will_never_come_is_not_waited_for(install):
    install("linesim.logs", "acme = acme:LOG")
    log = asyncio.run(sources.read_log(sources.open_log("acme:gone"), sources.FinishedCall("1"), 3600))
    assert log.problem == "Acme lost it" and not log.ended


@pytest.mark.parametrize(
    ("attribute", "port", "status", "shown"),
    [
        ("LOG", "7", 0, ""),
        ("LOG", "8", 1, "port_7"),
        ("LOG", "many", 2, 'linesim.toml:5: "port" should be a valid integer'),
        ("CALL_LOG", "7", 2, "there is no log"),
    ],
)
def test_a_log_source_gets_its_settings_unless_a_text_run_cannot_use_it(
    install, tmp_path, attribute, port, status, shown
):
    install("linesim.logs", f"acme = acme:{attribute}")
    agent = 'written = "python:acme:reply"\nlog = "acme"\n[agents.shop.log_settings]\nport = "${PORT}"'
    (tmp_path / "linesim.toml").write_text(f"[agents.shop]\n{agent}\n")
    (tmp_path / "a.yaml").write_text("input: Hello.\nexpect: {tools: [port_7]}")
    done = linesim("test", "a.yaml", cwd=tmp_path, PYTHONPATH=str(tmp_path), PORT=port, COLUMNS="200")
    assert done.returncode == status and shown in done.stdout + done.stderr, done.stdout + done.stderr
