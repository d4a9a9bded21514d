"""A stand-in for an agent that was written for Vonage."""

from tests.support.dialect_stand_in import DialectStandIn


class Vonage(DialectStandIn):
    name = "vonage"


STAND_IN = Vonage
