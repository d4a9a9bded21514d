"""Audio and hints in the forms that outside engines take."""

import io

from linesim.audio.samples import Audio, to_int16


def wav_bytes(audio: Audio) -> bytes:
    import soundfile

    wav = io.BytesIO()
    soundfile.write(wav, to_int16(audio.samples), audio.rate, format="WAV")
    return wav.getvalue()


def terms_of(vocabulary: str | None) -> list[str]:
    return [term.strip() for term in (vocabulary or "").split(",") if term.strip()]
