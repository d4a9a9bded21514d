# One lost packet can make "fifteen" sound like "fifty".
input:
  - say: I need 15 spring rolls for pickup.
    expect: {says: [15 spring rolls], not: [fifty]}
  - Yes, that's right.
expect:
  outcome:
    fulfillment: pickup
    items: [{name: spring_rolls, qty: 15}]
