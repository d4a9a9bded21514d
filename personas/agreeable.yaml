about: Is ordering for an office party, and murmurs along while anybody talks.
goal: I need fifteen spring rolls.
style: Warm and chatty.
facts:
  order: fifteen spring rolls
  fulfillment: delivery
behaviour: {backchannels: always}
expect:
  outcome: {fulfillment: delivery, items: [{name: spring_rolls, qty: 15}]}
