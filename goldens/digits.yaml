# A call-back number on the keypad. Numbers are compared by value, and the leading zero counts.
input:
  - dtmf: "020 7946 0958#"
    repeat: 1                             # keyed once more, if the agent asks for it again
expect:
  says: [020 7946 0958]
