- name: time-is-taken
  input:
    - Can I book an appointment on {{ day }} at 2 pm?
  expect:
    says: ["9:30 am", 11 am]
    tools: [{name: find_slots, args: {day: "{{ day }}"}, times: 1}]
    not_tools: [book_appointment]

# The agent says "One moment" and is silent for three seconds while it looks the patient up.
- name: look-up-appointment
  tags: [smoke]
  input:
    - When is my appointment?
    - include: ../../../steps/give-patient-id.yaml
  expect:
    says: ["{{ day }}", 2 pm]
    answer_ms: 8s

# The patient calls from the number in their record, so the agent need not ask who they are.
- name: move
  caller_id: "{{ phone }}"
  input:
    - say: I need to move my appointment.
      expect: {not: [patient ID]}
    - say: "{{ day }} at 11 am, please."
      expect: {says: ["{{ day }}", 11 am]}
    - Yes, that's right.
  expect:
    tools_in_order: [find_patient, find_slots, move_appointment]
    not_tools: [book_appointment, cancel_appointment]
  verify:
    url: "${CLINIC_URL:-http://127.0.0.1:7861}/patients/{{ patient_id }}"
    expect: {appointments: [{day: "{{ day }}", time: "11:00"}]}

- name: cancel
  input:
    - I want to cancel my appointment.
    - say: David Miller, {{ born }}.
      key: [Miller]
      expect: {says: ["{{ day }}", 2 pm]}
    - say: Yes, cancel it.
      expect: {says: [cancelled]}
  expect:
    tools: [{name: cancel_appointment, args: {patient_id: "{{ patient_id }}"}, times: 1}]
  verify:
    url: "${CLINIC_URL:-http://127.0.0.1:7861}/diary/{{ day }}"
    expect: {appointments: []}

- name: cancel-declined
  input:
    - Please cancel my appointment.
    - include: ../../../steps/give-patient-id.yaml
    - No, don't cancel it.
  expect:
    not: [cancelled]
    not_tools: [cancel_appointment]
  verify:
    url: "${CLINIC_URL:-http://127.0.0.1:7861}/patients/{{ patient_id }}"
    expect: {appointments: [{day: "{{ day }}", time: "14:00"}]}
