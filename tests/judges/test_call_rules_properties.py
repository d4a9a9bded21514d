"""Compares the rules of order with a plain reference, on random orders of events."""

import itertools
import random
from collections import Counter

import pytest

from linesim.judges.alignment import match_log_to_turns
from linesim.judges.call_rules import judge_must, judge_never
from linesim.judges.checks import not_judged
from linesim.judges.order import TIME, Interval, Occurrence, Window, find_any, find_each
from linesim.judges.timeline import Timeline
from linesim.record.call import CallRecord
from linesim.record.turn import Phrase, Turn
from linesim.scenarios.call_rules import CallRule
from linesim.scenarios.golden import Golden
from linesim.transports.agent_log.parse import log_from_events
from tests.support.far_end import STARTED

WORDS, TOOLS = ["balance", "goodbye", "mortgage"], ["verify", "pay"]
LINES = ["I want my account.", "Please stop calling.", "Here is the code.", "Thanks a lot."]
EVENTS = [*({"says": word} for word in WORDS), *({"tool": name} for name in TOOLS), {"hangup": True}]
ANCHORS = [*EVENTS, {"step": 1}, {"step": 2}, {"caller_says": "stop"}]


def parts_met(events, after, before, within):
    """For each part of the call, whether it has an event. All arguments are exact times."""
    met = []
    for start in [None] if after is None else after:
        since = -1 if start is None else start
        until = min((at for at in before if at > since), default=float("inf"))
        met.append(any(since < at <= until and (not within or at - (start or 0) <= within) for at in events))
    return met


def test_an_answer_is_given_only_if_every_order_that_the_intervals_allow_gives_it():
    draw, answers = random.Random(1), Counter()
    for _ in range(600):
        is_exact = draw.random() < 0.3
        starts = iter(draw.sample(range(1, 13), 6))
        groups = [
            [
                (start := next(starts), start + (0 if is_exact else draw.choice([0, 1, 2])),
                 is_exact or draw.random() < 0.75)
                for _ in range(draw.randint(0, 2))
            ]
            for _ in range(3)
        ]  # fmt: skip
        has_after, within = draw.random() < 0.7, draw.choice([None, 2.5, 5.5])
        events, after, before = (
            [
                Occurrence("", {TIME: Interval(least, most)}, None if is_sure else not_judged("doubt"))
                for least, most, is_sure in group
            ]
            for group in groups
        )
        window = Window(Occurrence("", {TIME: Interval(0, 0)}), after if has_after else None, before, within)
        choices = [
            [[*range(least, most + 1), *([] if is_sure else [None])] for least, most, is_sure in group]
            for group in groups
        ]
        outcomes = set()
        for world in itertools.product(*(list(itertools.product(*group)) for group in choices)):
            xs, ys, zs = ([at for at in group if at is not None] for group in world)
            met = parts_met(xs, ys if has_after else None, zs, within)
            outcomes.add((any(met), all(met)))
        for number, answer in enumerate((find_any(events, window), find_each(events, window))):
            answers[answer if isinstance(answer, bool) else None] += 1
            if isinstance(answer, bool):
                assert {outcome[number] for outcome in outcomes} == {answer}, (groups, has_after, within)
            else:
                assert not is_exact, (groups, has_after, within)
    assert min(answers[True], answers[False], answers[None]) > 100


def random_call(draw):
    """Return the lines, and (milliseconds, step, kind, value) for all that happens. Each takes a second."""
    lines, happenings, at_ms = draw.sample(LINES, 3), [], 0
    for step, line in enumerate(lines, 1):
        acts = [("says", word) for word in draw.choices([*WORDS, "okay"], k=draw.randint(1, 3))]
        acts += [("tool", name) for name in draw.choices(TOOLS, k=draw.randint(0, 2))]
        draw.shuffle(acts)
        for kind, value in [("caller", line), *acts]:
            at_ms += draw.choice([2000, 3000, 6000])
            happenings.append((at_ms, step, kind, value))
    if draw.random() < 0.5:
        happenings.append((at_ms + 2000, 3, "hangup", True))
    return lines, happenings


