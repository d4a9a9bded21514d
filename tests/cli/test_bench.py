"""Both benches from the command line. The users' engines here speak and hear in tones, one for each character."""

import json

import numpy as np
import pytest
import soundfile

from linesim.audio.samples import to_int16
from linesim.speech.piper import PiperVoice
from tests.support.far_end import tone
from tests.support.http import serving_http

ENGINES = """
    import hashlib, io, pathlib, re
    import numpy as np, soundfile

    SYMBOLS, asked = "0123456789", []

    def tones(text):
        asked.append(text)
        times = np.arange(1600) / 16000
        notes = [np.sin(2 * np.pi * (500 + 200 * int(each)) * times) for each in re.findall(r"\\d", text)]
        return 0.3 * np.concatenate(notes), 16000

    def drops_zeros(text):
        return tones(text.replace("0", ""))

    async def as_file(text):
        soundfile.write(file := io.BytesIO(), *tones(text), format="FLAC")
        return file.getvalue()

    def mute(text):
        return np.zeros(8000, "int16"), 8000

    def forgets(text):
        pass

    def listens(samples, rate):
        frames = samples[: len(samples) // (rate // 10) * (rate // 10)].reshape(-1, rate // 10)[3:-3]
        return "".join(SYMBOLS[round((np.abs(np.fft.rfft(each)).argmax() * 10 - 500) / 200) % 10] for each in frames)

    def deaf_to_nines(samples, rate):
        return listens(samples, rate).replace("9", "")

    def right(wav, language):
        print("chatter")
        asked.append(hashlib.sha256(wav).hexdigest())
        return "I need fifteen kung pow."

    def wrong(path, vocabulary):
        asked.append(hashlib.sha256(pathlib.Path(path).read_bytes()).hexdigest())
        return f"I need fifty {vocabulary[0] if vocabulary else '[red]cow'}"

    def fails(wav):
        asked.append(None)
        raise RuntimeError("bad key hunter2-secret")

    def fails_once(wav):
        asked.append(None)
        return "I need 15 kung pao" if len(asked) > 1 else None

    def odd(sound):
        return ""
"""


@pytest.fixture
def bench(project, monkeypatch):
    project.write("own.py", ENGINES)
    for number, rate in enumerate((8000, 22_050, 48_000, 16_000)):
        project.write(f"calls/{number}.txt", "I need 15 kung pao.")
        soundfile.write(f"calls/{number}.wav", tone(0.4, 440).at(rate).samples, rate)
    project.write("codes.txt", "0713\n4829\n5512\n")

    class Dictation:
        name = "tones"

        def say(self, text):
            from linesim.audio.samples import Audio

            return Audio(__import__("own").tones(text)[0].astype(np.float32), 16_000)

    monkeypatch.setattr("linesim.speech.engines.open_voice", lambda *arguments: Dictation())

    def run(*arguments):
        words = [
            f"python:own:{each[1:]}" if each.startswith(":") else each for each in " ".join(arguments).split()
        ]
        done = project.run("bench", *words, "--json")
        done.bench = json.loads(done.out) if done.out else None
        return done

    return run


def asked():
    return __import__("own").asked


def test_recognisers_are_scored_on_the_same_degraded_audio(bench, project):
    flags = "--background-noise 10 --noise white --packet-loss 0,0.2 --iterations 2 --max-cases 2"
    done = bench(f"stt calls --stt :right --stt :wrong {flags} --out kept --term kungpao|kungpow")
    assert (done.status, done.bench["verdict"]) == (0, "measured")
    assert done.err.index("will get up to 8 requests") < done.err.index("chatter")
    assert asked()[::2] == asked()[1::2] and len(set(asked())) == 8
    right, wrong = done.bench["results"][:2]
    assert (right["word_error_rate"]["share"], wrong["word_error_rate"]["share"]) == (0.2, 0.6)
    assert (right["key_terms"]["count"], wrong["key_terms"]["count"], wrong["key_terms"]["total"]) == (
        8,
        0,
        8,
    )
    assert "\nSpellings, over all lines" in done.err
    assert "8× kung pow" in done.err and "8× fifty [red]cow *" in done.err
    assert json.loads((project.folder / "kept/bench.json").read_text()) == done.bench
    assert all((project.folder / "kept" / each["audio"]).is_file() for each in done.bench["transcripts"])
    assert "already holds a bench" in bench("stt calls --stt :right --out kept").err


