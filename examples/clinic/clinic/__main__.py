"""Answers WebRTC calls at http://127.0.0.1:7860/api/offer. Run it as `python -m clinic [--port PORT]`."""

import argparse
import gc
import socket
import sys
from typing import Any

import aioice.ice
import uvicorn
from fastapi import BackgroundTasks, FastAPI
from loguru import logger
from pipecat.transports.smallwebrtc.connection import SmallWebRTCConnection
from pipecat.transports.smallwebrtc.request_handler import SmallWebRTCRequest, SmallWebRTCRequestHandler

from clinic.dialogue import GREETING
from clinic.pipeline import run_call
from clinic.speech import load_models
from clinic.transport import BufferedWebRTCTransport

_HOST = "127.0.0.1"

app = FastAPI()
_connections = SmallWebRTCRequestHandler(ice_servers=[])


@app.post("/api/offer")
async def answer(offer: dict[str, Any], tasks: BackgroundTasks) -> dict[str, str] | None:
    async def start(connection: SmallWebRTCConnection) -> None:
        tasks.add_task(run_call, BufferedWebRTCTransport(connection))

    return await _connections.handle_web_request(SmallWebRTCRequest.from_dict(offer), start)


def main() -> None:
    parser = argparse.ArgumentParser(description="Run the clinic's booking agent.")
    parser.add_argument("--port", type=int, default=7860, help="With 0, a free port is chosen.")
    port = parser.parse_args().port
    logger.remove()
    logger.add(sys.stderr, level="WARNING")
    # aiortc would offer every address of this machine except loopback. Remove this line to take calls from others.
    aioice.ice.get_host_addresses = lambda **_: [_HOST]
    load_models(GREETING)
    gc.freeze()  # A garbage collection of all that is loaded would stop the audio of every call.
    listener = socket.create_server((_HOST, port))
    print(f"Listening at http://{_HOST}:{listener.getsockname()[1]}/api/offer", flush=True)
    uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])


if __name__ == "__main__":
    main()
