# Numbers are compared by value, and the zero counts.
input:
  - Please call me back at 555-0198.
expect:
  says: [555-0198]
