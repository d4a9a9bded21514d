tags: [smoke]
input:
  - What time do you close tonight?
expect:
  says: [ten]
  not_tools: [book_table, place_order]
  ended_by: caller
