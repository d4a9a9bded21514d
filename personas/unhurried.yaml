about: Is retired, and would rather be called back than wait.
goal: Please call me back.
style: Slow, in whole sentences.
facts:
  phone number: 020 7946 0958
behaviour: {pace: slow, patience: high}
expect:
  outcome: {intent: request_callback, phone: "02079460958"}
