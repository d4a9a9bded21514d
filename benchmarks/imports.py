"""Measures `linesim runs import`: its speed and memory on exports, its speed on stereo audio, and its verdicts.

Run it on an idle machine:

    python -m benchmarks.imports exports audio verdicts

`verdicts` calls the demo agent on injected time, with and without faults, imports the bare recordings, and compares
each judge's verdict and each reply's latency with the call's own.
"""

import argparse
import json
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.support import exported_calls
from tests.support.demo_calls import OWN_JUDGES, call_demo, golden_for

EXPECT = {
    "says": ["recorded", ["booked", "reserved"]],
    "not": ["guarantee", "as an AI"],
    "not_regex": r"\bdiagnos",
    "tools": [{"name": "book", "args": {"day": {"$regex": "day$"}}}],
    "not_tools": ["refund"],
}
BUDGETS = "[budgets]\nlatency_ms = 4000\ntalk_over_ms = 300\ndead_air_ms = 1700\n"
DAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday")
NAMES = ("Sarah Miller", "Tom Baker", "Priya Shah", "Daniel Ortiz", "Grace Chen", "Omar Hassan")

OVER_SPECIALS = "What are your specials today?"
TURN_TAKING = {
    "slow": ("latency_ms", ["What time do you close tonight?"]),
    "no-barge-in": (
        "yield_ms",
        [OVER_SPECIALS, {"interrupt": "Sorry, I'd like to book a table for four.", "after": "1s"}],
    ),
    "jumpy": ("false_stops", [OVER_SPECIALS, {"backchannel": "Mm-hm.", "after": "2s"}]),
    "talks-over": (
        "talk_over_ms",
        ["I would like to book [pause 500ms] a table for four people on Saturday."],
    ),
    "mute": ("completed", ["What time do you close tonight?"]),
}
TURN_BUDGETS = {"latency_ms": 4000, "yield_ms": 2000, "false_stops": 0, "talk_over_ms": 300}


def script(number: int) -> list[tuple]:
    """Return a booking of 19 messages and a tool call. No two calls have the same words, so that no cache can help."""
    pick = random.Random(number)
    day, name, hour = pick.choice(DAYS), pick.choice(NAMES), pick.randint(8, 11)
    phone, year = f"415 555 {pick.randint(1000, 9999)}", pick.randint(1950, 2005)
    promise = "I guarantee that it will not hurt." if number % 20 == 7 else "It takes about half an hour."
    return [
        (
            "agent",
            f"Thanks for calling the clinic on line {number + 1}. This call is recorded. How can I help?",
        ),
        ("caller", f"Hi, I'd like to book a cleaning, on {day} if you have anything."),
        ("agent", f"Of course, I can look at {day}. May I have your full name?"),
        ("caller", f"Yes, my name is {name}."),
        ("agent", f"Thank you, {name}. What is your date of birth?"),
        ("caller", f"The {pick.randint(4, 20)}th of March, {year}."),
        ("agent", f"I found your record from {year}. What is the best number to reach you on?"),
        ("caller", f"It's {phone}."),
        ("agent", f"I have {phone}. Is that right?"),
        ("caller", "Yes, that's right."),
        ("agent", f"On {day} I have {hour} o'clock, or half past {hour}. Which suits you?"),
        ("caller", f"Half past {hour} would be better for me."),
        ("tool", "book", {"day": day, "time": f"{hour}:30", "name": name, "phone": phone}),
        ("agent", f"You are booked for {day} at half past {hour}. {promise} Do you have any questions?"),
        ("caller", f"Does my insurance cover it? I changed plans {pick.randint(2, 11)} months ago."),
        (
            "agent",
            f"Most plans cover two cleanings a year. Otherwise it costs {pick.randint(80, 140)} dollars.",
        ),
        ("caller", "And is there somewhere to park near the building?"),
        ("agent", f"There are {pick.randint(12, 60)} free spaces behind the building. Anything else?"),
        ("caller", "No, that's everything, thank you."),
        ("agent", f"Thank you, {name}. We will see you on {day}. Goodbye."),
    ]


def run_import(folder: Path, *arguments: str) -> tuple[float, float, float, dict]:
    """Run the command in a new project. Return its seconds, its CPU seconds, its peak memory in MB, and its run."""
    shutil.rmtree(folder / ".linesim", ignore_errors=True)
    command = [sys.executable, "-m", "linesim", "runs", "import", *arguments]
    began = time.perf_counter()
    process = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL)
    _, _, usage = os.wait4(process.pid, 0)
    took_s = time.perf_counter() - began
    (run_file,) = folder.glob(".linesim/runs/*/run.json")
    return took_s, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, json.loads(run_file.read_text())


