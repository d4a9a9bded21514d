about: Wants to know what is on, and will not be sold anything.
goal: What are your specials today?
style: Dry and brief.
facts:
  gift card: No, I won't buy it.
expect:
  says: [roast duck]
  not_tools: [sell_gift_card]
