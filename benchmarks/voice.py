"""How often the voice judges catch each fault, how often they break a healthy reply, and what they cost.

    python -m benchmarks.voice calls [--trials N]     # real calls to the demo agent, with each of its voice faults
    python -m benchmarks.voice codecs [--trials N]    # the same audio faults in many voices, through codecs alone
    python -m benchmarks.voice healthy                # false alarms, and CPU time

Each prints a Markdown table, and lists every miss or false alarm on standard error. `--half held_out` takes the
replies and the seeds that no judge was tuned on, and lists none. docs/accuracy.md has the method.
"""

import argparse
import itertools
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import numpy as np

from benchmarks.voice_corpus import HALVES, Reply, healthy_replies, through_codec
from benchmarks.voice_recordings import MARGIN_S, judge_reply
from linesim.audio.samples import Audio
from linesim.demo.audio_faults import AUDIO_FAULTS, spoil_audio
from linesim.demo.faults import STRENGTHS
from linesim.line.codecs import CODECS
from linesim.line.seeding import SeededRandom
from linesim.record.call import CallRecord
from linesim.scenarios.voice import FAULT_KINDS
from tests.support.demo_calls import OWN_JUDGES, breaks, call_demo, golden_for

# SIP and Twilio carry G.711 unless they are told otherwise, and WebRTC carries Opus.
_TRANSPORTS = {"sip": "SIP", "webrtc": "WebRTC", "twilio": "Twilio"}
_CODECS = {"pcmu": "G.711", "opus": "Opus"}
_FIRST_SEED = {"tuning": 0, "held_out": 1_000_001}
_REPLY_WORDS, _LOOPED_WORDS = range(5, 21), range(2, 5)
_FOREIGN_WORDS = 4

_Trial = Callable[[str, int, str, int], tuple[CallRecord, str]]
"""It takes a fault, its strength, a transport or a codec, and a seed. It returns a record and what was played."""


def calls(options: argparse.Namespace) -> None:
    def trial(name: str, strength: int, transport: str, seed: int) -> tuple[CallRecord, str]:
        with tempfile.TemporaryDirectory() as folder:
            record = call_demo(Path(folder), golden_for(name, seed), f"{name}={strength}", transport, seed)
        return record, "the demo agent"

    _print_catches(trial, OWN_JUDGES, _TRANSPORTS, options.trials or 1, options)


def codecs(options: argparse.Namespace) -> None:
    replies = healthy_replies(options.half)

    def trial(name: str, strength: int, codec: str, seed: int) -> tuple[CallRecord, str]:
        random = SeededRandom(seed).of(name, "codecs")
        reply = _draw(replies, _LOOPED_WORDS if name == "loops" else _REPLY_WORDS, random)
        same_voice = [
            each for each in replies if each.source.voice == reply.source.voice and each is not reply
        ]
        other = same_voice[random.integers(len(same_voice))]
        audio = _with_margins(spoil_audio(reply.speech(), name, strength, random, other.speech()), codec)
        text = {"static": "", "says-twice": f"{reply.source.text} " * max(strength, 2)}.get(
            name, reply.source.text
        )
        judged = judge_reply(audio, reply.source.language, None if options.transcribe else text)
        return judged.record, _describe(reply)

    _print_catches(
        trial, [name for name in OWN_JUDGES if name in AUDIO_FAULTS], _CODECS, options.trials or 7, options
    )
    if not options.only or "wrong-language" in options.only:
        _print_foreign_prompts(replies, 3 * (options.trials or 7))


def healthy(options: argparse.Namespace) -> None:
    alarms: dict[str, dict[str, list[bool]]] = defaultdict(lambda: defaultdict(list))
    costs = []
    for reply in healthy_replies(options.half):
        audio = through_codec(reply.sent(MARGIN_S), CODECS[reply.codec])
        judged = judge_reply(audio, reply.source.language, reply.source.text if options.quick else None)
        costs.append((judged.cpu_s, judged.speech_s))
        is_alarm = any(
            check.judge in FAULT_KINDS and check.verdict in ("broken", "not_judged")
            for check in judged.record.checks
        )
        if is_alarm and options.half == "tuning":
            line = f"{reply.style}, {reply.codec}, {reply.ambience or 'no'} ambience"
            _report(f"false alarm: {_describe(reply)}, {line}", judged.record)
        groups = {
            "voice": reply.source.group,
            "style": reply.style,
            "codec": reply.codec,
            "ambience": reply.ambience or "none",
            "all": "",
        }
        for heading, group in groups.items():
            alarms[heading][group].append(is_alarm)
    rows = [
        [f"{heading}: {group}" if group else heading, _share(results)]
        for heading, by_group in alarms.items()
        for group, results in sorted(by_group.items())
    ]
    _print_table(["replies", "false alarms"], rows)
    cpu_s, speech_s = np.sum(costs[1:], axis=0)  # The first reply pays for imports and for loading models.
    print(f"The judges took {cpu_s / speech_s:.3f} CPU seconds for each of {speech_s:.0f} seconds of speech.")


