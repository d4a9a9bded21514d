"""A stand-in for an agent that was written for Exotel."""

from tests.support.dialect_stand_in import DialectStandIn


class Exotel(DialectStandIn):
    name = "exotel"


STAND_IN = Exotel
