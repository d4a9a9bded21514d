- say: My patient ID is [digits {{ patient_id }}].
  expect: {says: [one moment]}
