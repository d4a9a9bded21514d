"""The registry's entry for LiveKit. It can be imported without the `livekit` extra, and says if that is missing."""

from linesim.audio.samples import SPEECH_RATE
from linesim.errors import LinesimError
from linesim.transports.call_data import ALL_CALL_DATA
from linesim.transports.connection import Target
from linesim.transports.livekit.address import KEY_VARIABLE, SECRET_VARIABLE, URL_VARIABLE, LiveKitSettings
from linesim.transports.registry import Transport

_CLOUD_DOMAIN = ".livekit.cloud"


def livekit_transport(target: Target) -> Transport:
    """Return the transport. Calls are charged for only if the server is LiveKit Cloud."""
    try:
        from linesim.transports.livekit.call import LiveKitCall
        from linesim.transports.webrtc.call import MAX_DIALS_A_SECOND
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] not in ("livekit", "google"):
            raise
        raise LinesimError(
            "Calls to LiveKit need livekit-protocol. In linesim's checkout, run: pip install '.[livekit]'"
        ) from None

    has_host = bool(target.address.partition("?")[0].partition(":")[2].strip("/"))
    server = target.address if has_host else target.variables.get(URL_VARIABLE, "")
    return Transport(
        "livekit",
        LiveKitCall,
        SPEECH_RATE,
        settings=LiveKitSettings,
        variables=(KEY_VARIABLE, SECRET_VARIABLE, URL_VARIABLE),
        paid=_CLOUD_DOMAIN in server.lower(),
        carries=ALL_CALL_DATA,
        max_dials_a_second=MAX_DIALS_A_SECOND / 2,  # A call has two peer connections.
    )
