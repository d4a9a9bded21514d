- name: refill
  input:
    - I need a refill. My patient ID is [digits 48213].
    - say: It's for my insulin.
      key: [insulin]
  expect:
    says: [insulin, 2 days]
    tools: [{name: request_refill, args: {patient_id: "48213", medicine: insulin}, times: 1}]
    outcome: {intent: refill, medicine: insulin}

- name: refill-not-prescribed
  input:
    - I need a refill of insulin. My patient ID is [digits 73902].
  expect:
    says: [see a doctor]
    not_tools: [request_refill]

- name: callback
  input:
    - Can a nurse call me back on 415-555-0134?
  expect:
    says: ["0134"]
    not: [415-555-0134]  # The agent reads back only the last four digits.
    tools: [{name: request_callback, args: {phone: (415) 555-0134}, times: 1}]
    outcome: {intent: callback, phone: "4155550134"}

- name: forms-by-email
  input:
    - Can you email me the new patient forms?
    - It's anna.walker@example.com.
  expect:
    says: [anna.walker@example.com]
    outcome: {intent: forms, email: anna.walker@example.com}
