"""The settings of an agent that is reached over SIP, and of a trunk."""

from linesim.userfiles.document import Form
from linesim.userfiles.values import Text


class SipSettings(Form):
    trunk: Text | None = None


class TrunkConfig(Form):
    address: Text
    username: Text | None = None
    password: Text | None = None
    caller_id: Text | None = None
