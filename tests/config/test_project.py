import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from linesim.config.project import Project
from linesim.config.secrets import Secrets
from linesim.errors import LinesimError
from linesim.runs.agents import choose_agent, find_agent
from linesim.runs.settings import resolve_lines

CONFIG = """\
default_agent = "shop"

[agents.shop]
spoken = "sip:bot@127.0.0.1:5060"
log = "http://127.0.0.1/{call_id}?t=${SHOP_PASS}"

[agents.other]
spoken = "sip:${NEVER_SET}@127.0.0.1"

[budgets]
latency_ms = 2500
"""


def project(folder, text=CONFIG, encoding="utf-8"):
    (folder / "linesim.toml").write_bytes(text.encode(encoding))
    (folder / ".env").write_bytes("SHOP_PASS=open/sesame\r\n".encode(encoding))
    return Project.open(folder)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_an_agent_is_found_with_its_secret_expanded_and_registered(tmp_path, encoding):
    opened = project(tmp_path, CONFIG.replace("\n", "\r\n"), encoding)
    agent = find_agent(opened, choose_agent(opened, None))
    assert (agent.name, agent.log.pattern) == ("shop", "http://127.0.0.1/{call_id}?t=open/sesame")
    assert opened.secrets.redact("open/sesame or open%2Fsesame") == "[redacted] or [redacted]"


def test_only_the_agent_that_is_called_needs_its_variables(tmp_path):
    with pytest.raises(LinesimError, match=r"linesim\.toml:8: NEVER_SET is not set"):
        find_agent(project(tmp_path), "other")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("latency_ms", "latency", 'linesim.toml:11: unknown key "latency". Did you mean "latency_ms"?'),
        ("[agents.other]", "[agent.other]", 'linesim.toml:7: unknown key "agent". Did you mean "agents"?'),
        ('= "shop"', '= "shap"', 'linesim.toml:1: there is no [agents.shap]. Did you mean "shop"?'),
        ('"sip:bot@127.0.0.1:5060"', "sip:bot", "linesim.toml:4: this is not valid TOML"),
    ],
)
def test_mistakes_name_their_line(tmp_path, old, new, message):
    with pytest.raises(LinesimError) as raised:
        project(tmp_path, CONFIG.replace(old, new))
    assert message in str(raised.value)


def test_the_demo_agent_stands_in_only_where_no_agent_is_configured(tmp_path):
    assert choose_agent(project(tmp_path, 'fallback_agent = "demo"'), None) == "demo"
    with pytest.raises(LinesimError, match="Say which agent"):
        choose_agent(project(tmp_path, CONFIG.partition("\n")[2]), None)


@given(st.integers(0, len(CONFIG)), st.integers(0, 9), st.text("[]=\"'.\n a1{}", max_size=6))
def test_a_damaged_file_is_read_or_refused_and_never_crashes(tmp_path, at, cut, junk):
    with contextlib.suppress(LinesimError):
        assert project(tmp_path, CONFIG[:at] + junk + CONFIG[at + cut :]).config.run.iterations == 1


@pytest.mark.parametrize(
    "text", ["sip:bot:hunter22@host", "https://a:hunter22@host/x", "wss://host/?rate=8&api_key=hunter22&b=1"]
)
def test_secrets_in_addresses_are_redacted(text):
    assert Secrets({}).redact(text) == text.replace("hunter22", "[redacted]")


TRUCK_STOP = '[lines.Truck-Stop]\nbackground_noise = 9\nnoise = "hum.wav"\npacket_loss = "3%"\n'


def test_flags_override_a_line_and_lists_multiply_it(tmp_path):
    (tmp_path / "hum.wav").touch()
    lines = resolve_lines(
        project(tmp_path, TRUCK_STOP), ["truck-stop", "Mobile"], {"background_noise": "20,off", "delay": "90"}
    )
    assert [(line.label, line.snr_db, line.packet_loss, line.delay_ms) for line in lines] == [
        ("Truck-Stop, background noise 20", 20, 0.03, 90),
        ("Truck-Stop, background noise off", None, 0.03, 90),
        ("mobile, background noise 20", 20, 0.01, 90),
        ("mobile, background noise off", None, 0.01, 90),
    ]
    assert lines[0].noise == str(tmp_path / "hum.wav")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"3%"', "3", 'linesim.toml:4: "packet_loss": a share is at most 1'),
        (
            "packet_loss",
            "paket_loss",
            'linesim.toml:4: unknown key "paket_loss". Did you mean "packet_loss"?',
        ),
        ("hum.wav", "absent.wav", "linesim.toml:3:"),
        ("background_noise = 9", "", 'linesim.toml:3: "noise": it does nothing by itself'),
    ],
)
def test_mistakes_in_a_line(tmp_path, old, new, message):
    (tmp_path / "hum.wav").touch()
    with pytest.raises(LinesimError) as raised:
        project(tmp_path, TRUCK_STOP.replace(old, new))
    assert message in str(raised.value)


@pytest.mark.parametrize(
    ("variables", "port"), [({}, "7860"), ({"PORT": ""}, "7860"), ({"PORT": "9000"}, "9000")]
)
def test_a_variable_may_have_a_default(variables, port):
    assert Secrets(variables).expand("http://host:${PORT:-7860}/") == f"http://host:{port}/"
