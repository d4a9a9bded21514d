import av
import numpy as np
import pytest
import soundfile

from linesim.audio.files import read_audio
from linesim.audio.levels import level_dbov
from linesim.errors import LinesimError
from tests.support.far_end import tone

SOUND = tone(1, 440)


def save(path, rate, channels, subtype=None, seconds=1):
    samples = np.tile(SOUND.at(rate).samples[:, None], (seconds, channels))
    if path.suffix.lower() != ".m4a":
        return soundfile.write(path, samples, rate, subtype)
    with av.open(path, "w") as container:
        stream = container.add_stream("aac", rate, layout="stereo")
        frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(samples.T), "fltp", "stereo")
        frame.sample_rate = rate
        return container.mux([*stream.encode(frame), *stream.encode(None)])


@pytest.mark.parametrize(
    ("name", "rate", "channels", "subtype"),
    [
        ("a.wav", 8000, 1, "ULAW"),
        ("a.WAV", 44_100, 2, "PCM_24"),
        ("a.wav", 96_000, 6, "FLOAT"),
        ("a.wav", 11_025, 1, "PCM_U8"),
        ("a.wav", 16_000, 10, "PCM_16"),
        ("a b: c.flac", 48_000, 2, None),
        ("a.ogg", 22_050, 1, None),
        ("a.mp3", 44_100, 2, None),
        ("a.m4a", 48_000, 2, None),
    ],
)
def test_any_common_format_gives_the_same_sound(tmp_path, name, rate, channels, subtype):
    save(tmp_path / name, rate, channels, subtype)
    audio = read_audio(tmp_path / name)
    assert audio.duration_s == pytest.approx(1, abs=0.06)
    assert level_dbov(audio.samples) == pytest.approx(level_dbov(SOUND.samples), abs=0.6)
    assert np.abs(np.fft.rfft(audio.samples, 16_000)).argmax() == 440


@pytest.mark.parametrize("content", [b"", b"not audio", b"RIFF\0\0\0\0WAVE", b"#EXTM3U\n#EXTINF:1,\na.wav\n"])
def test_what_is_not_audio_is_refused_by_name(tmp_path, content):
    (tmp_path / "bad.wav").write_bytes(content)
    with pytest.raises(LinesimError, match=r"bad\.wav"):
        read_audio(tmp_path / "bad.wav")
