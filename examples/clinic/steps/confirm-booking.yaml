- say: Yes, that's right.
  expect: {says: [booked]}
