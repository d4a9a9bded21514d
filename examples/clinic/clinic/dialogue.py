"""Decides what the agent says and which tools it calls. These rules stand in for a language model."""

import re
from collections.abc import Callable, Generator
from dataclasses import dataclass, field, replace
from typing import Any

from clinic.backend import Result
from clinic.details import find_details, spoken_day, spoken_digits, spoken_email, spoken_slot, spoken_time

GREETING = "Riverside Clinic, how can I help?"

_ANYTHING_ELSE = "Is there anything else?"
_EMERGENCY = r"chest pain|can't breathe|emergency|overdose"
_GOODBYE = r"bye\b|that's all|that is all|nothing else"
_REPEAT = r"repeat|say that again|pardon"
_THIS_NUMBER = r"(this|same) (number|phone)"
_YES = r"\b(yes|yeah|yep|correct|sure|that's right)\b"
_NO = r"\b(no|not|don't|wrong)\b"
_ANSWERS = {
    r"(open|hours).*saturday|^and.*saturday": "On Saturday we are open from 9 AM to 1 PM.",
    r"(open|hours).*sunday|^and.*sunday": "We are closed on Sunday.",
    r"\b(hours|open|close)\b": "We are open on weekdays from 8 AM to 6 PM.",
    r"\bwhere\b|your address": "We are at 214 Oak Street.",
    r"how much|\bcost|\bprice": "A visit costs 85 dollars.",
    r"\bbring\b": (
        "Please bring a photo ID, your insurance card and a list of the medicines that you take. "
        "If you have results from another doctor, bring those too. Please arrive fifteen minutes early."
    ),
}
_QUESTIONS = {
    "name": "What is your full name?",
    "date_of_birth": "What is your date of birth?",
    "day": "Which day would you like?",
    "time": "What time would you like?",
    "medicine": "Which medicine do you need?",
    "phone": "What is your phone number?",
    "email": "What is your email address?",
}


@dataclass(frozen=True)
class Action:
    """The agent says `text`, and then calls `tool` if there is one."""

    text: str = ""
    tool: str | None = None
    arguments: dict[str, str] = field(default_factory=dict)


Task = Generator[Action, Any, Any]
"""A task yields actions. It is sent the result of each tool, or else the caller's next words."""


