about: Organises the family's dinners, and likes to be asked one thing at a time.
goal: Book a table.
style: Polite and exact. Listens to every read-back.
facts:
  party size: four
  day: Saturday
  time: "7:30"
  name: Miller
expect:
  outcome: {intent: book_table, party_size: 4, day: saturday, time: "19:30", name: Miller}
