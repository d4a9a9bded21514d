name: Hindi closing time
language: hi
input:
  - say: आपकी दुकान कब बंद होती है?
    expect:
      says: "21:00"
      not: पाँच बजे
