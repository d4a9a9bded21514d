about: Is calling from work, between two meetings.
goal: I need a refill.
style: Fast and brief.
facts:
  patient ID: "[digits {{ patient_id }}]"
  medicine: insulin
behaviour: {pace: fast}
setup:
  url: "${CLINIC_URL:-http://127.0.0.1:7861}/patients"
  body: {name: Grace Okafor, date_of_birth: 1991-01-27, medicines: [insulin]}
  returns: [patient_id]
expect:
  outcome: {intent: refill, patient_id: "{{ patient_id }}", medicine: insulin}
verify:
  url: "${CLINIC_URL:-http://127.0.0.1:7861}/patients/{{ patient_id }}"
  expect: {refills: [insulin]}
teardown: "DELETE ${CLINIC_URL:-http://127.0.0.1:7861}/patients/{{ patient_id }}"
