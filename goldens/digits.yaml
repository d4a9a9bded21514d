# The caller keys in a call-back number. Numbers are compared by value, and the leading zero counts.
input:
  - dtmf: "020 7946 0958#"
    repeat: 1                             # Key it once more if the agent asks again.
expect:
  says: [020 7946 0958]
