"""Points each maker's SDK at the stand-in, and compares its requests with ours. Its types check the replies."""

from typing import get_args

import pytest

from linesim.audio.files import wav_bytes
from linesim.config.secrets import Secrets
from linesim.speech.engines import VOICE_ENGINES, open_recogniser, open_verbatim_voice
from tests.support.outside import sdk
from tests.support.speech_services import KEY, SOUND, TRANSCRIPTS, cartesia_voice, speech_services

WAV = wav_bytes(SOUND)
FILE = ("speech.wav", WAV, "audio/wav")
TEXT, TERMS = "Table for two.", ["kung pao", "wonton"]
HEADERS = ("Authorization", "xi-api-key", "Cartesia-Version", "OpenAI-Organization", "OpenAI-Project")


@pytest.fixture
def server():
    with speech_services() as server:
        yield server


def read(server, tts, voice):
    audio = open_verbatim_voice(tts, voice, "es-MX", Secrets(server.variables)).read(TEXT)
    assert (audio.rate, audio.duration_s) == (16_000, pytest.approx(0.5, abs=0.01))


def transcribe(server, stt):
    recogniser = open_recogniser(stt, Secrets(server.variables), may_cache=False)
    return recogniser.transcribe(SOUND, language="es-MX", vocabulary=", ".join(TERMS))


def assert_last_two_are_alike(server):
    ours, theirs = (
        (each.method, each.path, each.query, each.body, [each.headers[name] for name in HEADERS])
        for each in server.requests[-2:]
    )
    assert ours == theirs


def test_openai(server):
    openai = sdk("openai")
    server.variables |= {"OPENAI_ORG_ID": "org-1", "OPENAI_PROJECT_ID": "proj-1"}
    with openai.OpenAI(
        base_url=f"{server.url}/v1", api_key=KEY, organization="org-1", project="proj-1"
    ) as client:
        read(server, "openai:tts-1", "nova")
        client.audio.speech.create(model="tts-1", voice="nova", input=TEXT, response_format="wav")
        assert_last_two_are_alike(server)
        for model, hints in [
            ("whisper-1", {"language": "es", "prompt": "kung pao, wonton"}),
            ("gpt-transcribe", {"languages": ["es"], "keywords": TERMS}),
        ]:
            ours = transcribe(server, f"openai:{model}")
            theirs = client.audio.transcriptions.create(
                model=model, file=FILE, response_format="json", **hints
            )
            assert_last_two_are_alike(server)
            assert ours == theirs.text
    openai.types.audio.Transcription.model_validate(TRANSCRIPTS["/v1/audio/transcriptions"](TEXT))


def test_deepgram(server):
    deepgram = sdk("deepgram")
    urls = dict.fromkeys(("base", "production", "agent", "agent_rest"), server.url)
    client = deepgram.DeepgramClient(api_key=KEY, environment=deepgram.DeepgramClientEnvironment(**urls))
    read(server, "deepgram", "aura-2-nestor-es")
    audio_format = {"encoding": "linear16", "sample_rate": 16_000, "container": "none"}
    list(client.speak.v1.audio.generate(text=TEXT, model="aura-2-nestor-es", **audio_format))
    assert_last_two_are_alike(server)
    for stt, options in [
        ("deepgram", {"model": "nova-3", "keyterm": TERMS}),
        ("deepgram:nova-2", {"model": "nova-2", "keywords": TERMS}),
    ]:
        ours = transcribe(server, stt)
        theirs = client.listen.v1.media.transcribe_file(request=WAV, language="es", punctuate=True, **options)
        assert_last_two_are_alike(server)
        assert ours == theirs.results.channels[0].alternatives[0].transcript
    sdk("deepgram.types").ListenV1Response.model_validate(TRANSCRIPTS["/v1/listen"](TEXT))


@pytest.mark.parametrize("language", ["en", "es", "de", "fr", "it", "nl", "ja"])
def test_deepgram_has_our_default_voices(language):
    known = get_args(get_args(sdk("deepgram.speak.v1.audio").AudioGenerateRequestModel)[0])
    voices = VOICE_ENGINES["deepgram"].voices(language, Secrets({}))
    assert len(voices) >= 2 and set(voices) <= set(known)


def test_cartesia(server):
    cartesia = sdk("cartesia")
    with cartesia.Cartesia(base_url=server.url, api_key=KEY) as client:
        read(server, "cartesia", "older")
        output = {"container": "raw", "encoding": "pcm_s16le", "sample_rate": 16_000}
        client.tts.generate(
            model_id="sonic-3.5", transcript=TEXT, voice="older", language="es", output_format=output
        )
        assert_last_two_are_alike(server)
        ours = transcribe(server, "cartesia")
        assert ours == client.stt.transcribe(model="ink-whisper", file=FILE, language="es").text
        assert_last_two_are_alike(server)
        assert VOICE_ENGINES["cartesia"].voices("en-GB", Secrets(server.variables)) == [
            "older",
            "newer",
            "clone",
        ]
        client.voices.list(limit=100, starting_after="newer")
        assert_last_two_are_alike(server)
    cartesia.types.STTTranscribeResponse.model_validate(TRANSCRIPTS["/stt"](TEXT))
    cartesia.types.Voice.model_validate(cartesia_voice("older"))


def test_elevenlabs(server):
    client = sdk("elevenlabs.client").ElevenLabs(base_url=server.url, api_key=KEY)
    read(server, "elevenlabs:eleven_v3", "voice1")
    options = {"model_id": "eleven_v3", "output_format": "pcm_16000", "seed": 0}
    list(client.text_to_speech.convert("voice1", text=TEXT, **options))
    assert_last_two_are_alike(server)
    ours = transcribe(server, "elevenlabs")
    options = {"model_id": "scribe_v2", "language_code": "es", "tag_audio_events": False, "keyterms": TERMS}
    assert ours == client.speech_to_text.convert(file=FILE, **options).text
    theirs = server.requests[-1]  # This SDK sends some of the fields that were not given, as null.
    theirs.body = {name: values for name, values in theirs.body.items() if values != [b"null"]}
    assert_last_two_are_alike(server)
    sdk("elevenlabs").SpeechToTextChunkResponseModel.model_validate(TRANSCRIPTS["/v1/speech-to-text"](TEXT))
