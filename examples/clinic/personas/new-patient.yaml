about: Has just moved to the area, and likes to be asked one thing at a time.
goal: Book an appointment.
style: Polite and exact.
facts:
  name: Peter Brown
  date of birth: May 12, 1978
  day: Thursday
  time: 10 am
expect:
  outcome: {intent: book, name: Peter Brown, date_of_birth: 1978-05-12, day: Thursday, time: "10:00"}
