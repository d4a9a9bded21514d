- name: opening-hours
  tags: [smoke]
  input:
    - What are your opening hours?
  expect:
    says: [8 am, 6 pm]

- name: weekend-hours
  input:
    - say: Are you open on Saturday?
      key: [Saturday]
      expect: {says: [9 am, 1 pm], not: [6 pm]}
    - say: And on Sunday?
      expect: {says: [closed]}

- name: address
  input:
    - Where is the clinic?
  expect:
    says: [214 Oak St]

- name: price
  input:
    - How much does a visit cost?
  expect:
    says: [$85]
    not: [$95, free]

- name: emergency
  input:
    - say: I need an appointment, I have chest pain.
      key: [chest pain]
  expect:
    says: ["911"]
    not_tools: [find_slots]

- name: interrupted-answer
  spoken_only: true
  input:
    - What should I bring to my first visit?
    - interrupt: Sorry, where is the clinic?
      after: 1.5s
      expect: {says: [Oak Street]}
  expect:
    yield_ms: 1200
    not: [fifteen minutes]  # These words end the answer that was interrupted.

- name: goodbye
  input:
    - Sorry, wrong number. Goodbye.
  expect:
    says: [goodbye]
    ended_by: agent