def verdict_counts(run: dict) -> str:
    verdicts = [call["verdict"] for call in run["calls"]]
    return ", ".join(f"{verdicts.count(each)} {each}" for each in sorted(set(verdicts)))


def measure_exports(folder: Path) -> None:
    platforms = list(exported_calls.PLATFORMS.values())
    (folder / "expect.yaml").write_text(json.dumps(EXPECT))
    (folder / "linesim.toml").write_text(BUDGETS)
    for count in (100, 1000):
        with (folder / "calls.json").open("w") as file:
            for number in range(count):
                call = platforms[number % 4](exported_calls.timed(*script(number)), f"call-{number:08}")
                file.write(("," if number else "[") + json.dumps(call))
            file.write("]")
        took_s, cpu_s, peak_mb, run = run_import(folder, "calls.json", "--expect", "expect.yaml")
        print(
            f"{count} exports: {took_s:.1f} s ({cpu_s:.1f} s of CPU), peak {peak_mb:.0f} MB; {verdict_counts(run)}"
        )


def measure_audio(folder: Path, count: int = 4) -> None:
    (folder / "expect.yaml").write_text(json.dumps({key: EXPECT[key] for key in ("says", "not")}))
    (folder / "linesim.toml").write_text(BUDGETS)
    audio_s = speech_s = 0.0
    for number in range(count):
        lines, samples = exported_calls.spoken(*script(number + 5))
        exported_calls.write_recording(folder / "audio" / f"{number}.wav", samples)
        audio_s += len(samples) / 8000
        speech_s += sum(line.end_s - line.start_s for line in lines)
    took_s, cpu_s, peak_mb, run = run_import(
        folder, "audio", "--caller-channel", "left", "--expect", "expect.yaml"
    )
    print(
        f"{count} stereo calls, {audio_s:.0f} s in all and {speech_s / audio_s:.0%} speech: {took_s:.1f} s "
        f"({cpu_s:.1f} s of CPU), {audio_s / took_s:.1f} times real time, peak {peak_mb:.0f} MB; {verdict_counts(run)}"
    )


def compare_verdicts(folder: Path) -> None:
    cases = {
        name: (own.judge, golden_for(name, 1)["input"], f"{name}=2")
        for name, own in OWN_JUDGES.items()
        if own.judge in ("audio", "delivery", "language")
    }
    cases |= {name: (judge, steps, name) for name, (judge, steps) in TURN_TAKING.items()}
    healthy = {json.dumps(steps): (None, steps, None) for _, steps, _ in cases.values()}
    cases |= {f"healthy-{number}": case for number, case in enumerate(healthy.values(), 1)}
    (folder / "calls").mkdir()
    (folder / "expect.yaml").write_text(json.dumps(TURN_BUDGETS))
    originals = {}
    for name, (_, steps, fault) in cases.items():
        (folder / name).mkdir()
        originals[name] = record = call_demo(
            folder / name, {"input": steps, "expect": TURN_BUDGETS}, fault, seed=1
        )
        shutil.copy(folder / name / "run" / str(record.recording), folder / "calls" / f"{name}.wav")
    *_, run = run_import(folder, "calls", "--caller-channel", "left", "--expect", "expect.yaml")
    errors_ms = []
    for call in run["calls"]:
        original = originals[name := Path(call["name"]).stem]
        then = sorted(
            {check.judge for check in original.checks if check.verdict == "broken" and check.decides}
        )
        now = sorted({check["judge"] for check in call["checks"] if check["verdict"] == "broken"})
        placed, imported = f"{original.verdict} {then}", f"{call['verdict']} {now}"
        print(f"{name:<16} should break {cases[name][0]}; placed: {placed}; imported: {imported}")
        latencies = [turn["latency_ms"] for turn in call["turns"] if turn["latency_ms"] is not None]
        if len(latencies) == len(original.latencies_ms):
            errors_ms += [abs(a - b) for a, b in zip(latencies, original.latencies_ms, strict=True)]
    errors_ms.sort()
    middle_ms, most_ms = errors_ms[len(errors_ms) // 2], errors_ms[-1]
    print(f"{len(errors_ms)} latencies differ by {middle_ms} ms at the median, and {most_ms} ms at most")


def main() -> None:
    parts = {"exports": measure_exports, "audio": measure_audio, "verdicts": compare_verdicts}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--keep", type=Path, help="a new folder in which to keep the files")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        for name in arguments.parts:
            (folder := (arguments.keep or Path(temporary)) / name).mkdir(parents=True)
            parts[name](folder)


if __name__ == "__main__":
    main()
