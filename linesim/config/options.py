"""The options of a run, each with its placeholder and its help, for the command line and for pytest.

Both load this on every start, so it imports nothing of linesim's.
"""

from collections.abc import Mapping

LINE_FLAGS = {
    "background_noise": ("DB", "Noise this far under the caller: higher is cleaner; off."),
    "noise": ("KIND|FILE", "television (the default), babble, street, car, kitchen, white, or a recording."),
    "handset": ("KIND", "normal, quiet, muffled or speakerphone."),
    "echo": ("DB", "The agent's own voice returns this far down; off."),
    "echo_delay": ("MS", "How late the echo is (150)."),
    "codec": (
        "NAME",
        "pcmu, pcma, g722, opus, gsm, g726, amr-nb, amr-wb or g729 (the transport's usual one).",
    ),
    "packet_loss": ("SHARE", "The share of packets lost: 0.05 or 5%."),
    "loss_burst": ("N", "The mean number lost in a row (independent losses)."),
    "jitter": ("MS", "The standard deviation of the added delay."),
    "delay": ("MS", "The mean added delay: three times the jitter at least."),
    "outage": ("MS", "The line goes dead for this long, now and then."),
    "outage_every": ("MS", "The mean time between outages (10s)."),
}

RUN_FLAGS = {
    "iterations": ("N", "Calls for each golden, each with its own noise and losses."),
    "pass_rate": ("SHARE", "The share of each golden's calls that must hold (100%)."),
    "seed": ("N", "Decides the noise and the losses (0)."),
    "tts": ("NAME", "The speech synthesiser (piper), or elevenlabs."),
    "caller_voice": ("VOICE", "A Piper voice's name, its .onnx file, or an ElevenLabs voice's id."),
    "stt": ("NAME", "The recogniser: whisper, whisper:MODEL or elevenlabs."),
    "recognise": ("SHARE", "Transcribe only this share of the calls. The others can break, but never hold."),
    "judge_model": ("MODEL", "What judges a rubric: anthropic:MODEL, openai:MODEL, or a server's URL#MODEL."),
    "sip_stack": ("NAME", "What signals SIP calls: builtin, or pjsua2."),
}
"""Each overrides the key of its name under [run] in linesim.toml."""

REPEATED_FLAGS = {
    "agent": ("AGENT", "An address, a name from linesim.toml, demo, or demo:TRANSPORT. Repeat to compare."),
    "line": (
        "NAME",
        "clean, landline, mobile, bad-mobile, speakerphone, car, cafe, bad-wifi, or a line from linesim.toml.",
    ),
    "fault": ("NAME", "Make the demo agent misbehave."),
    "tag": ("TAG", "Only goldens with this tag. Repeat for any of several."),
}

OTHER_FLAGS = {
    "agent_log": ("WHERE", "The agent's log: a URL or path with {call_id} in it."),
    "label": ("TEXT", "A name for the run."),
    "out": ("DIR", "The run's folder (.linesim/runs/RUN)."),
}

SWITCHES = {
    "voice": "Place real calls.",
    "trace": "Keep the signalling, less its secrets.",
    "no_model_judge": "Skip the checks that need a model.",
    "allow_missing_credentials": "Skip them only if its key is missing.",
    "black_box": "Skip the checks that need the agent's log, if it has none.",
}

CALL_FLAGS = ("tts", "caller_voice", "stt", "recognise", "sip_stack", "trace")
"""Only a real call can use these, so a written run refuses them, as it does the line's flags."""


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def as_typed(values: Mapping[str, object]) -> list[str]:
    """The flags that would give these values. One that is not set needs none, and a switch takes no value."""
    pairs = ([flag(name)] + [str(value)] * (value is not True) for name, value in values.items() if value)
    return [word for pair in pairs for word in pair]
