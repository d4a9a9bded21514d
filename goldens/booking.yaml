input:
  - say: I'd like a table for 4 on Saturday at 7:30.
    key: [Saturday]
    expect: {says: [name]}
  - say: My name is Sarah.
    expect: {says: [Saturday, "7:30"]}
  - Yes, that's right.
expect:
  tools: [{name: book_table, args: {party_size: 4}}]
  outcome: {intent: book_table, party_size: 4, day: saturday, time: "19:30"}
