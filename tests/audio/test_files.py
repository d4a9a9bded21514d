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


@pytest.mark.parametrize("gains", [(1, -1), (-1, 1), (1, -0.8), (1, -1, 1, -1), (0, 1, -1), (1, 1), (1, 0)])
@pytest.mark.parametrize("offset", [0, 0.2])
def test_channels_never_cancel_each_other(tmp_path, gains, offset):
    soundfile.write(tmp_path / "a.wav", SOUND.at(16_000).samples[:, None] * gains + offset, 16_000)
    samples = read_audio(tmp_path / "a.wav").samples
    expected = level_dbov(SOUND.samples * np.abs(gains).mean())
    assert level_dbov(samples - samples.mean()) == pytest.approx(expected, abs=0.2)


def test_unrelated_channels_are_averaged(tmp_path):
    both = np.random.default_rng(0).uniform(-0.5, 0.5, (16_000, 2))
    soundfile.write(tmp_path / "a.wav", both, 16_000, "FLOAT")
    assert read_audio(tmp_path / "a.wav").samples == pytest.approx(both.mean(axis=1), abs=1e-6)


@pytest.mark.parametrize(
    ("name", "rate", "container", "subtype"),
    [
        ("a.ul", 8000, "RAW", "ULAW"),
        ("a.ULAW", 8000, "RAW", "ULAW"),
        ("a.al", 8000, "RAW", "ALAW"),
        ("a.gsm", 8000, "RAW", "GSM610"),
        ("a.sln", 8000, "RAW", "PCM_16"),
        ("a.sln16", 16_000, "RAW", "PCM_16"),
        ("a.sph", 8000, "NIST", "ULAW"),
        ("a.sph", 16_000, "NIST", "PCM_16"),
        ("header.ul", 16_000, "WAV", "ULAW"),
        ("header.raw", 16_000, "WAV", "PCM_16"),
        ("a.g722", 16_000, None, None),
    ],
)
def test_telephony_formats_are_read(tmp_path, name, rate, container, subtype):
    samples = SOUND.at(rate).samples
    if container:
        soundfile.write(tmp_path / name, samples, rate, subtype, format=container)
    else:
        with av.open(tmp_path / name, "w") as file:
            stream = file.add_stream("g722", rate, layout="mono")
            frame = av.AudioFrame.from_ndarray(samples[None], "flt", "mono")
            frame.sample_rate = rate
            file.mux([*stream.encode(frame), *stream.encode(None)])
    audio = read_audio(tmp_path / name)
    assert audio.duration_s == pytest.approx(1, abs=0.06)
    assert level_dbov(audio.samples) == pytest.approx(level_dbov(SOUND.samples), abs=1)
    assert np.abs(np.fft.rfft(audio.samples, 16_000)).argmax() == 440


@pytest.mark.parametrize(
    ("name", "cause"),
    [("a.raw", "has no header"), ("a.vox", "has no header"), ("a.xyz", "a format that linesim")],
)
def test_a_format_that_is_not_read_is_not_called_damaged(tmp_path, name, cause):
    soundfile.write(tmp_path / name, SOUND.samples, SOUND.rate, "PCM_16", format="RAW")
    with pytest.raises(LinesimError, match=cause) as caught:
        read_audio(tmp_path / name)
    assert "damaged" not in str(caught.value)


def test_an_unknown_codec_is_named_as_the_cause(tmp_path):
    save(path := tmp_path / "a.wav", 8000, 1)
    path.write_bytes(path.read_bytes()[:20] + b"\x34\x12" + path.read_bytes()[22:])
    with pytest.raises(LinesimError, match="codec"):
        read_audio(path)


def test_a_sphere_file_that_is_cut_short_is_refused(tmp_path):
    soundfile.write(path := tmp_path / "a.sph", SOUND.samples, SOUND.rate, format="NIST")
    path.write_bytes(path.read_bytes()[:6000])
    with pytest.raises(LinesimError, match="is cut short"):
        read_audio(path)


def test_a_tag_that_is_not_utf8_is_ignored(tmp_path):
    with soundfile.SoundFile(path := tmp_path / "a.wav", "w", SOUND.rate, 1) as file:
        file.title = "cafe!"
        file.write(SOUND.samples)
    path.write_bytes(path.read_bytes().replace(b"cafe!", b"caf\xe9!"))
    assert read_audio(path).duration_s == pytest.approx(1)
