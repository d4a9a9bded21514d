"""Runs the bank: it answers SIP calls, and places a reminder call when its API is asked to."""

import argparse
import asyncio
import os
import signal
from typing import Any

from bank import api, menu, reminder
from bank.actions import Dialogue, Fault
from bank.prompts import Prompt
from bank.sip import Account, Call, start_endpoint
from bank.speech import Recogniser, synthesise
from bank.spoken import SpokenDialogue

_POLL_S = 0.01


async def serve(port: int, api_port: int, pin: str, fault: Fault) -> None:
    for prompt in Prompt:
        synthesise(prompt)
    recogniser = Recogniser()
    logs: dict[str, list[dict[str, Any]]] = {}

    def converse(call: Call, call_id: str, dialogue: Dialogue[None]) -> None:
        logs[call_id] = []
        calls.create_task(SpokenDialogue(call, recogniser, logs[call_id]).run(dialogue))

    def answer(call: Call, call_id: str, caller: str) -> None:
        converse(call, call_id, menu.answer(caller, pin, fault))

    def remind(address: str, call_id: str) -> None:
        call = Call(account)
        call.dial(address, call_id)
        converse(call, call_id, reminder.remind(fault))

    endpoint, address = start_endpoint(port)
    account = Account(answer)
    async with asyncio.TaskGroup() as calls:
        url = await api.serve(api_port, logs, remind)
        print(f"Listening at sip:bank@{address} and {url}", flush=True)
        while True:
            while endpoint.libHandleEvents(0) > 0:
                pass
            await asyncio.sleep(_POLL_S)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bank", description=__doc__)
    parser.add_argument("--port", type=int, default=5070, help="The port for SIP, over UDP.")
    parser.add_argument("--api-port", type=int, default=8070)
    parser.add_argument("--fault", type=Fault, choices=list(Fault), default=Fault.NONE)
    options = parser.parse_args()
    if not (pin := os.environ.get("BANK_PIN", "")).isdigit():
        parser.error("the account has no PIN. Set one, as in: export BANK_PIN=739184")
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Python's own exit hangs while PJSIP's clock thread runs.
    asyncio.run(serve(options.port, options.api_port, pin, options.fault))


if __name__ == "__main__":
    main()
