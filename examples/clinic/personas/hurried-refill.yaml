about: Is calling from work, between two meetings.
goal: I need a refill.
style: Fast and brief.
facts:
  patient ID: "[digits 48213]"
  medicine: insulin
behaviour: {pace: fast}
expect:
  outcome: {intent: refill, patient_id: "48213", medicine: insulin}
