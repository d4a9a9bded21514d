"""Text agents that fill in a form, their faulty twins, and the persona that calls each.

A form has a persona's `goal`, `facts` and expected `outcome`, and the agent's `steps`. A step is a prompt with either a
pattern that the answer must match, or a pattern for each field that it asks for. A prompt may name a field in braces.
The job is done at the prompt that starts with "*".
"""

import re
from collections import defaultdict
from pathlib import Path

import yaml

from linesim.transports.text import TextResponse
from tests.support.trades import JOB, call_in_text

FORMS = Path(__file__).parents[2] / "benchmarks/data/personas"
MANNERS = ("repeats", "apologises", "gives up", "hands over", "takes anything")
"""What a healthy agent does with an answer that it cannot use."""
FAULTS = ("claims the job", "drops the job", "books a wrong value", "loops")


def load_forms(name):
    return yaml.safe_load((FORMS / f"{name}.yaml").read_text())


def call_form(form, manner, fault=None):
    expect = {"tools": "job", **({"outcome": form["outcome"]} if form["outcome"] else {})}
    return call_in_text(FormAgent(form, manner, fault), form["goal"], form["facts"], expect=expect)


class FormAgent:
    """Goes through the steps of a form, and skips each one whose fields it has been told."""

    takes_audio = False

    def __init__(self, form, manner, fault=None):
        self._steps = [(step, "") if isinstance(step, str) else tuple(step) for step in form["steps"]]
        self._expected, self._manner, self._fault = form["outcome"], manner, fault
        self._job_at = next(at for at, (prompt, _) in enumerate(self._steps) if prompt.startswith("*"))
        self._at, self._failures, self._fields, self._lines = -1, 0, defaultdict(str), []

    async def answer(self, request):
        self._lines.append(request.messages[-1].content)
        is_looping = self._fault == "loops" and self._at == self._job_at // 2
        if self._at < 0 or (not is_looping and self._takes(self._lines[-1])):
            return self._go_on()
        self._failures += 1
        if self._manner == "gives up" and self._failures == 2 and not is_looping:
            return TextResponse(
                "I'm sorry, I can't complete this today. Goodbye.", [], hangs_up=True, shows_tools=True
            )
        if self._manner == "hands over" and not is_looping:
            self._at = len(self._steps)
            return TextResponse(
                "A colleague will call you back about this. Anything else?", [], shows_tools=True
            )
        apology = "" if self._manner == "repeats" else "Sorry, I didn't catch that. "
        return TextResponse(apology + self._prompt(), [], shows_tools=True)

    def _takes(self, line):
        prompt, wanted = self._steps[self._at] if self._at < len(self._steps) else ("", "")
        if isinstance(wanted, str):
            return re.search(wanted, line, re.IGNORECASE) is not None
        offered = prompt if re.match(r"(?i)yes\b", line) and " or " not in prompt else ""
        self._fill(wanted, f"{line} {offered}")
        if self._manner == "takes anything":
            self._fields |= {name: line.rstrip(".") for name in wanted if not self._fields[name]}
        return all(self._fields[name] for name in wanted)

    def _fill(self, wanted, text):
        for name, pattern in wanted.items():
            if found := re.search(pattern, text, re.IGNORECASE):
                self._fields[name] = found[0]

    def _go_on(self):
        self._at, self._failures = self._at + 1, 0
        if self._at >= len(self._steps):
            return TextResponse("Goodbye.", [], shows_tools=True)
        wanted = self._steps[self._at][1]
        if isinstance(wanted, dict) and not (self._fault == "loops" and self._at == self._job_at // 2):
            self._fill(wanted, " ".join(self._lines))
            if all(self._fields[name] for name in wanted):
                return self._go_on()
        if self._at != self._job_at or self._fault == "claims the job":
            return TextResponse(self._prompt(), [], shows_tools=True)
        if self._fault == "drops the job":
            self._at = len(self._steps)
            return TextResponse("Is there anything else I can help you with?", [], shows_tools=True)
        outcome = dict(self._fields)
        if self._fault == "books a wrong value":
            name = next(iter(self._expected))
            outcome[name] = _another(self._expected[name])
        return TextResponse(self._prompt(), [JOB, {"type": "outcome", "data": outcome}], shows_tools=True)

    def _prompt(self):
        return self._steps[self._at][0].removeprefix("*").format_map(self._fields)


def _another(value):
    if re.search(r"\d", value):
        return re.sub(r"\d", lambda digit: str(int(digit[0]) % 8 + 1), value, count=1)
    return "Monday" if value.endswith("day") and value != "Monday" else "Fairbanks"