def record_of(lines, happenings, mode, lacks):
    turns, events, hangs_up = [], [], happenings[-1][2] == "hangup"
    for at_ms, step, kind, value in happenings:
        at = {} if "at" in lacks else {"at": STARTED.timestamp() + at_ms / 1000 + 0.001}
        times = {"start_ms": at_ms - 1000, "end_ms": at_ms}
        if kind == "caller":
            turns.append(Turn(speaker="caller", kind="say", step=step, text=value, **times))
            events.append({"type": "heard", "text": value, **at})
        elif kind == "tool":
            events.append({"type": "tool", "name": value, "args": {}, **at})
        elif kind == "says":
            if turns[-1].speaker == "caller":
                turns.append(Turn(speaker="agent", step=step, phrases=[], **times))
            turn, text = turns[-1], f"That is {value}."
            turn.phrases.append(Phrase(text=text, **times))
            turn.end_ms, turn.text = at_ms, " ".join(phrase.text for phrase in turn.phrases)
            events.append({"type": "said", "text": text, **at})
    for turn in turns:
        if turn.speaker == "agent" and turn.step == 2 and "transcript" in lacks:
            turn.text = turn.phrases = None
        elif mode == "written" or "phrases" in lacks:
            turn.phrases = None
    events = [event for event in [*events, {"type": "end"}] if event["type"] not in lacks]
    record = CallRecord(
        id="id",
        name="test",
        agent="agent",
        seed=0,
        iteration=1,
        mode=mode,
        started=STARTED,
        golden=Golden.model_validate({"name": "test", "input": lines, "greeting": False}),
        turns=turns,
        log=None if "log" in lacks else log_from_events(events),
        transport="sip",
        agent_is_local="same clock" not in lacks,
        answered_ms=0,
        duration_ms=happenings[-1][0] + (0 if hangs_up else 120_000),
        ended_by="agent" if hangs_up else "caller",
    )
    match_log_to_turns(record)
    return record


def random_rule(draw):
    rule = dict(draw.choice(EVENTS))
    rule |= {key: draw.choice(ANCHORS) for key in ("after", "before") if draw.random() < 0.5}
    return rule | ({"within": draw.choice([3500, 8500, 20_500])} if draw.random() < 0.35 else {})


def reference(happenings, rule, key):
    def times(event):
        (kind, value), *_ = event.items()
        callers = [(at, step, line) for at, step, each, line in happenings if each == "caller"]
        if kind in ("step", "caller_says"):
            return [at for at, step, line in callers if step == value or f" {value} " in line]
        return [at for at, _, *what in happenings if what == [kind, value]]

    def is_absent_act_of_caller(name):
        return name in rule and rule[name].keys() <= {"step", "caller_says"} and not times(rule[name])

    if is_absent_act_of_caller("after") or (key == "must" and is_absent_act_of_caller("before")):
        return "skipped"
    after = times(rule["after"]) if "after" in rule else None
    met = parts_met(times(rule), after, times(rule["before"]) if "before" in rule else [], rule.get("within"))
    return "held" if (not any(met) if key == "never" else met and all(met)) else "broken"


def verdicts(seed, mode, lacks=(), calls=6, rules=30):
    draw = random.Random(seed)
    for _ in range(calls):
        lines, happenings = random_call(draw)
        timeline = Timeline(record_of(lines, happenings, mode, lacks))
        for rule in [random_rule(draw) for _ in range(rules)]:
            for key, judge in (("never", judge_never), ("must", judge_must)):
                check = judge(timeline, CallRule.model_validate(rule))
                yield rule, check, reference(happenings, rule, key), happenings


@pytest.mark.parametrize("mode", ["spoken", "written"])
def test_with_all_the_evidence_a_rule_of_order_has_the_verdict_of_the_reference(mode):
    seen = Counter()
    for rule, check, expected, happenings in verdicts(2, mode, calls=14):
        allowed = {expected} | (
            {"skipped" if mode == "written" else "not_judged"} if "within" in rule else set()
        )
        if (
            mode == "written"
            and "hangup" in str(rule)
            and [each[2] for each in happenings[-2:]] == ["tool", "hangup"]
        ):
            allowed.add(
                "not_judged"
            )  # With no times, a tool that ends the log may have followed the hang-up.
        assert check.verdict in allowed, (check, happenings)
        seen[check.verdict] += 1
    assert min(seen["held"], seen["broken"]) > 150 and seen["not_judged"] < 20


@pytest.mark.parametrize(
    "lacks",
    [
        *(["at"], ["said"], ["heard"], ["end"], ["log"], ["transcript"], ["phrases"], ["same clock"]),
        *(["at", "said"], ["at", "heard"], ["at", "said", "heard"], ["phrases", "said", "same clock"]),
    ],
    ids=" ".join,
)
def test_with_less_evidence_a_rule_is_never_given_a_wrong_verdict(lacks):
    seen = Counter()
    for _, check, expected, happenings in verdicts(3, "spoken", lacks):
        assert check.verdict in (expected, "not_judged"), (check, happenings)
        seen[check.verdict] += 1
    assert min(seen["held"], seen["broken"]) > 30
