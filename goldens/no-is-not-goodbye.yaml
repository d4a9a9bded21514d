input:
  - say: Do you sell gift cards?
    expect: {says_any: [gift card, gift cards]}
  - say: No, I won't buy it.
    expect: {not: [goodbye]}
  - That's all, goodbye.
expect:
  not_tools: [sell_gift_card]
  ended_by: agent
