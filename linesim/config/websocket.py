"""The settings of an agent that is reached over a WebSocket."""

from linesim.userfiles.document import Form


class WebSocketSettings(Form):
    pass
