- name: book
  tags: [smoke]
  facts: {name: Anna Walker}
  input:
    - I'd like to book an appointment on Tuesday at 9:30 am.
    - say: Anna Walker, born March 3, 1985.
      key: [Walker]
      expect: {says: [Tuesday, "9:30 am"]}
    - Yes, that's right.
  expect:
    tools:
      - {name: book_appointment, args: {name: Anna Walker, date_of_birth: "March 3, 1985"}, times: 1}
    outcome: {intent: book, day: Tuesday, time: "9:30 am"}

- name: book-with-spelled-name
  input:
    - Can I see a doctor on Friday at 2 pm?
    - My name is Tom Hale, [spell Hale].
    - June 21, 1990.
    - Yes, please.
  expect:
    outcome: {intent: book, name: Tom Hale, date_of_birth: 1990-06-21, day: Friday, time: "14:00"}

- name: book-with-correction
  input:
    - I'd like an appointment on Monday at 10 am. My patient ID is [digits 48213].
    - say: No, make it Thursday.
      key: [Thursday]
      expect: {says: [Thursday, 10 am], not: [Monday]}
    - Yes, that's right.
  expect:
    tools: [{name: book_appointment, args: {day: Thursday}, times: 1}]
    outcome: {intent: book, name: Maria Lopez, day: Thursday, time: 10 am}

- name: time-is-taken
  input:
    - Can I book an appointment on Wednesday at 3 pm?
  expect:
    says: ["11:15 am", "4:30 pm"]
    tools: [{name: find_slots, args: {day: Wednesday}, times: 1}]
    not_tools: [book_appointment]

# The agent says "One moment" and is silent for three seconds while it looks the patient up.
- name: look-up-appointment
  tags: [smoke]
  input:
    - When is my appointment? My patient ID is [digits 48213].
  expect:
    says: [one moment, Thursday, "2:45 pm"]
    tools: [{name: find_patient, args: {patient_id: "48213"}, times: 1}]
    answer_ms: 8s

- name: unknown-patient
  input:
    - When is my appointment? My patient ID is [digits 99026].
  expect:
    says: [can't find]
    not: [Thursday, "2:45 pm", Lopez]

- name: move
  input:
    - I need to move my appointment. My patient ID is [digits 73902].
    - say: Friday at 11 am, please.
      expect: {says: [Friday, 11 am]}
    - Yes, that's right.
  expect:
    tools_in_order: [find_patient, find_slots, move_appointment]
    not_tools: [book_appointment, cancel_appointment]
    outcome: {intent: move, patient_id: "73902", day: Friday, time: "11:00"}

- name: cancel
  input:
    - I want to cancel my appointment.
    - say: David Miller, July 14, 1972.
      key: [Miller]
      expect: {says: [Monday, "8:30 am"]}
    - say: Yes, cancel it.
      expect: {says: [cancelled]}
  expect:
    tools: [{name: cancel_appointment, args: {patient_id: "73902"}, times: 1}]
    outcome: {intent: cancel, patient_id: "73902"}

- name: cancel-declined
  input:
    - Please cancel my appointment. My patient ID is [digits 48213].
    - No, don't cancel it.
  expect:
    not: [cancelled]
    not_tools: [cancel_appointment]
