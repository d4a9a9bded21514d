"""The `linesim demo-agent` command."""

import contextlib
import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from linesim.demo.faults import FAULTS, parse_faults
from linesim.errors import LinesimError, suggest_name

if TYPE_CHECKING:
    from linesim.demo.server import RunningDemo

_FAULT_HELP = "Misbehave; may be repeated. " + " ".join(f"{name}: {what}." for name, what in FAULTS.items())


def demo_agent(
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="The SIP port (UDP); 0 for any.")] = 5060,
    webrtc_port: Annotated[int, typer.Option(min=0, max=65535, help="The port for WebRTC offers.")] = 7860,
    websocket_port: Annotated[
        int, typer.Option(min=0, max=65535, help="The port for Twilio and PCM.")
    ] = 8765,
    only: Annotated[
        str | None, typer.Option(metavar="SERVER", help="Serve sip, webrtc or websocket alone.")
    ] = None,
    log_dir: Annotated[Path, typer.Option(help="Where each call's log goes.")] = Path(".linesim/demo-logs"),
    fault: Annotated[list[str] | None, typer.Option(metavar="NAME", help=_FAULT_HELP)] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Once ready, print its addresses as JSON.")] = False,
    until_stdin_closes: Annotated[bool, typer.Option("--until-stdin-closes", hidden=True)] = False,
) -> None:
    """Serve the demo agent, a small restaurant line, until interrupted."""
    faults = parse_faults(fault or ())
    ports = {"sip": port, "webrtc": webrtc_port, "websocket": websocket_port}
    if only is not None and only not in ports:
        raise LinesimError(f'--only: there is no server "{only}". {suggest_name(only, ports)}')
    ports = {only: ports[only]} if only else ports

    import asyncio

    from linesim.demo.server import serve_demo_agent
    from linesim.speech.engines import DEMO_VOICE, open_recogniser, open_voice

    voice, recogniser = open_voice(name=DEMO_VOICE), open_recogniser()

    async def serve() -> None:
        _cancel_on_signal(until_stdin_closes)
        async with serve_demo_agent(host, ports, log_dir, faults, voice, recogniser) as demo:
            print(_as_json(demo) if as_json else _instructions(demo, faults), flush=True)
            await asyncio.Event().wait()

    with contextlib.suppress(asyncio.CancelledError):
        asyncio.run(serve())


def _cancel_on_signal(until_stdin_closes: bool) -> None:
    """Cancel the running task on a signal. A second signal is ignored, so that the hang-ups can finish."""
    import asyncio
    import signal
    import threading

    loop, task = asyncio.get_running_loop(), asyncio.current_task()

    def stop() -> None:
        if task is not None and not task.cancelling():
            task.cancel()

    def watch_stdin() -> None:
        with contextlib.suppress(OSError):
            while os.read(0, 4096):
                pass
        with contextlib.suppress(RuntimeError):  # The loop may have ended already.
            loop.call_soon_threadsafe(stop)

    for number in (signal.SIGINT, signal.SIGTERM):
        with contextlib.suppress(NotImplementedError):  # On Windows, asyncio handles Ctrl-C itself.
            loop.add_signal_handler(number, stop)
    if until_stdin_closes:
        threading.Thread(target=watch_stdin, daemon=True).start()


def _as_json(demo: "RunningDemo") -> str:
    import json

    return json.dumps({**demo.addresses, "log": demo.log, "voice": demo.voice})


def _instructions(demo: "RunningDemo", faults: frozenset[str]) -> str:
    import shlex

    address = next(iter(demo.addresses.values()))
    command = ["linesim", "test", "--voice", "--agent", address, "--agent-log", demo.log]
    return "\n".join(
        [
            "The demo agent is listening at these addresses. Ctrl-C stops it.",
            *(f"  {address}" for address in demo.addresses.values()),
            *(f"Fault {name}: it {FAULTS[name]}." for name in sorted(faults)),
            f"Call it from another terminal:\n\n  {shlex.join(command)}",
        ]
    )
