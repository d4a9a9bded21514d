import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st
from starlette.datastructures import Headers
from websockets.exceptions import InvalidStatus

from linesim.daemon.access import MAX_BODY_BYTES, AccessPolicy
from linesim.daemon.client import checked_url
from linesim.errors import LinesimError

TOKEN = "0123456789abcdef"


@pytest.mark.parametrize(
    ("host", "names", "token", "message"),
    [
        *(
            (host, [], None, "needs a token")
            for host in ("0.0.0.0", "::", "", "192.0.2.1", "localhost.example")
        ),
        ("0.0.0.0", [], " ", "needs a token"),
        ("127.0.0.1", ["calls.example"], None, "needs a token"),
        ("0.0.0.0", [], "short", "16 ASCII characters"),
    ],
)
def test_anywhere_but_loopback_needs_a_token(host, names, token, message):
    """Nothing is bound here."""
    with pytest.raises(LinesimError, match=message):
        AccessPolicy.of(host, names, token)
    assert AccessPolicy.of(host, names, TOKEN).token == TOKEN


def test_the_command_refuses_before_it_binds(shop, monkeypatch):
    monkeypatch.setattr("linesim.daemon.server.listen", lambda *_: pytest.fail("it went on to bind"))
    done = shop.run("serve", "--host", "0.0.0.0")
    assert done.status == 2 and "Set LINESIM_TOKEN" in done.err


def test_other_names_other_sites_and_big_bodies_are_refused(daemon):
    def status(**headers):
        return daemon.http.get("/runs", headers=headers).status_code

    assert {status(), status(Host="localhost:1"), status(Host="[::1]"), status(Origin=daemon.url)} == {200}
    assert {
        status(Host=name) for name in ("other.example", "127.0.0.1.example", "192.0.2.1", "a@127.0.0.1")
    } == {403}
    assert {status(Origin=site) for site in ("http://other.example", "null", "http://127.0.0.1:1")} == {403}
    assert status(**{"Sec-Fetch-Site": "cross-site"}) == 403
    run = daemon.submit(tags=["ok"])
    with (
        pytest.raises(InvalidStatus, match="403"),
        daemon.socket(f"/runs/{run}/events", origin="http://other.example"),
    ):
        pass
    big = b" " * (MAX_BODY_BYTES + 1)
    assert [daemon.http.post("/runs", content=body).status_code for body in (big, iter([big]))] == [413, 413]


def test_a_token_guards_all_but_health(serve, shop):
    with serve(TOKEN, ["calls.example"]) as daemon:

        def status(path, given="", **headers):
            return daemon.http.get(path, headers=headers | {"Authorization": given}).status_code

        assert status("/health") == 200
        assert {
            status(path) for path in ("/runs", "/metrics", "/openapi.json", "/schedules", "/health/")
        } == {401}
        assert {
            status("/runs", given) for given in (TOKEN, f"Bearer {TOKEN}x", f"Basic {TOKEN}", b"\xff")
        } == {401}
        names = ("calls.example:8750", "192.0.2.1", "other.example")
        assert [status("/runs", f"bearer {TOKEN}", Host=name) for name in names] == [200, 200, 403]
        refused = shop.run("test", "--tag", "ok", "--daemon", daemon.url)
        assert refused.status == 2 and "Set LINESIM_TOKEN" in refused.err
        shop.write(".env", f"LINESIM_TOKEN={TOKEN}\n")
        run = shop.judged("test", "--tag", "ok", "--daemon", daemon.url)
        assert run.status == 0
        with pytest.raises(InvalidStatus, match="401"):
            daemon.events(run.id)


@given(st.text(st.characters(max_codepoint=255)), st.text(st.characters(max_codepoint=255)))
def test_no_other_text_passes_for_the_token(host, given):
    headers = Headers(raw=[(b"host", host.encode("latin-1")), (b"authorization", given.encode("latin-1"))])
    assert AccessPolicy(TOKEN).refusal("/runs", headers) is not None


@given(st.text("htps:/@[]1.?#a", max_size=12))
def test_any_url_is_taken_or_refused_in_words(url):
    with contextlib.suppress(LinesimError):
        assert checked_url(url).startswith("http")
