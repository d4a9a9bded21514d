tags: [smoke]
input:
  - Can I get two orange chickens?
  - say: Actually, make one of them kung pao.
    key: [[kung pao, kung pow]]           # The agent must hear one of these spellings.
  - play: ../fixtures/pickup.wav
    transcript: That's for pickup.
  - Yes, that's right.
expect:
  says: [pickup]
  tools: [place_order]
  outcome:
    fulfillment: pickup
    items: [{name: kung_pao_chicken, qty: 1}, {name: orange_chicken, qty: 1}]