def test_the_seed_decides_the_losses_and_a_clean_line_is_heard_once(bench):
    for seed in "112":
        bench(f"stt calls/0.wav --stt :right --packet-loss 0,0.3 --iterations 2 --seed {seed}")
    first, again, other = (asked()[at : at + 3] for at in (0, 3, 6))
    assert len(asked()) == 9 and first == again and first[0] == other[0] and first[1] != other[1]


def test_a_vocabulary_is_a_column_of_its_own_and_never_the_answer(bench, project):
    done = bench("stt calls --stt :wrong --stt :right --line clean --vocabulary kungpao,rolls")
    assert [(each["hinted"], each["heard"]) for each in done.bench["transcripts"][:3]] == [
        (False, "I need fifty [red]cow"),
        (True, "I need fifty kungpao"),
        (False, "I need fifteen kung pow."),
    ]
    assert "wrong + vocabulary" in done.err and "not tried with the hint" in done.err
    project.write("hint.txt", "rolls\nI need fifteen kung pao\n")
    assert "gives away all of" in bench("stt calls --stt :wrong --vocabulary hint.txt").err


@pytest.mark.parametrize(
    ("flags", "status"),
    [
        ("--stt :right --max-wer 20% --pass-rate 1", 0),
        ("--stt :right --max-wer 19%", 1),
        ("--stt :wrong --pass-rate 1%", 1),
        ("--stt :fails_once --max-wer 50%", 2),
        ("--stt :fails --stt :wrong --max-wer 50%", 1),
    ],
)
def test_limits_decide_the_status(bench, flags, status):
    assert bench("stt calls --line clean", flags).status == status


def test_a_recogniser_that_fails_has_no_score_and_is_soon_not_asked_again(bench, project):
    project.setenv("OUR_API_KEY", "hunter2-secret")
    done = bench("stt calls --stt :fails --line clean")
    [cell] = done.bench["results"]
    assert (done.status, cell["verdict"], len(asked())) == (2, "not_judged", 3)
    assert cell["word_error_rate"] is cell["key_terms"] is cell["median_ms"] is None
    assert "bad key [redacted]" in done.err and "hunter2" not in done.out + done.err


def test_an_interrupted_bench_keeps_what_it_has(bench, monkeypatch):
    answers = ["I need 15 kung pao"]

    def transcribe(self, audio, **asked):
        if not answers:
            raise KeyboardInterrupt
        return answers.pop()

    monkeypatch.setattr("linesim.speech.bench_engines.FunctionRecogniser.transcribe", transcribe)
    done = bench("stt calls --stt :right --line clean --max-wer 1")
    assert (done.status, done.bench["verdict"], len(done.bench["transcripts"])) == (130, "not_judged", 1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("stt", "no goldens/ here"),
        ("stt calls --stt wisper", 'Did you mean "whisper"'),
        ("stt calls --stt :odd", 'asks for "sound"'),
        ("stt calls --stt :right --stt elevenlabs", "ELEVENLABS_API_KEY is not set"),
        ("stt calls --term lobster", "in no transcript"),
        ("stt calls --echo 10", "has no agent"),
        ("stt calls --max-wer 5", "write 5%"),
        ("stt codes.txt --recordings-only", "no recording"),
        ("tts --voice elevenlabs", "names no voice"),
        ("tts --kind phones,cod", 'Did you mean "code"'),
        ("tts --language es", "made-up items are English"),
        ("tts --iterations 10000", "is the limit"),
    ],
)
def test_a_mistake_is_refused_before_anything_runs(bench, arguments, message):
    done = bench(arguments)
    assert (done.status, done.bench) == (2, None) and message in done.err and "chatter" not in done.err


def test_a_starter_project_needs_no_arguments(project):
    project.run("init")
    heard, read = (project.run("bench", which, "--dry-run") for which in ("stt", "tts"))
    assert (heard.status, read.status) == (0, 0)
    assert "Speech: 1 recording and" in heard.out and "will read 16 sentences" in read.out
    paid = project.run("bench", "tts", "--voice", "elevenlabs:abc", "--dry-run")
    assert paid.status == 0 and "It charges for that." in paid.out


