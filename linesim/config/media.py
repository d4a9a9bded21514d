"""The settings of a SIP call's audio."""

from linesim.userfiles.document import Form


class MediaSettings(Form):
    pass
