- name: book
  tags: [smoke]
  data: patients.csv
  facts: {name: "{{ name }}"}
  input:
    - I'd like to book an appointment on {{ day }} at {{ time }}.
    - say: "{{ name }}, born {{ date of birth }}."
      expect: {says: ["{{ day }}", "{{ time }}"]}
    - include: ../../../steps/confirm-booking.yaml
  expect:
    outcome: {intent: book, day: "{{ day }}", time: "{{ time }}"}
  verify:
    url: "${CLINIC_URL:-http://127.0.0.1:7861}/diary/{{ day }}"
    expect:
      appointments: [{name: "{{ name }}", date_of_birth: "{{ date of birth }}", time: "{{ time }}"}]

- name: book-with-spelled-name
  input:
    - Can I see a doctor on {{ day }} at 2 pm?
    - My name is Tom Hale, [spell Hale].
    - June 21, 1990.
    - include: ../../../steps/confirm-booking.yaml
  verify:
    url: "${CLINIC_URL:-http://127.0.0.1:7861}/diary/{{ day }}"
    expect: {appointments: [{name: Tom Hale, date_of_birth: 1990-06-21, time: "14:00"}]}

- name: book-with-correction
  vars:
    wrong_offset: "{{ unique_number(1, 125) }}"
    wrong_day: "{{ today + wrong_offset business days }}"
  input:
    - I'd like an appointment on {{ wrong_day }} at 11 am.
    - Susan Clark, born August 12, 1967.
    - say: No, make it {{ day }}.
      expect: {says: ["{{ day }}", 11 am], not: ["{{ wrong_day }}"]}
    - include: ../../../steps/confirm-booking.yaml
  verify:
    - url: "${CLINIC_URL:-http://127.0.0.1:7861}/diary/{{ day }}"
      expect: {appointments: [{name: Susan Clark, time: "11:00"}]}
    - url: "${CLINIC_URL:-http://127.0.0.1:7861}/diary/{{ wrong_day }}"
      expect: {appointments: []}
