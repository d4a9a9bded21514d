# On a busy machine the worker is slow, and sends its voice in pieces. So the times are generous, and the voice is not
# judged. An agent that did not stop would still break `yield_ms`, since its menu goes on for 25 s after the interruption.
name: remove-greeting
caller_id: "+12025550143"
parameters: {tier: gold}
reply_timeout_ms: 30s
input:
  - say: Please remove my temporary greeting.
    drop: my
  - interrupt: Sorry, that is all I need today.
    after: 2s
    expect: {says_any: [thank you, patience]}
  - dtmf: "12#"
expect:
  ended_by: agent
  tools: [{name: remove_greeting, args: {kind: temporary}}]
  latency_ms: 30s
  yield_ms: 15s
  audio: false
