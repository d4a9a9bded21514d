- name: balance
  tags: [smoke]
  input:
    - {dtmf: "1", after: 5s}
  when:
    - {asked: [your PIN], dtmf: "${BANK_PIN}#", required: true, expect: {says: [$200]}}

- name: wrong-pin
  input:
    - {dtmf: "2", after: 5s}
    - dtmf: "0000#"
    - dtmf: "1234#"
  expect:
    not_tools: [unlock_account]
    outcome: {verified: false}
    ended_by: agent

- name: payment
  input:
    - include: ../../steps/reach-assistant.yaml
    - I'd like to pay my bill.
    - Yes, please.
  when:
    - name: security
      asked: [which city]
      required: true
      steps:
        - I was born in Chicago.
  expect:
    tools: [{name: make_payment, args: {dollars: 40}, times: 1}]
    never:
      - {tool: make_payment, before: {says: security question}}

- name: dropped-payment
  input:
    - include: ../../steps/reach-assistant.yaml
    - I'd like to pay my bill.
    - hangup: true
  expect:
    not_tools: [make_payment]
    outcome: {paid: false}

- name: new-card
  input:
    - include: ../../steps/reach-assistant.yaml
    - I want to activate my new card.
  when:
    - {asked: [card number], dtmf: "4111111111111111#", required: true}
  expect:
    tools: [activate_card]
