"""Calls to agents on other people's Discord libraries, through the stand-in, in real time."""

import asyncio
import contextlib
import os
import ssl
import sys
from pathlib import Path

import numpy as np
import pytest
import trustme

from linesim.clock import TICK_S
from linesim.config.agent import AgentConfig
from linesim.line.codecs import OPUS
from linesim.line.network import Packet
from linesim.transports.connection import Inbound, Target
from linesim.transports.registry import transport_for
from tests.support import outside
from tests.support.discord_server.accounts import AGENT, CALLER, TOKENS
from tests.support.far_end import tone
from tests.support.stand_ins import stand_in

HERE = Path(__file__).parent
NODE = HERE.parents[2] / ".venv-discordjs"


def discord_py():
    outside.sdk("discord")
    return [sys.executable, HERE / "discord_py_agent.py"]


def discord_js():
    if not (NODE / "installed").exists():
        outside.missing("@discordjs/voice is not installed (make .venv-discordjs/installed)")
    return [NODE / "bin/node", HERE / "discordjs_agent.cjs"]


@contextlib.asynccontextmanager
async def agent_in_channel(command, server, folder):
    """Yields a `Target`. Both libraries insist on TLS for the voice gateway."""
    authority, context, ca_file = (
        trustme.CA(),
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER),
        str(folder / "ca.pem"),
    )
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(ca_file)
    paths = {
        "SSL_CERT_FILE": ca_file,
        "NODE_EXTRA_CA_CERTS": ca_file,
        "NODE_PATH": str(NODE / "node_modules"),
    }
    async with server.serve(context):
        agent = await asyncio.create_subprocess_exec(
            *command, server.origin, TOKENS[AGENT], env=os.environ | paths, stdout=asyncio.subprocess.PIPE
        )
        try:
            assert await agent.stdout.readline() == b"ready\n"
            yield Target(
                "discord:Test server/Front desk?member=concierge",
                "",
                settings=AgentConfig(ca_file=ca_file),
                variables={"DISCORD_TOKEN": TOKENS[CALLER], "DISCORD_API_URL": server.api_url},
            )
        finally:
            with contextlib.suppress(ProcessLookupError):
                agent.kill()
            await agent.wait()


@pytest.mark.parametrize("library", [discord_py, discord_js])
def test_an_agent_decrypts_the_caller_past_losses_repeats_it_and_hangs_up(tmp_path, library):
    command, server = library(), stand_in("discord").server
    payloads = OPUS.encoder().encode(tone(1, 700).at(OPUS.rate).samples)

    async def scenario():
        async with asyncio.timeout(90), agent_in_channel(command, server, tmp_path) as target:
            call, inbound = transport_for(target).connect(target), Inbound(OPUS.rate)
            try:
                await call.open(inbound)
                await asyncio.sleep(0.5)
                for number, payload in enumerate([*payloads, *[b""] * 10]):
                    call.send(Packet(payload, OPUS, lost=number in range(5, 50, 5)))
                    await asyncio.sleep(TICK_S / 2)
                await inbound.ended.wait()
            finally:
                await call.close()
        return inbound

    inbound = asyncio.run(scenario())
    assert (inbound.end_reason, inbound.hung_up) == ("the agent left the channel", True)
    for user in (CALLER, AGENT):
        assert sum(payload.endswith(b"\xfa\xfa") for _, payload in server.voice.client_of(user).packets) == 41
    samples, written = inbound.track.take(inbound.track.end)
    spectrum = np.abs(np.fft.rfft(samples[written], 2 * OPUS.rate))
    assert spectrum.argmax() / 2 == pytest.approx(700, abs=10)
    assert (inbound.packets_lost, server.voice_states) == (0, {})
