"""Counts the verdicts of the persona with no model on healthy text agents, and on their faulty twins.

    python -m benchmarks.personas
    python -m benchmarks.personas --sgd dstc8-schema-guided-dialogue/test --skip 8

`--sgd` names a split of the Schema-Guided Dialogue data set (Rastogi et al., Google, CC BY-SA 4.0), and makes agents
that say its system turns. `--show` prints each call that got a wrong verdict.
"""

import argparse
import json
import re
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tests.support.form_agents import FAULTS, MANNERS, call_form, load_forms
from tests.support.trades import transcript

VERDICTS = ("held", "broken", "not_judged")
DIALOGUES_OF_A_SERVICE = 8

Json = dict[str, Any]


def acts(turn: Json, name: str) -> list[Json]:
    return [action for action in turn["frames"][0]["actions"] if action["act"] == name]


def sgd_form(dialogue: Json, goals: dict[str, str]) -> Json | None:
    """Return the form of a dialogue in which one job is done, and the user neither refuses nor changes a value."""
    turns = dialogue["turns"]
    done = next((at for at, turn in enumerate(turns) if acts(turn, "NOTIFY_SUCCESS")), None)
    if done is None:
        return None
    told = [action for turn in turns[:done:2] for action in acts(turn, "INFORM")]
    facts = {action["slot"]: action["values"][0] for action in told}
    is_refused = any(acts(turn, act) for turn in turns[:done] for act in ("NEGATE", "NOTIFY_FAILURE"))
    if is_refused or len(facts) < len(told) or {"True", "False", "dontcare"} & set(facts.values()):
        return None
    offers = [turn for turn in turns[1:done:2] if acts(turn, "OFFER")]
    steps: list[tuple[str, str | dict[str, str]]] = []
    outcome = {}
    for turn in turns[1:done:2]:
        prompt = turn["utterance"].replace("{", "(").replace("}", ")")
        if asked := [action["slot"] for action in acts(turn, "REQUEST")]:
            if not facts.keys() >= set(asked):
                return None
            steps.append((prompt, {slot: rf"(?<!\w){re.escape(facts[slot])}(?!\w)" for slot in asked}))
            outcome |= {slot: facts[slot] for slot in asked}
        elif acts(turn, "CONFIRM") or acts(turn, "OFFER_INTENT"):
            steps.append((prompt, "^(yes|okay)"))
        elif turn in offers[-1:]:
            steps.append((prompt, "^(?!no|sorry)"))
    goal = goals[turns[done]["frames"][0]["service_call"]["method"]]
    labelled = {slot.replace("_", " "): value for slot, value in facts.items()}
    form = {"goal": goal, "facts": labelled, "outcome": outcome}
    return {**form, "steps": [*steps, f"*{turns[done]['utterance']}"]} if outcome else None


def sgd_forms(split: Path, skipped: int) -> Iterator[tuple[str, Json]]:
    """Yield each service's usable dialogues after the skipped ones. A fact's label is the name of its slot."""
    schema = json.loads((split / "schema.json").read_text())
    goals = {
        service["service_name"]: {
            intent["name"]: f"{intent['description']}." for intent in service["intents"]
        }
        for service in schema
    }
    taken: Counter[str] = Counter()
    for path in sorted(split.glob("dialogues_*.json")):
        for dialogue in json.loads(path.read_text()):
            service, *others = dialogue["services"]
            is_wanted = not others and taken[service] < skipped + DIALOGUES_OF_A_SERVICE
            if is_wanted and (form := sgd_form(dialogue, goals[service])):
                taken[service] += 1
                if taken[service] > skipped:
                    yield dialogue["dialogue_id"], form


def measure(title: str, forms: Json, show: bool) -> int:
    """Print the table, and return the number of faulty agents that held. A twin has each manner in turn."""
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for number, (name, form) in enumerate(forms.items()):
        twins = [(MANNERS[(number + at) % len(MANNERS)], fault) for at, fault in enumerate(FAULTS)]
        healthy = {}
        for manner, fault in [*((manner, None) for manner in MANNERS), *twins]:
            record = call_form(form, manner, fault)
            counts[fault or "healthy"][record.verdict] += 1
            if fault is None:
                healthy[manner] = record.verdict
            elif healthy[manner] == "held":
                counts["twins of those that held"][record.verdict] += 1
            if show and record.verdict == ("held" if fault else "broken"):
                print(f"{name}, {manner}, {fault or 'healthy'}\n{transcript(record)}\n")
    print(f"{f'{title}: {len(forms)} agents':30}" + "".join(f"{verdict:>12}" for verdict in VERDICTS))
    for row in ("healthy", *FAULTS, "twins of those that held"):
        print(f"  {row:28}" + "".join(f"{counts[row][verdict]:12}" for verdict in VERDICTS))
    return sum(counts[fault]["held"] for fault in FAULTS)


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--sgd", type=Path)
    parser.add_argument(
        "--skip", type=int, default=0, help="How many dialogues of each service to leave out."
    )
    parser.add_argument("--show", action="store_true")
    options = parser.parse_args()
    if options.sgd:
        sets = {options.sgd.name: dict(sgd_forms(options.sgd, options.skip))}
    else:
        sets = {name: load_forms(name) for name in ("fitted", "later")}
    false_passes = sum(measure(title, forms, options.show) for title, forms in sets.items())
    return 1 if false_passes else 0


if __name__ == "__main__":
    sys.exit(main())
