about: A nurse on a short break, who has no time for a long read-back.
goal: Can I get two orange chickens?
style: Fast and clipped. Gives things before they are asked for.
facts:
  order: two orange chickens
  fulfillment: pickup
behaviour: {pace: fast, patience: low, interruptions: often}
expect:
  outcome: {fulfillment: pickup, items: [{name: orange_chicken, qty: 2}]}
