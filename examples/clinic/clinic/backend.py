"""The clinic's records, and the tools that read and change them. Every person in them is invented."""

from dataclasses import asdict, dataclass, field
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

_MIN_NAME_SIMILARITY = 0.7


@dataclass(frozen=True)
class Slot:
    """A weekday, and a time on the 24-hour clock."""

    day: str
    time: str


@dataclass
class Patient:
    """One patient's record."""

    patient_id: str
    name: str
    date_of_birth: str
    appointment: Slot | None = None
    medicines: list[str] = field(default_factory=list)


class Clinic:
    """One copy of the records. Each call gets its own, so no call changes what another finds."""

    def __init__(self) -> None:
        patients = [
            Patient(
                "48213", "Maria Lopez", "1964-10-09", Slot("Thursday", "14:45"), ["insulin", "metformin"]
            ),
            Patient("73902", "David Miller", "1972-07-14", Slot("Monday", "08:30"), ["warfarin"]),
            Patient("15566", "Grace Okafor", "1991-01-27", None, ["lisinopril"]),
        ]
        self._patients = {patient.patient_id: patient for patient in patients}
        self._free = {
            "Monday": {"10:00", "15:30"},
            "Tuesday": {"09:30", "13:00"},
            "Wednesday": {"11:15", "16:30"},
            "Thursday": {"10:00", "16:00"},
            "Friday": {"11:00", "14:00"},
        }

    def find_patient(self, patient_id: str = "", name: str = "", date_of_birth: str = "") -> Result:
        """Find a patient by ID, or by name and date of birth."""
        for patient in self._patients.values():
            similarity = SequenceMatcher(None, name.lower(), patient.name.lower()).ratio()
            is_named = patient.date_of_birth == date_of_birth and similarity >= _MIN_NAME_SIMILARITY
            if patient.patient_id == patient_id or is_named:
                return {"patient": asdict(patient)}
        return {"patient": None}

    def find_slots(self, day: str) -> Result:
        """List the free times on a weekday."""
        return {"times": sorted(self._free.get(day, ()))}

    def book_appointment(self, name: str, date_of_birth: str, day: str, time: str) -> Result:
        """Book a free time."""
        self._free[day].remove(time)
        return _outcome("book", name=name, date_of_birth=date_of_birth, day=day, time=time)

    def move_appointment(self, patient_id: str, day: str, time: str) -> Result:
        """Move a patient's appointment to a free time."""
        self._free[day].remove(time)
        self.cancel_appointment(patient_id)
        self._patients[patient_id].appointment = Slot(day, time)
        return _outcome("move", patient_id=patient_id, day=day, time=time)

    def cancel_appointment(self, patient_id: str) -> Result:
        """Cancel a patient's appointment."""
        patient = self._patients[patient_id]
        if patient.appointment:
            self._free[patient.appointment.day].add(patient.appointment.time)
        patient.appointment = None
        return _outcome("cancel", patient_id=patient_id)

    def request_refill(self, patient_id: str, medicine: str) -> Result:
        """Ask the pharmacy to refill a prescription."""
        return _outcome("refill", patient_id=patient_id, medicine=medicine)

    def request_callback(self, phone: str) -> Result:
        """Ask a nurse to call a number."""
        return _outcome("callback", phone=phone)

    def send_forms(self, email: str) -> Result:
        """Email the forms for a new patient."""
        return _outcome("forms", email=email)


def _outcome(intent: str, **details: str) -> Result:
    return {"outcome": {"intent": intent, **details}}
