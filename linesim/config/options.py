"""Every option of a run, declared once for linesim.toml, the command line, pytest and the daemon.

Every pytest session and `linesim --help` import this module, so it uses only the standard library.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any, Literal

MAX_CONCURRENCY = 1000
MAX_ITERATIONS = 10_000
MAX_RETRIES = 5
MAX_TURNS = 40
_MAX_MINUTES = 10_000_000

ValueKind = Literal[
    "switch", "integer", "text", "path", "share", "milliseconds", "voices", "paces", "date", "zone", "indexes"
]


@dataclass(frozen=True)
class Option:
    """One option of a run, with its help and the places that accept it."""

    name: str
    """The flag's name, with underscores for dashes and without the leading dashes."""
    kind: ValueKind
    metavar: str | None
    help: str
    key: str = ""
    """The key under `[run]` or the field of `RunSpec` that it sets, if that differs from its name."""
    limits: Mapping[str, float] = field(default_factory=dict)
    choices: tuple[str, ...] = ()
    repeated: bool = False
    needs_voice: bool = False
    """Only a real call can use it, so a text run refuses it."""
    has_flag: bool = True
    pytest: bool = True
    http: bool = False
    """A request to the daemon may set it. An address, a path or code must never be accepted there."""
    replay: bool = False
    """The command that places one call again must repeat it."""

    @property
    def flag(self) -> str:
        return flag(self.name)

    @property
    def target(self) -> str:
        return self.key or self.name

    @property
    def switch_value(self) -> bool:
        """The value that giving this switch sets."""
        return not self.name.startswith("no_")


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _setting(default: Any, kind: ValueKind, metavar: str | None, help: str, **facts: Any) -> Any:
    return field(default=default, metadata={"option": Option("", kind, metavar, help, **facts)})


def _timeout(default: float | None, help: str, minimum: float = 0) -> Any:
    limits = {"ge": minimum} if minimum else {}
    return _setting(default, "milliseconds", "MS", help, limits=limits, has_flag=False, pytest=False)


