"""Answers WebRTC calls at http://127.0.0.1:7860/api/offer, and serves the records. Run it as `python -m clinic`."""

import argparse
import gc
import socket
import sys
import threading
from typing import Any

import aioice.ice
import uvicorn
from fastapi import BackgroundTasks, FastAPI
from loguru import logger
from pipecat.transports.smallwebrtc.connection import SmallWebRTCConnection
from pipecat.transports.smallwebrtc.request_handler import SmallWebRTCRequest, SmallWebRTCRequestHandler

from clinic.api import API_PORT, HOST, RecordsServer
from clinic.backend import Clinic
from clinic.dialogue import GREETING
from clinic.pipeline import run_call
from clinic.speech import load_models
from clinic.transport import BufferedWebRTCTransport

app = FastAPI()
_clinic = Clinic()
_connections = SmallWebRTCRequestHandler(ice_servers=[])


@app.post("/api/offer")
async def answer(offer: dict[str, Any], tasks: BackgroundTasks) -> dict[str, str] | None:
    request = SmallWebRTCRequest.from_dict(offer)

    async def start(connection: SmallWebRTCConnection) -> None:
        caller_id = (request.request_data or {}).get("caller_id")
        tasks.add_task(run_call, BufferedWebRTCTransport(connection), _clinic, caller_id)

    return await _connections.handle_web_request(request, start)


def main() -> None:
    parser = argparse.ArgumentParser(description="Run the clinic's booking agent.")
    parser.add_argument("--port", type=int, default=7860, help="With 0, a free port is chosen.")
    parser.add_argument("--api-port", type=int, default=API_PORT, help="The same, for the records' API.")
    options = parser.parse_args()
    logger.remove()
    logger.add(sys.stderr, level="WARNING")
    # aiortc would offer every address of this machine except loopback. Remove this line to take calls from others.
    aioice.ice.get_host_addresses = lambda **_: [HOST]
    load_models(GREETING)
    gc.freeze()  # A garbage collection of all that is loaded would stop the audio of every call.
    listener = socket.create_server((HOST, options.port))
    records = RecordsServer(_clinic, options.api_port)
    threading.Thread(target=records.serve_forever, daemon=True).start()
    print(f"The records are at {records.url}")
    print(f"Listening at http://{HOST}:{listener.getsockname()[1]}/api/offer", flush=True)
    uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])


if __name__ == "__main__":
    main()
