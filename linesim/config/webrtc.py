"""The settings of an agent that is reached over WebRTC."""

from linesim.userfiles.document import Form


class WebRtcSettings(Form):
    pass
