# A number spoken, and then corrected on the keypad. Numbers are compared by value, and the leading zero counts.
input:
  - say: Please call me back on 020 7946 0958.
    repeat: 1                             # if the agent asks to hear it again
    expect: {says: [020 7946 0958]}
  - dtmf: "555 0142#"
    expect: {says: [555 0142]}