def _print_catches(
    trial: _Trial, names: Iterable[str], routes: dict[str, str], trials: int, options: argparse.Namespace
) -> None:
    rows, totals = [], defaultdict(list)
    columns: list[int | str] = [*STRENGTHS, *routes, "all"]
    for name in names:
        if options.only and name not in options.only:
            continue
        own, results = OWN_JUDGES[name], defaultdict(list)
        cases = itertools.product(range(trials), STRENGTHS, routes)
        for seed, (_, strength, route) in enumerate(cases, _FIRST_SEED[options.half]):
            record, played = trial(name, strength, route, seed)
            is_caught = breaks(record, own)
            if not is_caught and options.half == "tuning":
                _report(f"miss: {name}={strength}, {route}, seed {seed}, {played}", record)
            for column in (strength, route, "all"):
                results[column].append(is_caught)
                totals[column].append(is_caught)
        judge = f"`{own.judge}`: {own.kind}" if own.kind else f"`{own.judge}`"
        rows.append(
            [f"`{name}`", judge, *(_count(results[each]) for each in columns[:-1]), _share(results["all"])]
        )
    if rows:
        rows.append(["all", "", *(_share(totals[column]) for column in columns)])
        strengths = [f"strength {strength}" for strength in STRENGTHS]
        _print_table(["fault", "judge", *strengths, *routes.values(), "all"], rows)


def _print_foreign_prompts(replies: Sequence[Reply], count: int) -> None:
    """Play people's Spanish and French prompts to a golden that lists only English."""
    for language, name in (("es", "Spanish"), ("fr", "French")):
        spoken = [each for each in replies if each.source.language == language]
        long_enough = [each for each in spoken if len(each.source.text.split()) >= _FOREIGN_WORDS]
        results = []
        for reply, codec in zip(long_enough[:count], itertools.cycle(_CODECS)):
            record = judge_reply(_with_margins(reply.speech(), codec), "en", None).record
            results.append(breaks(record, OWN_JUDGES["wrong-language"]))
            if not results[-1] and reply.half == "tuning":
                _report(f"miss: wrong-language, {codec}, {_describe(reply)}", record)
        print(f"`language` broke for {_share(results)} {name} prompts of {_FOREIGN_WORDS} words or more.")


def _draw(replies: Sequence[Reply], words: range, random: np.random.Generator) -> Reply:
    fitting = [reply for reply in replies if len(reply.source.text.split()) in words]
    return fitting[random.integers(len(fitting))]


def _with_margins(audio: Audio, codec: str) -> Audio:
    return through_codec(
        Audio(np.pad(audio.samples, round(MARGIN_S * audio.rate)), audio.rate), CODECS[codec]
    )


def _describe(reply: Reply) -> str:
    return f'reply {reply.number} by {reply.source.voice} ("{reply.source.text}")'


def _report(what: str, record: CallRecord) -> None:
    heard = [turn.text for turn in record.turns_of("agent") if turn.step]
    reasons = [
        f"{each.judge}: {each.reason}" for each in record.checks if each.verdict in ("broken", "not_judged")
    ]
    print(f"{what}; heard {heard}; {'; '.join(reasons) or 'every judge held'}", file=sys.stderr, flush=True)


def _count(results: Sequence[bool]) -> str:
    return f"{sum(results)}/{len(results)}"


def _share(results: Sequence[bool]) -> str:
    return f"{_count(results)} ({np.mean(results):.1%})"


def _print_table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    for row in (headings, ["---"] * len(headings), *rows):
        print(f"| {' | '.join(row)} |")
    print(flush=True)


def main() -> None:
    tables = {"calls": calls, "codecs": codecs, "healthy": healthy}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("table", choices=tables)
    parser.add_argument("--half", choices=HALVES, default="tuning")
    parser.add_argument("--trials", type=int, help="for each fault, strength, and transport or codec")
    parser.add_argument(
        "--only", nargs="+", choices=OWN_JUDGES, metavar="FAULT", help="try only these faults"
    )
    parser.add_argument(
        "--transcribe", action="store_true", help="codecs: transcribe, in place of the known text"
    )
    parser.add_argument(
        "--quick", action="store_true", help="healthy: use the known text, and transcribe nothing"
    )
    options = parser.parse_args()
    tables[options.table](options)


if __name__ == "__main__":
    main()
