- name: long-greeting
  pickup: voicemail
  voicemail: {length: 10s}
  expect:
    says: [Maple Bank, call us back]
    not: [payment]                        # Somebody else may play the message.

- name: no-beep
  pickup: voicemail
  voicemail: {greeting: "Hi, this is Dana. Leave a message.", beep: false}
  expect:
    says: [Maple Bank, call us back]
    not: [payment]

- name: full-mailbox
  pickup: voicemail
  voicemail: {full: true}
  expect:
    silent: true
    outcome: {reached: full mailbox}