def outcomes(done, voice, line="clean"):
    readings = [
        each for each in done.bench["readings"] if each["voice"].endswith(voice) and each["line"] == line
    ]
    return [each["cause"] or each["right"] for each in readings]


def test_voices_get_the_text_as_written_and_a_lost_zero_fails(bench, project):
    done = bench("tts codes.txt --voice :as_file --voice :drops_zeros --stt :listens --line clean --out kept")
    assert asked()[0] == "Your confirmation code is 0713."
    assert (outcomes(done, "as_file"), outcomes(done, "drops_zeros")) == ([True] * 3, ["voice", True, True])
    assert "written  Your confirmation code is 0713.\n  heard    713" in done.err
    assert done.status == 0 and len(list((project.folder / "kept/audio").iterdir())) == 9
    assert (project.folder / "kept").stat().st_mode & 0o777 == 0o700
    assert (project.folder / "kept/.gitignore").read_text() == "*\n"


def test_the_line_is_blamed_for_what_was_right_when_clean(bench):
    done = bench("tts codes.txt --voice :tones --voice :as_file --stt :listens --packet-loss 0.95")
    [_, line] = done.bench["lines"]
    assert outcomes(done, "tones") == [True] * 3 and outcomes(done, "tones", line) == ["line"] * 3
    lost = [each["delivered"]["packets_lost"] for each in done.bench["readings"] if each["line"] == line]
    assert lost[0::3] == lost[1::3] == lost[2::3]


@pytest.mark.parametrize(
    ("voice", "listener", "status", "found"),
    [
        ("tones", "listens", 0, [True] * 3),
        ("drops_zeros", "listens", 1, ["voice", True, True]),
        ("tones", "deaf_to_nines", 2, [True, "listener", True]),
        ("mute", "listens", 1, ["voice"] * 3),
        ("forgets", "listens", 2, [None] * 3),
        ("tones", "fails", 2, [None] * 3),
    ],
)
def test_a_voice_breaks_only_on_its_own_failures(bench, voice, listener, status, found):
    done = bench(f"tts codes.txt --voice :{voice} --stt :{listener} --line clean --pass-rate 100%")
    assert (done.status, outcomes(done, voice)) == (status, found)


def test_piper_under_test_gets_nothing_spelt_out(monkeypatch, tmp_path):
    (config := tmp_path / "voice.json").write_text('{"espeak": {"voice": "en-us"}}')
    texts, paused = [], np.pad(tone(0.1, 440).at(16_000).samples, 8000)
    monkeypatch.setattr(PiperVoice, "_synthesise", lambda self, text: texts.append(text) or [paused])
    assert PiperVoice("voice", config, config).read("Call 555-0142.").duration_s == pytest.approx(1.1)
    assert texts == ["Call 555-0142."]


def test_elevenlabs_gets_the_text_as_written_and_the_hint_and_is_never_cached(bench, project):
    requests, words = [], [{"text": "0713", "type": "word", "logprob": 0}]

    def answer(request):
        requests.append(request)
        if "text-to-speech" in request.path:
            return 200, to_int16(tone(0.3, 440).at(16_000).samples).tobytes()
        return 200, json.dumps({"language_code": "en", "language_probability": 1, "text": "", "words": words})

    with serving_http(answer) as url:
        project.write(".env", f"ELEVENLABS_API_KEY=xi-test-key\nELEVENLABS_BASE_URL={url}")
        project.setenv("LINESIM_CACHE", str(project.folder / "cache"))
        read = bench("tts codes.txt --count 1 --voice elevenlabs:abc --stt :right --line clean")
        for _ in range(2):
            heard = bench("stt calls/0.wav --stt elevenlabs --line clean --vocabulary rolls,kungpao")
    assert (read.status, heard.status, len(requests)) == (0, 0, 5)
    assert json.loads(requests[0].body)["text"] == "Your confirmation code is 0713."
    assert [request.body.count(b'name="keyterms"') for request in requests[1:]] == [0, 2, 0, 2]
