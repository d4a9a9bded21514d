"""The token that a daemon generates when LINESIM_TOKEN is not set."""

import asyncio
import stat

import httpx
import pytest

from linesim.daemon.client import Client
from linesim.errors import LinesimError
from tests.support.daemon import daemon_process, token_file
from tests.support.http import serving_http


def listed_runs(url, token=None):
    async def ask():
        async with Client(url, token) as client:
            return await client.runs()

    return asyncio.run(ask())


def test_without_the_token_only_health_answers(daemon):
    with httpx.Client(base_url=daemon.url, trust_env=False) as stranger:
        assert stranger.get("/health").status_code == 200
        refusals = [stranger.post("/runs", json={}), *map(stranger.get, ("/runs", "/metrics", "/schedules"))]
    assert {each.status_code for each in refusals} == {401}
    with pytest.raises(LinesimError, match="needs its token"):
        listed_runs(daemon.url, "0123456789abcdef")


def test_the_file_is_private_is_new_at_each_start_and_goes_with_the_daemon(serve):
    tokens = set()
    for _ in range(2):
        with serve() as daemon:
            file = token_file(daemon.url)
            assert [stat.S_IMODE(each.stat().st_mode) for each in (file, file.parent)] == [0o600, 0o700]
            tokens.add(file.read_text())
        assert not list(file.parent.iterdir())
    assert len(tokens) == 2


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
def test_clients_find_it_from_another_folder_whatever_linesim_token_holds(
    daemon, shop, host, monkeypatch, tmp_path_factory
):
    monkeypatch.chdir(tmp_path_factory.mktemp("elsewhere"))
    monkeypatch.setenv("LINESIM_TOKEN", "that-of-another-daemon")
    url = daemon.url.replace("127.0.0.1", host)
    assert shop.run("test", "--tag", "ok", "--daemon", url).status == 0
    assert [run.verdict for run in listed_runs(url)] == ["held"]
    monkeypatch.setattr("linesim.tui.terminal.require_terminal", lambda *_: None)
    assert 'There is no run "1999"' in shop.run("watch", "1999", "--daemon", url).err


def test_it_is_sent_to_no_other_port_or_address_and_follows_no_redirect(daemon):
    seen = []

    def answer(request):
        seen.append(request.headers["Authorization"])
        return 200, "[]"

    with serving_http(answer) as url:
        assert listed_runs(url) == listed_runs(url.replace("127.0.0.1", "localhost")) == []
    assert seen == [None, None]

    async def elsewhere():
        heads = []

        async def redirect(reader, writer):
            heads.append(await reader.readuntil(b"\r\n\r\n"))
            writer.write(b"HTTP/1.1 307 Moved\r\nLocation: /moved\r\nContent-Length: 0\r\n\r\n")
            writer.close()

        port = httpx.URL(daemon.url).port
        async with (
            await asyncio.start_server(redirect, "127.0.0.2", port),
            Client(f"127.0.0.2:{port}") as client,
        ):
            for request in (client.runs(), anext(client.events("any"))):
                with pytest.raises(LinesimError, match="HTTP 307"):
                    await request
        return heads

    assert [b"authorization" in head.lower() for head in asyncio.run(elsewhere())] == [False, False]


def test_a_dead_daemons_file_is_ignored_and_a_client_follows_a_restart(shop):
    with daemon_process(shop.folder) as (_, first):
        port, file = httpx.URL(first.url).port, token_file(first.url)
    assert file.exists()

    async def across_restarts():
        async with Client(first.url) as client:
            for token in ("0123456789abcdef", ""):
                shop.setenv("LINESIM_TOKEN", token)
                with daemon_process(shop.folder, port):
                    assert await client.runs() == []

    asyncio.run(across_restarts())


def test_a_place_that_cannot_be_written_stops_the_start_in_words(shop):
    shop.setenv("XDG_STATE_HOME", str(shop.folder / "shop.py"))
    with pytest.raises(AssertionError, match="Cannot write the daemon's token"), daemon_process(shop.folder):
        pass
