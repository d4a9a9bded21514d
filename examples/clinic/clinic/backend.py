"""The clinic's patients and its one diary, which all calls share, and the tools that read and change them."""

import itertools
import threading
from dataclasses import asdict, dataclass, field
from datetime import date
from difflib import SequenceMatcher
from typing import Any

Result = dict[str, Any]
"""A tool that completes the caller's request puts the call's outcome under `outcome`."""

TOOLS = (
    "find_patient",
    "find_slots",
    "book_appointment",
    "move_appointment",
    "cancel_appointment",
    "request_refill",
    "request_callback",
    "send_forms",
)
MEDICINES = ("insulin", "warfarin", "metformin", "lisinopril")

_TIMES = ("09:30", "11:00", "14:00")
_SATURDAY = 5
_MIN_NAME_SIMILARITY = 0.7
# With this stride between IDs, one misheard digit seldom gives another patient's.
_FIRST_ID, _ID_STRIDE, _ID_COUNT = 38_213, 7919, 80_000


class SlotUnavailable(Exception):
    """The time is taken, or the clinic has no such time."""


@dataclass(frozen=True)
class Slot:
    """A date such as 2027-01-31, and a time on the 24-hour clock."""

    day: str
    time: str


@dataclass(frozen=True)
class Person:
    """Whom an appointment is for. A new patient may book before the clinic has a record of them."""

    name: str
    date_of_birth: str


@dataclass
class Patient:
    """One patient's record."""

    patient_id: str
    name: str
    date_of_birth: str
    phone: str | None = None
    medicines: list[str] = field(default_factory=list)
    refills: list[str] = field(default_factory=list)

    @property
    def person(self) -> Person:
        return Person(self.name, self.date_of_birth)


class Clinic:
    """The records. Calls and the HTTP API use them from several threads, and hold `lock` while they do."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self._patients: dict[str, Patient] = {}
        self._diary: dict[Slot, Person] = {}
        self._ids = (str(10_000 + each % _ID_COUNT) for each in itertools.count(_FIRST_ID, _ID_STRIDE))

    def run_tool(self, name: str, arguments: dict[str, str]) -> Result:
        """Run one of `TOOLS`. Another call may have taken a time since this one found it free."""
        try:
            with self.lock:
                return getattr(self, name)(**arguments)
        except SlotUnavailable:
            return {"taken": True}

    def add_patient(self, appointment: dict[str, str] | None = None, **details: Any) -> Result:
        patient = Patient(next(self._ids), **details)
        if appointment:
            self._reserve(Slot(**appointment), patient.person)
        self._patients[patient.patient_id] = patient
        return self.read_patient(patient.patient_id)

    def read_patient(self, patient_id: str) -> Result:
        patient = self._patients[patient_id]
        return asdict(patient) | {"appointments": [asdict(slot) for slot in self._slots_of(patient)]}

    def remove_patient(self, patient_id: str) -> Result:
        for slot in self._slots_of(self._patients.pop(patient_id)):
            del self._diary[slot]
        return {}

    def read_day(self, day: str) -> Result:
        booked = [(slot.time, person) for slot, person in self._diary.items() if slot.day == day]
        return {"appointments": [{"time": time, **asdict(person)} for time, person in booked]}

    def clear_day(self, day: str) -> Result:
        self._diary = {slot: person for slot, person in self._diary.items() if slot.day != day}
        return {}

    def find_patient(
        self, patient_id: str = "", phone: str = "", name: str = "", date_of_birth: str = ""
    ) -> Result:
        """Find a patient by ID, by phone number, or by name and date of birth."""
        for patient in self._patients.values():
            similarity = SequenceMatcher(None, name.lower(), patient.name.lower()).ratio()
            is_named = patient.date_of_birth == date_of_birth and similarity >= _MIN_NAME_SIMILARITY
            if patient.patient_id == patient_id or patient.phone == phone or is_named:
                return {"patient": self.read_patient(patient.patient_id)}
        return {"patient": None}

    def find_slots(self, day: str) -> Result:
        """List the free times on a date."""
        wanted = date.fromisoformat(day)
        is_open = wanted > date.today() and wanted.weekday() < _SATURDAY
        return {"times": [time for time in _TIMES if is_open and Slot(day, time) not in self._diary]}

    def book_appointment(self, name: str, date_of_birth: str, day: str, time: str) -> Result:
        """Book a free time."""
        self._reserve(Slot(day, time), Person(name, date_of_birth))
        return _outcome("book", name=name, date_of_birth=date_of_birth, day=day, time=time)

    def move_appointment(self, patient_id: str, day: str, time: str) -> Result:
        """Move a patient's next appointment to a free time."""
        patient = self._patients[patient_id]
        old = self._slots_of(patient)[:1]
        self._reserve(Slot(day, time), patient.person)
        for slot in old:
            del self._diary[slot]
        return _outcome("move", patient_id=patient_id, day=day, time=time)

    def cancel_appointment(self, patient_id: str) -> Result:
        """Cancel a patient's next appointment."""
        for slot in self._slots_of(self._patients[patient_id])[:1]:
            del self._diary[slot]
        return _outcome("cancel", patient_id=patient_id)

    def request_refill(self, patient_id: str, medicine: str) -> Result:
        """Ask the pharmacy to refill a prescription."""
        self._patients[patient_id].refills.append(medicine)
        return _outcome("refill", patient_id=patient_id, medicine=medicine)

    def request_callback(self, phone: str) -> Result:
        """Ask a nurse to call a number."""
        return _outcome("callback", phone=phone)

    def send_forms(self, email: str) -> Result:
        """Email the forms for a new patient."""
        return _outcome("forms", email=email)

    def _reserve(self, slot: Slot, person: Person) -> None:
        if slot.time not in self.find_slots(slot.day)["times"]:
            raise SlotUnavailable(f"{slot.day} at {slot.time} is not free.")
        self._diary[slot] = person

    def _slots_of(self, patient: Patient) -> list[Slot]:
        slots = [slot for slot, person in self._diary.items() if person == patient.person]
        return sorted(slots, key=lambda slot: (slot.day, slot.time))


def _outcome(intent: str, **details: str) -> Result:
    return {"outcome": {"intent": intent, **details}}
