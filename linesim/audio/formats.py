"""The audio formats that linesim reads, and how a file in one of them is opened."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from linesim.errors import LinesimError

if TYPE_CHECKING:
    import av

# Playlists and the like can name other files and URLs, so only plain containers are opened.
_CONTAINERS = (
    "wav,w64,flac,ogg,mp3,mov,aac,aiff,au,caf,matroska,amr,gsm,asf,nistsphere,voc,ircam,sox,wv,ape,ac3,eac3"
)
_OPTIONS = {"format_whitelist": _CONTAINERS, "max_size": str(1 << 15)}  # the second is a WAV packet's size
_HEADERS = (b"RIFF", b"RF64", b"FORM", b".snd", b"NIST_1A", b"OggS", b"fLaC", b"ID3")

# Telephony files have no header, so the suffix gives the format and the rate, as it does in Asterisk and SoX.
_HEADERLESS = {
    **dict.fromkeys((".ul", ".ulaw", ".mulaw", ".ulw", ".pcmu"), ("mulaw", 8000)),
    **dict.fromkeys((".al", ".alaw", ".alw", ".pcma"), ("alaw", 8000)),
    ".g722": ("g722", 16_000),
    ".g729": ("g729", 8000),
    ".gsm": ("gsm", 8000),
    ".sln": ("s16le", 8000),
    ".sln44": ("s16le", 44_100),
    **{f".sln{khz}": ("s16le", khz * 1000) for khz in (12, 16, 24, 32, 48, 96, 192)},
}
_AMBIGUOUS = (".raw", ".pcm", ".s16", ".sw", ".l16", ".vox", ".g711", ".g726")

AUDIO_SUFFIXES = frozenset(
    (
        *(".wav", ".w64", ".flac", ".ogg", ".oga", ".opus", ".mp3", ".m4a", ".aac", ".aif", ".aiff", ".au"),
        *(".caf", ".amr", ".awb", ".webm", ".mka", ".wma", ".sph", ".voc", ".wv", ".ape", ".ac3"),
        *_HEADERLESS,
        *_AMBIGUOUS,
    )
)
"""The suffixes by which a recording is recognised in a folder."""

SAVE_AGAIN = "Save it again as WAV, FLAC, OGG, MP3 or M4A."


def open_container(path: Path) -> "av.container.InputContainer":
    import av

    with path.open("rb") as file:
        suffix = "" if file.read(8).startswith(_HEADERS) else path.suffix.lower()
    if suffix in _AMBIGUOUS:
        raise LinesimError(
            f"{path} has no header, and {suffix} does not say how it is encoded or at what rate. Save it as WAV, "
            "or name it .ul, .al, .g722, .sln (16-bit samples at 8 kHz) or .sln16 (at 16 kHz), if it is one of those."
        )
    arguments: dict[str, Any] = {"options": _OPTIONS}
    if suffix in _HEADERLESS:
        name, rate = _HEADERLESS[suffix]
        arguments = {"format": name, "options": {"sample_rate": str(rate)}}
    if int(av.__version__.partition(".")[0]) < 19:  # these versions refuse a tag that is not UTF-8
        arguments["metadata_errors"] = "ignore"
    try:
        container: av.container.InputContainer = av.open(f"file:{path}", "r", **arguments)
    except (ValueError, EOFError):
        raise LinesimError(
            f"{path} cannot be read as audio: it is cut short, or is not in a format that linesim reads. "
            f"{SAVE_AGAIN}"
        ) from None
    return container
