name: Hindi and English refund
language: [hi, en]
input:
  - say: Mera refund kab milega?
    expect:
      says: [refund, somvaar]
      not: cancel