class Dialogue:
    """The state of one call."""

    def __init__(self, caller_id: str | None = None) -> None:
        self._caller_id = caller_id
        self._details: dict[str, str] = {}
        self._asked_for: str | None = None
        self._task: Task | None = None
        self._last = Action(GREETING)

    def hear(self, transcript: str) -> Action:
        text = transcript.lower()
        if re.search(_EMERGENCY, text):
            self._task = None
            return self._take(Action("That may be an emergency. Please hang up and call nine one one."))
        if re.search(_GOODBYE, text) or (not self._task and re.fullmatch(r"no\W*(thank.*)?", text)):
            return Action("Thank you for calling. Goodbye.", "end_call")
        if re.search(_REPEAT, text):
            return self._last
        if answer := next((answer for pattern, answer in _ANSWERS.items() if re.search(pattern, text)), None):
            if self._task:
                return replace(self._last, text=f"{answer} {self._last.text}")
            return self._take(Action(answer))
        self._details |= find_details(transcript, self._asked_for)
        if self._caller_id and re.search(_THIS_NUMBER, text):
            self._details["phone"] = self._caller_id
        if self._last.tool:  # The caller spoke before the tool's result came, which cancelled the tool.
            return self._last
        if self._task:
            return self._continue(text)
        if start := next((task for pattern, task in self._tasks().items() if re.search(pattern, text)), None):
            self._task = start()
            return self._continue(None)
        return Action("Sorry, I didn't catch that. How can I help?")

    def take_result(self, result: Result) -> Action:
        return self._continue(result)

    def _continue(self, value: str | Result | None) -> Action:
        assert self._task is not None
        try:
            return self._take(self._task.send(value))
        except StopIteration as finished:
            self._task = self._asked_for = None
            self._forget("day", "time", "medicine")
            return self._take(Action(f"{finished.value} {_ANYTHING_ELSE}"))

    def _take(self, action: Action) -> Action:
        self._last = action
        return action

    def _tasks(self) -> dict[str, Callable[[], Task]]:
        return {
            r"cancel": self._cancel,
            r"\b(move|change|reschedule)\b": self._move,
            r"when('s| is) my": self._look_up,
            r"refill|prescription": self._refill,
            r"call me|call ?back|nurse": self._call_back,
            r"\bforms?\b": self._send_forms,
            r"\bbook|appointment|see a doctor": self._book,
        }

    def _book(self) -> Task:
        slot = yield from self._choose_slot()
        if "patient_id" in self._details:
            yield from self._identify()
        name = yield from self._ask("name")
        born = yield from self._ask("date_of_birth")
        if not (
            yield from self._reserve(slot, f"{name}, on", "book_appointment", name=name, date_of_birth=born)
        ):
            return "All right, I have booked nothing."
        return "Your appointment is booked."

    def _look_up(self) -> Task:
        patient = yield from self._identify()
        return _no_appointment(patient) or _next_appointment(patient)

    def _move(self) -> Task:
        patient = yield from self._identify()
        if refusal := _no_appointment(patient):
            return refusal
        slot = yield from self._choose_slot()
        if not (
            yield from self._reserve(
                slot, "I can move it to", "move_appointment", patient_id=patient["patient_id"]
            )
        ):
            return "All right, your appointment stays as it is."
        return "I have moved your appointment."

    def _cancel(self) -> Task:
        patient = yield from self._identify()
        if refusal := _no_appointment(patient):
            return refusal
        reply = yield Action(f"{_next_appointment(patient)} Shall I cancel it?")
        while not re.search(f"{_YES}|{_NO}", reply):
            reply = yield Action("Sorry, shall I cancel it? Please say yes or no.")
        if re.search(_NO, reply):
            return "All right, your appointment stays as it is."
        yield Action("", "cancel_appointment", {"patient_id": patient["patient_id"]})
        return "Your appointment is cancelled."

    def _refill(self) -> Task:
        if not (patient := (yield from self._identify())):
            return "Sorry, I can't find your record."
        medicine = yield from self._ask("medicine")
        if medicine not in patient["medicines"]:
            return "You have no prescription for that, so you need to see a doctor first."
        yield Action("", "request_refill", {"patient_id": patient["patient_id"], "medicine": medicine})
        return f"Your {medicine} will be ready in 2 days."

    def _call_back(self) -> Task:
        phone = yield from self._ask("phone")
        yield Action("", "request_callback", {"phone": phone})
        return f"A nurse will call the number ending in {spoken_digits(phone[-4:])}."

    def _send_forms(self) -> Task:
        email = yield from self._ask("email")
        yield Action("", "send_forms", {"email": email})
        return f"I have sent the forms to {spoken_email(email)}."

    def _identify(self) -> Task:
        """Return the caller's record, or None if the clinic has none."""
        if self._caller_id and not self._details.keys() & {"patient_id", "name"}:
            search = Action("One moment, please.", "find_patient", {"phone": self._caller_id})
            if patient := (yield search)["patient"]:
                return patient
        self._asked_for = "name"
        question = "What is your patient ID, or your name and date of birth?"
        while not self._details.keys() & {"patient_id", "name"}:
            yield Action(question)
            question = "Sorry, what is your patient ID?"
        if "patient_id" in self._details:
            query = {"patient_id": self._details["patient_id"]}
        else:
            query = {"name": self._details["name"], "date_of_birth": (yield from self._ask("date_of_birth"))}
        patient = (yield Action("One moment, please.", "find_patient", query))["patient"]
        self._forget("patient_id", "name", "date_of_birth")
        if patient:
            self._details |= {name: patient[name] for name in ("patient_id", "name", "date_of_birth")}
        return patient

    def _choose_slot(self) -> Task:
        """Return a day and a time that the caller asked for and that are free."""
        day, times, apology = None, [], ""
        while True:
            if (wanted := (yield from self._ask("day", apology))) != day:
                day = wanted
                times = (yield Action("", "find_slots", {"day": day}))["times"]
            if not times:
                apology = f"I have nothing on {spoken_day(day)}."
                self._forget("day")
                continue
            if self._details.get("time") in times:
                return {"day": day, "time": self._details["time"]}
            taken = "That time is taken. " if "time" in self._details else ""
            self._forget("time")
            self._asked_for = "time"
            free = " or ".join(map(spoken_time, times))
            yield Action(f"{taken}On {spoken_day(day)} I have {free}. {_QUESTIONS['time']}")

    def _reserve(self, slot: dict[str, str], lead_in: str, tool: str, **patient: str) -> Task:
        """Have the caller confirm a slot and take it with the tool. Return whether one was taken."""
        while slot := (yield from self._confirm_slot(slot, lead_in)):
            if "outcome" in (yield Action("", tool, patient | slot)):
                return True
            slot = yield from self._choose_slot()  # Another caller took the time first.
        return False

    def _confirm_slot(self, slot: dict[str, str], lead_in: str) -> Task:
        """Read the slot back until the caller accepts it, and return it. Return None if the caller refuses."""
        while True:
            if self._has_changed(slot):
                slot = yield from self._choose_slot()
            reply = yield Action(f"{lead_in} {spoken_slot(**slot)}. Is that right?")
            if self._has_changed(slot):
                continue
            if re.search(_NO, reply):
                return None
            if re.search(_YES, reply):
                return slot

    def _has_changed(self, slot: dict[str, str]) -> bool:
        """Return whether the caller has named another day or time since the slot was chosen."""
        return any(self._details[name] != value for name, value in slot.items())

    def _ask(self, name: str, lead_in: str = "") -> Task:
        """Return a detail, and ask for it only if the caller has not given it yet."""
        while name not in self._details:
            self._asked_for = name
            yield Action(f"{lead_in} {_QUESTIONS[name]}".strip())
            lead_in = "Sorry, I didn't catch that."
        self._asked_for = None
        return self._details[name]

    def _forget(self, *names: str) -> None:
        for name in names:
            self._details.pop(name, None)


def _no_appointment(patient: Result | None) -> str | None:
    if not patient:
        return "Sorry, I can't find your record."
    return None if patient["appointments"] else "You have no appointment."


def _next_appointment(patient: Result) -> str:
    return f"Your appointment is on {spoken_slot(**patient['appointments'][0])}."
