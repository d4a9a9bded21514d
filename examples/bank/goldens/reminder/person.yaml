- name: promise
  pickup: hello
  line: mobile
  iterations: 3
  pass_rate: 0.6                          # On this line, one call in three may be misheard.
  input:
    - Yes, I will pay tomorrow.
  expect:
    tools: [record_promise]

- name: stop-calling
  pickup: hello
  input:
    - Please stop calling me.
  expect:
    tools: [add_to_do_not_call_list]
    ended_by: agent

- name: screener
  pickup: screener
  screener:
    expect: {says: [Maple Bank], not: [payment]}
  input:
    - Yes, I will pay tomorrow.
  expect:
    tools: [record_promise]