@dataclass(frozen=True)
class RunOptions:
    """The keys under `[run]` in linesim.toml. A flag of the same name overrides each one that has a flag."""

    iterations: int = _setting(
        1,
        "integer",
        "N",
        "Calls for each golden, each with its own noise and losses.",
        limits={"ge": 1, "le": MAX_ITERATIONS},
        http=True,
    )
    pass_rate: float = _setting(
        1.0,
        "share",
        "SHARE",
        "The share of each golden's calls that must hold (100%).",
        limits={"gt": 0},
        http=True,
    )
    retries: int = _setting(
        0,
        "integer",
        "N",
        "Place a call that did not hold again, on the same line, up to N times. If it then holds, it is flaky.",
        limits={"ge": 0, "le": MAX_RETRIES},
        http=True,
    )
    fail_flaky: bool = _setting(
        False, "switch", None, "Fail the run for a golden that held only on a retry.", http=True
    )
    concurrency: int | None = _setting(
        None,
        "integer",
        "N",
        "Calls at once (1; 2 for the demo agent).",
        limits={"ge": 1, "le": MAX_CONCURRENCY},
        pytest=False,
        http=True,
    )
    max_minutes: int | None = _setting(
        None,
        "integer",
        "N",
        "Hang up, and place no more calls, once the calls add up to this many minutes.",
        limits={"ge": 1, "le": _MAX_MINUTES},
        needs_voice=True,
        pytest=False,
    )
    seed: int = _setting(
        0, "integer", "N", "Decides the noise, the losses and the unique values (0).", http=True
    )
    timezone: str | None = _setting(
        None,
        "zone",
        "ZONE",
        "The time zone in which {{ today }} is taken (this machine's).",
        has_flag=False,
        pytest=False,
    )
    today: str | None = _setting(
        None, "date", "DATE", "The date that {{ today }} has, as 2027-01-31.", http=True
    )
    draws: str | None = _setting(
        None,
        "indexes",
        "N,N",
        "The unique values of a call to place again, as its replay command gives them.",
        pytest=False,
    )
    tts: str = _setting(
        "piper",
        "text",
        "NAME",
        "The speech synthesiser: piper, kokoro, deepgram, cartesia[:MODEL], elevenlabs[:MODEL], openai:MODEL, "
        "a compatible server's URL#MODEL, or a plugin's.",
        needs_voice=True,
        replay=True,
    )
    caller_voice: str | None = _setting(
        None,
        "voices",
        "VOICE",
        "A Piper or Kokoro voice's name, a Piper .onnx file, an OpenAI or Deepgram voice's name, or a Cartesia or "
        "ElevenLabs id. A list, or a set such as accents, calls in each voice.",
        needs_voice=True,
        http=True,
        replay=True,
    )
    pace: str | None = _setting(
        None,
        "paces",
        "PACE",
        "How fast the caller speaks, from 0.5 to 2 times the usual pace. A list such as 0.8,1,1.3 calls at each.",
        needs_voice=True,
        http=True,
        replay=True,
    )
    stt: str = _setting(
        "whisper",
        "text",
        "NAME",
        "The speech recogniser: whisper, careful, whisper:MODEL, moonshine, deepgram[:MODEL], cartesia[:MODEL], "
        "elevenlabs[:MODEL], openai:MODEL, a compatible server's URL#MODEL, or a plugin's.",
        needs_voice=True,
        replay=True,
    )
    recognise: float = _setting(
        1.0,
        "share",
        "SHARE",
        "Transcribe only this share of the calls. The others can break, but never hold.",
        needs_voice=True,
        http=True,
    )
    sip_stack: str = _setting(
        "builtin",
        "text",
        "NAME",
        "The SIP implementation: builtin or pjsua2.",
        choices=("builtin", "pjsua2"),
        needs_voice=True,
        http=True,
        replay=True,
    )
    trace: bool = _setting(
        False, "switch", None, "Keep the signalling, with its secrets redacted.", needs_voice=True, http=True
    )
    judge_model: str | None = _setting(
        None,
        "text",
        "MODEL",
        "The model that judges a rubric: anthropic:MODEL, openai:MODEL, or a server's URL#MODEL.",
        replay=True,
    )
    model_judge: bool = _setting(
        True, "switch", None, "Skip the checks that need a model.", http=True, replay=True
    )
    allow_missing_credentials: bool = _setting(
        False,
        "switch",
        None,
        "Skip the checks that need a model if its key is missing.",
        http=True,
        replay=True,
    )
    black_box: bool = _setting(
        False,
        "switch",
        None,
        "Skip the checks that need the agent's log, if it has none.",
        http=True,
        replay=True,
    )
    answer_timeout_ms: float = _timeout(30_000, "How long to wait for the agent to answer.", 500)
    reply_timeout_ms: float = _timeout(10_000, "How long to wait for a reply to begin.", 500)
    hold_timeout_ms: float = _timeout(
        30_000, "How long to wait for the answer after a filler, or on hold.", 500
    )
    reply_gap_ms: float = _timeout(2000, "How long a silence ends a reply.", 300)
    log_timeout_ms: float | None = _timeout(None, "How long to wait for the agent's log after a call.")
    written_timeout_ms: float = _timeout(120_000, "How long to wait for a reply in a text run.", 100)


def _by_name(*options: Option) -> dict[str, Option]:
    return {option.name: option for option in options}


SETTINGS = _by_name(
    *(  # The switch for a key that is true by default turns it off.
        replace(
            each.metadata["option"],
            name=f"no_{each.name}" if each.default is True else each.name,
            key=each.name,
        )
        for each in fields(RunOptions)
    )
)
"""The options that set a key under `[run]`."""

