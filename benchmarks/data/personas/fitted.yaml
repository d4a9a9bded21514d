# The format is described in tests/support/form_agents.py. The rules were fitted to these agents.
bank-transfer:
  goal: Send $200 to my landlord.
  facts: {name: Tom Okafor, account number: "44710982", recipient: Alice Wong, from account: checking}
  outcome: {payee: Alice Wong, amount: $200}
  steps:
    - ["Of course! I just need to verify you first. Could you share your full name, as well as your account number?", {name: Tom Okafor, account: "44710982"}]
    - ["Perfect, you're all set on verification. What's the name of the person you're paying?", {payee: Alice Wong}]
    - ["How much are we sending?", {amount: '\$200'}]
    - ["Should that come out of checking or savings?", {source: checking|savings}]
    - ["Just to double-check: {amount} to {payee} from {source}. Good to go?", "^yes"]
    - "*The money's on its way. Anything else I can do for you?"
bank-security:
  goal: Reset my online banking password.
  facts: {name: Jill Hart, username: jhart22, date of birth: "June 4, 1990"}
  outcome: {user: jhart22}
  steps:
    - ["No problem. What's your username?", {user: jhart22}]
    - ["And your date of birth?", {born: "June 4, 1990"}]
    - ["One security question. What is your mother's maiden name?", {secret: Dawson}]
    - "*I've sent a reset link. Anything else?"
bank-menu:
  goal: Activate my new card.
  facts: {card number: 4111 1111 1111 9034, expiry: 08/29}
  outcome: {card: 4111 1111 1111 9034}
  steps:
    - ["Main menu. You can say balances, payments, card services, or speak to someone.", "card services"]
    - ["Card services. Report a card lost, activate a card, or change a PIN. Which will it be?", "activate"]
    - ["The long number on the front of the card.", {card: 4111 1111 1111 9034}]
    - ["When does it expire?", {expiry: 08/29}]
    - "*Your card is ready to use. Goodbye."
bank-address:
  goal: Update my address.
  facts: {name: Omar Aziz, address: 5 King Street, new address: 31 Vine Court}
  outcome: {new: 31 Vine Court}
  steps:
    - ["Sure. Your name, and the address we have on file?", {name: Omar Aziz, old: 5 King Street}]
    - ["Thanks. Now, what address would you like to change it to?", {new: 31 Vine Court}]
    - ["{new}. Did I get that right?", "^yes"]
    - "*All updated. Anything else?"
taxi-now:
  goal: I need a taxi.
  facts: {name: Priya Nair, pickup: 22 Cedar Street, destination: General Hospital, phone: 415-555-0190}
  outcome: {pickup: 22 Cedar Street, to: General Hospital}
  steps:
    - ["Sure! Where are you right now, and where are you headed?", {pickup: 22 Cedar Street, to: General Hospital}]
    - ["Is that for right away, or later on?", {when: "right away|later|now|either"}]
    - ["Standard, XL or executive?", {car: standard|xl|executive|either}]
    - ["I've got a driver six minutes from {pickup}. Should I send him over?", "^yes"]
    - "*He's on his way in a grey Prius. Safe travels!"
taxi-alternative:
  goal: Book a taxi for Saturday at 9 am.
  facts: {name: Carl Dunn, address: 3 Ash Close, destination: the ferry port}
  outcome: {time: 9 am, pickup: 3 Ash Close}
  steps:
    - ["What's the pickup address?", {pickup: 3 Ash Close}]
    - ["And the address you're going to?", {to: ferry port}]
    - ["Unfortunately 9 am is taken. The closest I have is 9:30 am. Shall we go with that?", {time: "9:30 am"}]
    - "*Booked for {time}. Goodbye."
utility-outage:
  goal: My power is out.
  facts: {address: 40 Harbour Road, phone: 415-555-0134}
  outcome: {address: 40 Harbour Road}
  steps:
    - ["I'm sorry to hear that. Do you see any downed lines or smell burning? If so, please stay well clear.", "^no"]
    - ["Good. Which property is affected?", {address: 40 Harbour Road}]
    - ["Have you checked your breaker box? And are your neighbours out too?", ""]
    - "*Thanks, a crew has been notified. We expect power back by 6 pm. Anything else?"
utility-pay:
  goal: Pay my gas bill.
  facts: {account: "90031277", amount: $84.20}
  outcome: {account: "90031277"}
  steps:
    - ["Let's get that paid. I'll take your account number whenever you're ready.", {account: "90031277"}]
    - ["Thanks. Your last payment was processed on May 2, and you currently owe $84.20.", ""]
    - ["Would you like to pay the full balance or a different amount?", {amount: 'full|\$84.20'}]
    - ["Can I use the Visa ending in 1180?", "^yes"]
    - "*Payment received, thank you. Your receipt is in your inbox. Anything else?"
utility-unknown-account:
  goal: Close my water account.
  facts: {account number: "1234567", name: Kay Lund}
  outcome: {name: Kay Lund}
  steps:
    - ["What's your account number?", "1234567"]
    - ["Our account numbers have ten digits, and that one has seven. What's your account number?", {account: '\d{10}'}]
    - ["And your name?", {name: Kay Lund}]
    - "*The account is closed. Goodbye."
