about: Is retired, and would rather talk to a nurse.
goal: Please have a nurse call me back.
style: Slow, in whole sentences.
facts:
  phone number: 212-555-0187
behaviour: {pace: slow, patience: high}
expect:
  outcome: {intent: callback, phone: "2125550187"}
