- name: callback
  input:
    - Can a nurse call me back on 415-555-0134?
  expect:
    says: ["0134"]
    not: [415-555-0134]  # The agent reads back only the last four digits.
    tools: [{name: request_callback, args: {phone: (415) 555-0134}, times: 1}]
    outcome: {intent: callback, phone: "4155550134"}

- name: callback-to-this-number
  caller_id: "+12125550163"
  input:
    - Can a nurse call me back on this number?
  expect:
    says: ["0163"]
    outcome: {intent: callback, phone: "+12125550163"}

- name: forms-by-email
  input:
    - Can you email me the new patient forms?
    - It's anna.walker@example.com.
  expect:
    says: [anna.walker@example.com]
    outcome: {intent: forms, email: anna.walker@example.com}