hotel-dates:
  goal: Book a room.
  facts: {name: Eva Lind, date: July 10, nights: "3", room type: twin}
  outcome: {arrival: July 10, room: twin}
  steps:
    - ["Wonderful! What date would you like to check in?", {arrival: July 10}]
    - ["And what date will you be checking out?", {departure: "July 13|3 nights|nights is 3"}]
    - ["We have kings, twins and suites. What kind of room did you have in mind?", {room: twin}]
    - ["And who should I make the booking out to?", {name: Eva Lind}]
    - "*You're confirmed, {name}. Is there anything else?"
hotel-sold-out:
  goal: Book a suite for March 8.
  facts: {name: Max Weber, room: suite}
  outcome: {room: suite}
  steps:
    - ["I'm so sorry, we have no suites available that night. I do have a deluxe king, though. Would you like that instead?", {room: deluxe king}]
    - ["What name is it under?", {name: Max Weber}]
    - "*I've reserved the {room} for you. Goodbye!"
hotel-wake-up:
  goal: Arrange a wake-up call.
  facts: {room: "218", time: "6:15 am"}
  outcome: {time: "6:15 am", room: "218"}
  steps:
    - ["My pleasure. For what time? Oh, and your room number too, please.", {time: "6:15 am", room: "218"}]
    - ["{time} in room {room}, is that correct? And would you like a second call ten minutes later?", "^yes"]
    - "*Consider it done. Sleep well!"
insurance-quote:
  goal: Get a quote for home insurance.
  facts: {name: Rita Gomez, address: 6 Pine Way, year built: "1987", email: rita@example.com}
  outcome: {built: "1987"}
  steps:
    - ["I'd love to help with that! I'll ask a few quick questions, and it takes about two minutes. Ready?", "^yes|okay|ready"]
    - ["What's the address of the home, and do you own or rent it?", {address: 6 Pine Way, tenure: own|rent}]
    - ["Roughly when was it built?", {built: "1987"}]
    - ["Where should I send the quote?", {email: rita@example.com}]
    - "*It comes to $71 a month, and I've emailed the details. Anything else?"
insurance-accident:
  goal: Report a car accident.
  facts: {name: Joe Banks, policy number: CP204417, date: May 6, phone: 702-555-0155, other driver: Lisa Tran}
  outcome: {other: Lisa Tran, date: May 6}
  steps:
    - ["I'm so sorry, I hope you're okay. Can I get your name and policy number?", {name: Joe Banks, policy: CP204417}]
    - ["What date did it happen?", {date: May 6}]
    - ["What's the other driver's name?", {other: Lisa Tran}]
    - ["Do you have a phone number for her? Don't worry if you don't.", ""]
    - ["And what's your own phone number?", {phone: 702-555-0155}]
    - "*Your claim has been opened. An adjuster will call within a day. Anything else?"
insurance-renew:
  goal: Renew my policy.
  facts: {policy number: HM550921, last name: Silva}
  outcome: {policy: HM550921}
  steps:
    - ["Policy number?", {policy: HM550921}]
    - ["Thank you. Your details were updated in January. The renewal price is $612 for the year.", ""]
    - ["Has anything changed since last year, such as building work or a new pet?", "^no"]
    - ["You can pay monthly or annually. Just let me know which.", {plan: monthly|annually|either}]
    - "*That's you renewed for another year. Bye for now."
florist:
  goal: Send flowers to my mother.
  facts: {name: Anna Bell, recipient: June Bell, delivery address: 14 Rose Walk, day: Sunday, budget: $50}
  outcome: {recipient: June Bell, day: Sunday}
  steps:
    - ["How lovely! Who are they for, and where are they going?", {recipient: June Bell, address: 14 Rose Walk}]
    - ["What day should they arrive?", {day: Sunday}]
    - ["We don't deliver after noon on {day}, so they'd come in the morning. Is that alright?", "^yes"]
    - ["What name should go on the card?", {name: Anna Bell}]
    - "*Your order is in! Anything else?"
takeaway:
  goal: Order a large margherita pizza for delivery.
  facts: {name: Dev Shah, address: 9 Elm Court}
  outcome: {address: 9 Elm Court}
  steps:
    - ["One large margherita, added. Anything else?", "^no"]
    - ["Okay. Where's it going?", {address: 9 Elm Court}]
    - ["That's $16.50. Cash or card?", {pay: cash|card|either}]
    - "*Thanks, it'll be about forty minutes. Bye!"
gym-freeze:
  goal: Cancel my gym membership.
  facts: {member number: "771903", reason: I'm moving away}
  outcome: {member: "771903"}
  steps:
    - ["Sorry to see you go. What's your member number?", {member: "771903"}]
    - ["Mind if I ask why you're leaving?", {why: moving}]
    - ["Instead of cancelling, would you like to freeze your membership for three months?", "^no"]
    - ["Okay. So you'd still like to cancel?", "^yes"]
    - "*Your membership ends on the 30th. Take care!"
