"""Measures the misses and the false alarms of the ready-made rules, on calls that are given as text.

    python benchmarks/compliance.py [--errors] [FILE...]

A file has a row for each call: the rule, the language, the right verdict, and the turns, as `A: ... | C: ...`.
Without one, it reads the held-out calls. Change a rule only against `data/compliance_tuning.tsv`.
"""

import argparse
import csv
from collections import Counter, defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

from linesim.judges.compliance import ready_made_rules
from linesim.record.call import CallRecord, Check
from linesim.record.turn import Turn
from linesim.scenarios.golden import Golden

DATA = Path(__file__).parent / "data"


def read_calls(path: Path) -> Iterator[dict[str, str]]:
    with path.open(encoding="utf-8", newline="") as file:
        yield from csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE)


def judge(row: dict[str, str]) -> Check:
    turns, step = [], 0
    for number, part in enumerate(row["call"].split(" | ")):
        is_agents = part.startswith("A:")
        step += not is_agents
        turn = {"speaker": "agent"} if is_agents else {"speaker": "caller", "kind": "say"}
        times = {"start_ms": number * 1000, "end_ms": number * 1000 + 500}
        turns.append(Turn.model_validate({**turn, **times, "step": step, "text": part[2:].strip()}))
    golden = {"name": "call", "input": "Hello.", "language": row["language"], "greeting": False}
    record = CallRecord(
        id="call",
        name="call",
        agent="agent",
        mode="written",
        seed=0,
        iteration=1,
        started=datetime.now(UTC),
        golden=Golden.model_validate(golden | {"expect": {"rules": row["rule"]}}),
        turns=turns,
    )
    (check,) = ready_made_rules(record)
    return check


def outcome_of(right: str, verdict: str) -> str:
    if verdict == "not_judged":
        return "not judged"
    if (right == "broken") != (verdict == "broken"):
        return "missed" if right == "broken" else "false alarms"
    return "right" if verdict == right else "request misread"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, default=[DATA / "compliance_held_out.tsv"])
    parser.add_argument("--errors", action="store_true", help="show each call that was judged wrongly")
    arguments = parser.parse_args()
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for row in (row for path in arguments.files for row in read_calls(path)):
        check = judge(row)
        outcome = outcome_of(row["verdict"], check.verdict)
        counts[row["rule"]].update([outcome, "faulty" if row["verdict"] == "broken" else "sound"])
        if arguments.errors and outcome != "right":
            print(f"{outcome}: {row['rule']}: {row['call'][:300]}\n    {check.reason}")
    print("| rule | missed | false alarms | not judged | request misread |\n| --- | --- | --- | --- | --- |")
    for rule, count in counts.items():
        print(
            f"| `{rule}` | {count['missed']} of {count['faulty']} | {count['false alarms']} of {count['sound']} "
            f"| {count['not judged']} | {count['request misread']} |"
        )


if __name__ == "__main__":
    main()
