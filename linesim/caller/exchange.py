"""Where phones come from."""

from typing import Protocol

from linesim.caller.handset import CallPlan, Handset
from linesim.caller.phone import Phone
from linesim.record.events import OnEvent
from linesim.transports.addresses import transport_for


class Exchange(Protocol):
    async def phone(self, plan: CallPlan, on_event: OnEvent) -> Handset: ...


class LocalExchange:
    """Phones on the running loop, which must then do nothing slow."""

    async def phone(self, plan: CallPlan, on_event: OnEvent) -> Handset:
        connection = transport_for(plan.target).connect(plan.target)
        return Phone(plan, connection, on_event)
