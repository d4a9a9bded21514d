# The caller cuts into a long answer. The agent must stop (`yield_ms`), and take the new question.
input:
  - What are your specials today?
  - interrupt: Sorry, what time do you close?
    after: 1s                             # into the agent's speech
    expect: {says: [ten]}
