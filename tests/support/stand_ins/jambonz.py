"""A stand-in for an agent that was written for jambonz."""

from tests.support.dialect_stand_in import DialectCall, DialectStandIn


class JambonzCall(DialectCall):
    def transfer(self, number):
        self.write({"type": "transfer", "data": {"to": number}})


class Jambonz(DialectStandIn):
    name, call_type = "jambonz", JambonzCall
    features = DialectStandIn.features | {"transfer"}


STAND_IN = Jambonz
