# The caller interrupts a long answer. The agent must stop within 2 s (`yield_ms`), and take the booking.
input:
  - What are your specials today?
  - interrupt: Sorry, I'd like a table for 4 on Saturday at 7:30. My name is Sarah.
    after: 1s                             # It is counted from the start of the agent's speech.
    key: [Saturday]
    expect: {says: [Saturday, "7:30"]}
  - Yes, that's right.
expect:
  tools: [{name: book_table, args: {party_size: 4}}]
  outcome: {intent: book_table, party_size: 4, day: saturday, time: "19:30"}