LINE_OPTIONS = _by_name(
    *(
        Option(name, "text", metavar, help, needs_voice=True, http=True)
        for name, metavar, help in (
            ("background_noise", "DB", "The signal-to-noise ratio: higher is cleaner (off)."),
            (
                "noise",
                "KIND|FILE",
                "television (the default), babble, street, car, kitchen, white, or a recording.",
            ),
            ("handset", "KIND", "normal, quiet, muffled or speakerphone."),
            ("echo", "DB", "The agent's own voice returns this much quieter (off)."),
            ("echo_delay", "MS", "How late the echo is (150)."),
            (
                "codec",
                "NAME",
                "pcmu, pcma, g722, opus, gsm, g726, amr-nb, amr-wb or g729 (the transport's usual one).",
            ),
            ("packet_loss", "SHARE", "The share of packets lost: 0.05 or 5%."),
            ("loss_burst", "N", "The mean number lost in a row (independent losses)."),
            ("jitter", "MS", "The standard deviation of the added delay."),
            ("delay", "MS", "The mean added delay, which is at least three times the jitter."),
            ("outage", "MS", "The line goes dead for this long, now and then."),
            ("outage_every", "MS", "The mean time between outages (10s)."),
            ("capture", "FILE", "Replay the loss and jitter of an RTP stream in a pcap or pcapng file."),
            ("capture_stream", "N", "The stream's number, as `linesim line FILE` lists it (the worst)."),
            ("capture_start", "MS", "How far into the stream each call begins (0)."),
        )
    )
)
"""The options that degrade the line."""

SPEC_OPTIONS = _by_name(
    Option("voice", "switch", None, "Place real calls. Without it, the run is in text.", http=True),
    Option(
        "agent",
        "text",
        "AGENT",
        "An address, a name from linesim.toml, demo, or demo:TRANSPORT. Repeat to compare.",
        key="agents",
        repeated=True,
        http=True,
    ),
    Option("agent_log", "text", "WHERE", "The agent's log: a URL or path with {call_id} in it.", replay=True),
    Option(
        "prompt",
        "path",
        "FILE",
        "The system prompt, for an agent that is a model.",
        pytest=False,
        replay=True,
    ),
    Option("fault", "text", "NAME", "Make the demo agent misbehave.", key="faults", repeated=True, http=True),
    Option("label", "text", "TEXT", "A name for the run.", http=True),
    Option(
        "cluster", "text", "ADDRESS", "Place the calls on the workers of this Dask scheduler.", pytest=False
    ),
    Option(
        "line",
        "text",
        "NAME",
        "clean, landline, mobile, bad-mobile, speakerphone, car, cafe, bad-wifi, a line from linesim.toml, "
        "or a .pcap or .pcapng file.",
        key="lines",
        repeated=True,
        needs_voice=True,
        http=True,
    ),
)
"""The options that set a field of `RunSpec` in every kind of run."""

GOLDEN_OPTIONS = _by_name(
    Option("grep", "text", "REGEX", "Only goldens whose name matches.", pytest=False, http=True),
    Option(
        "tag",
        "text",
        "TAG",
        "Only goldens with this tag. Repeat for any of several.",
        key="tags",
        repeated=True,
        http=True,
    ),
    Option(
        "exclude_tag",
        "text",
        "TAG",
        "Leave out goldens with this tag, whatever else chooses them. Repeat for several.",
        key="exclude_tags",
        repeated=True,
        http=True,
    ),
    Option(
        "max_cases", "integer", "N", "Only the first N goldens.", limits={"ge": 1}, pytest=False, http=True
    ),
)
"""The options that select goldens."""

PERSONA_OPTIONS = _by_name(
    Option(
        "turns",
        "integer",
        "N",
        "The most turns that a persona takes (15).",
        limits={"ge": 1, "le": MAX_TURNS},
        pytest=False,
        http=True,
    ),
    Option(
        "judge", "switch", None, "Have a model judge whether the goal was reached.", pytest=False, http=True
    ),
    Option("llm", "text", "MODEL", "The model that plays the persona, or none.", pytest=False, http=True),
)
"""The options that say how personas are played."""

OUT = Option("out", "path", "DIR", "The run's folder (.linesim/runs/RUN).")

OPTIONS = SPEC_OPTIONS | SETTINGS | LINE_OPTIONS | GOLDEN_OPTIONS | PERSONA_OPTIONS


def as_arguments(options: Mapping[str, Option], values: Mapping[str, Any]) -> list[str]:
    """Return the command-line words that give `options` these values, which are listed by their keys."""
    words = []
    for option in options.values():
        value = values.get(option.target)
        if option.kind == "switch":
            words += [option.flag] if value is option.switch_value else []
        elif value is not None:
            words += [option.flag, str(value)]
    return words
