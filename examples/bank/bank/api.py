"""The bank's HTTP API: `POST /reminders` places a call, and `GET /logs/ID` gives a call's log."""

import re
from collections.abc import Callable
from typing import Any

from aiohttp import web

from bank.sip import HOST

_LOOPBACK_ADDRESS = re.compile(rf"sip:[\w.+-]+@{re.escape(HOST)}:\d{{1,5}}")


async def serve(port: int, logs: dict[str, list[dict[str, Any]]], remind: Callable[[str, str], None]) -> str:
    """Start the server, and return its URL. `remind` gets the address to call and the call's id."""

    async def place_call(request: web.Request) -> web.Response:
        form = await request.post()
        address, call_id = str(form.get("to")), str(form.get("id"))
        if not _LOOPBACK_ADDRESS.fullmatch(address) or not re.fullmatch(r"[\w-]+", call_id):
            raise web.HTTPBadRequest(text=f'Send a form with "to", as in sip:dana@{HOST}:5072, and "id".')
        try:
            remind(address, call_id)
        except ConnectionError as error:
            raise web.HTTPServiceUnavailable(text=f"The call could not be placed: {error}") from None
        return web.Response(status=202)

    async def read_log(request: web.Request) -> web.Response:
        if (log := logs.get(request.match_info["id"])) is None:
            raise web.HTTPNotFound
        return web.json_response(log)

    application = web.Application()
    application.add_routes([web.post("/reminders", place_call), web.get("/logs/{id}", read_log)])
    runner = web.AppRunner(application)
    await runner.setup()
    await web.TCPSite(runner, HOST, port).start()
    return f"http://{HOST}:{runner.addresses[0][1]}"
