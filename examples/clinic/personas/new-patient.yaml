about: Has just moved to the area, and likes to be asked one thing at a time.
goal: Book an appointment.
style: Polite and exact.
vars:
  offset: "{{ unique_number(1, 125) }}"
  day: "{{ today + offset business days }}"
facts:
  name: Peter Brown
  date of birth: May 12, 1978
  day: "{{ day }}"
  time: 11 am
expect:
  outcome: {intent: book, name: Peter Brown, date_of_birth: 1978-05-12, day: "{{ day }}", time: "11:00"}
verify:
  url: "${CLINIC_URL:-http://127.0.0.1:7861}/diary/{{ day }}"
  expect: {appointments: [{name: Peter Brown, time: "11:00"}]}
teardown: "DELETE ${CLINIC_URL:-http://127.0.0.1:7861}/diary/{{ day }}"
