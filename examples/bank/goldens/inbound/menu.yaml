- name: opening-hours
  tags: [smoke]
  input:
    - {dtmf: "3,1", after: 5s}            # A regular caller types ahead.
  expect:
    greeting: {says: [Maple Bank]}
    says: [Monday]
    not_transferred: true
    must:
      - {hangup: true, after: {says: goodbye}, within: 5s}

- name: address
  input:
    - {dtmf: "3", after: 5s}
    - dtmf: "9"
      expect: {says: [opening hours]}
    - dtmf: "2"
      expect: {says: [Market Street]}

- name: banker
  spoken_only: true
  input:
    - {dtmf: "3,*", after: 5s}
    - dtmf: "0"
  expect:
    transferred_to: "2000"

- name: known-caller
  caller_id: "+14155550134"
  input:
    - dtmf: "3"
      expect: {says: [opening hours]}
    - hangup: true
  expect:
    greeting: {says: [welcome back]}

- name: spoken-choice
  quarantine: The menu takes only keys so far.
  input:
    - say: What are your opening hours?
      expect: {says: [Monday]}
