# Numbers are compared by value, and the leading zero counts.
input:
  - Please call me back on 020 7946 0958.
expect:
  says: [020 7946 0958]
