# The times are generous, since the test must hold on a busy machine.
name: remove-greeting
reply_timeout_ms: 60s
input:
  - say: Please remove my temporary greeting.
    drop: my
  - interrupt: Sorry, that is all I need today.
    after: 3s
    expect: {says: [patience]}
expect:
  tools: [{name: remove_greeting, args: {kind: temporary}}]
  latency_ms: 30s
  yield_ms: 8s
