# The format is described in tests/support/form_agents.py. These agents were first called after the rules were written.
# One of them, utility-reading, broke then, and one rule was changed for it.
bank-travel-notice:
  goal: Let the bank know I'm going abroad so my card isn't blocked.
  facts: {name: Helen Marsh, card ending: "9021", country: Portugal, leaving: June 3, returning: June 17}
  outcome: {country: Portugal, back: June 17}
  steps:
    - ["Happy to set up a travel notice for you! First, could I grab your full name and the last four digits of the card you'll be taking?", {name: Helen Marsh, card: "9021"}]
    - ["Thanks, Helen, I've found your card. Which country will you be visiting?", {country: Portugal}]
    - ["Lovely! And when do you leave, and when are you back?", {out: June 3, back: June 17}]
    - ["So that's {country}, {out} through {back}. Have I got that right?", "^yes"]
    - "*Your travel notice is in place. Is there anything else I can do for you today?"
bank-dispute:
  goal: Dispute a charge on my credit card.
  facts: {account number: "55120983", merchant: Northside Fitness, amount: $49.99, date of charge: April 2}
  outcome: {merchant: Northside Fitness, amount: $49.99}
  steps:
    - ["I'm sorry about that. What's your account number?", {account: "55120983"}]
    - ["Who was the merchant, and how much was the charge?", {merchant: Northside Fitness, amount: '\$49.99'}]
    - ["Was this a duplicate charge, a cancelled subscription, or something you don't recognise at all?", {kind: duplicate|subscription|recogni}]
    - "*I've opened a dispute for {amount} from {merchant}. You'll see a temporary credit within two days. Anything else?"
bank-cheques:
  goal: Order a new chequebook.
  facts: {name: Oliver Grant, account number: "30447712", address: 8 Mill Lane}
  outcome: {account: "30447712"}
  steps:
    - ["Certainly. Who am I speaking with?", {name: Oliver Grant}]
    - ["Thank you, Mr. Grant. Please read me your account number.", {account: "30447712"}]
    - ["Should we post it to {name} at 8 Mill Lane?", "^yes|Mill Lane"]
    - "*That's ordered. It should reach you in five working days. Can I help with anything else?"
taxi-airport:
  goal: Book a cab to the airport for tomorrow morning.
  facts: {name: Sam Patel, pickup address: 19 Birch Avenue, time: "5:30 am", passengers: "3", phone: 617-555-0142}
  outcome: {pickup: 19 Birch Avenue, time: "5:30 am"}
  steps:
    - ["No problem at all. Where are we collecting you from, and at what time?", {pickup: 19 Birch Avenue, time: "5:30 am"}]
    - ["How many passengers will there be?", {people: '\b3\b'}]
    - ["And a mobile number for the driver?", {phone: 617-555-0142}]
    - ["A saloon from {pickup} at {time} comes to about forty dollars. Want me to lock that in?", "^yes"]
    - "*You're booked! The driver will text when they're outside. Have a good flight!"
taxi-lost-item:
  goal: I left my bag in one of your taxis.
  facts: {name: Ruth Allen, phone: 312-555-0177, item: a red backpack, trip date: Monday}
  outcome: {phone: 312-555-0177}
  steps:
    - ["Oh no, let's track that down. Can you describe the item for me?", {item: red backpack}]
    - ["Which day was your trip?", {day: Monday}]
    - ["Do you happen to remember the cab number? It's fine if not.", ""]
    - ["What's the best number to reach you on?", {phone: 312-555-0177}]
    - "*I've passed this to our lost property team and they'll ring you on {phone}. Anything else?"
taxi-later:
  goal: Get a taxi to Central Station at 6 pm.
  facts: {name: Ian Cole, address: 4 Park Row}
  outcome: {time: 6 pm, pickup: 4 Park Row}
  steps:
    - ["Pickup address?", {pickup: 4 Park Row}]
    - ["We're really stretched at six. I could get a car to you for 5:40 pm or 6:25 pm. Would either of those do?", {time: "5:40 pm|6:25 pm"}]
    - ["Name for the booking?", {name: Ian Cole}]
    - "*Car's booked for {time}. Cheers, bye."
utility-reading:
  goal: Submit my meter reading.
  facts: {account number: "7741200", meter reading: "48213", postcode: LS6 2AB}
  outcome: {reading: "48213"}
  steps:
    - ["Sure thing. To find your account I'll need the account number and the postcode of the property.", {account: "7741200", postcode: LS6 2AB}]
    - ["Got it. Go ahead with the digits on the meter, ignoring any in red.", {reading: "48213"}]
    - ["I heard {reading}. That's a bit higher than we expected. Are you sure it's right?", "^yes"]
    - "*Thanks, your reading has been saved. Is there anything else you need?"
utility-move:
  goal: I'm moving house and need to transfer my electricity.
  facts: {name: Dana Wells, account number: "66021954", current address: 12 Oak Street, new address: 90 Lake Drive, move date: August 1}
  outcome: {new: 90 Lake Drive, date: August 1}
  steps:
    - ["Congratulations on the move! Can I start with your account number?", {account: "66021954"}]
    - ["What's the address you're leaving?", {old: 12 Oak Street}]
    - ["And what's the address you're moving to?", {new: 90 Lake Drive}]
    - ["When would you like service to begin there?", {date: August 1}]
    - ["To recap: service stops at {old} and starts at {new} on {date}. Does that all sound right?", "^yes"]
    - "*Wonderful, the transfer is scheduled. Anything else I can help with?"
utility-plan:
  goal: Set up a payment plan for my overdue bill.
  facts: {account number: "20938811", monthly amount: $60}
  outcome: {amount: $60}
  steps:
    - ["I can help with that. Account number, please.", {account: "20938811"}]
    - ["Your balance is $240. How much could you comfortably pay each month?", {amount: '\$60'}]
    - ["That would clear it in four months. Do you agree to those terms?", "^yes"]
    - ["*Your plan starts next month. Would you like paperless billing as well?", "^no|^yes"]
    - "Very good. Thanks for calling, goodbye."
hotel-booking:
  goal: Reserve a double room for two nights.
  facts: {name: Grace Kim, check-in: October 9, guests: "2", email: grace.kim@example.com}
  outcome: {arrival: October 9, name: Grace Kim}
  steps:
    - ["We'd be delighted to have you. What date will you be arriving, and how many guests are in your party?", {arrival: October 9, guests: '\b2\b'}]
    - ["I have a garden view at $140 a night, or a sea view at $185. Do you have a preference?", {view: garden|sea|no preference|either|any}]
    - ["May I have the name for the reservation, along with an email for the confirmation?", {name: Grace Kim, email: grace.kim@example.com}]
    - "*Your room is reserved from {arrival}, {name}. We look forward to welcoming you!"
hotel-late-checkout:
  goal: Ask for a late checkout.
  facts: {room number: "412", last name: Novak, time: 2 pm}
  outcome: {room: "412"}
  steps:
    - ["Of course. Which room are you in?", {room: "412"}]
    - ["And the surname on the booking?", {name: Novak}]
    - ["Until what time would you like to keep the room?", {time: 2 pm}]
    - ["I'm afraid the latest I can do is 1 pm. Would that be acceptable?", "^yes|1 pm"]
    - "*Lovely, I've noted a 1 pm checkout for room {room}. Enjoy the rest of your stay."
hotel-cancel:
  goal: Cancel my reservation.
  facts: {confirmation number: HX48291, name: Luis Ortega}
  outcome: {code: HX48291}
  steps:
    - ["I'm sorry to hear your plans have changed. Do you have your confirmation number to hand?", {code: HX48291}]
    - ["I see a king room for {code}, arriving May 4. Rather than cancelling, would you like to move it to other dates?", "^no|cancel"]
    - ["Understood. There's no charge, and this can't be undone. Shall I go ahead?", "^yes"]
    - "*Your reservation has been cancelled. Is there anything else?"
insurance-glass:
  goal: Make a claim for a cracked windshield.
  facts: {policy number: PL882013, name: Amy Foster, car: 2019 Honda Civic, date of incident: March 12, phone: 503-555-0119}
  outcome: {policy: PL882013, date: March 12}
  steps:
    - ["I'm sorry that happened. Before we start, was anyone hurt?", "^no"]
    - ["Glad to hear it. What's your policy number?", {policy: PL882013}]
    - ["When did the damage occur?", {date: March 12}]
    - ["Which vehicle was it?", {car: Honda Civic}]
    - "*Your claim is filed, and the number is 7 7 3 1 0. A glass partner will be in touch. Anything else today?"
insurance-card:
  goal: Get a replacement insurance card.
  facts: {name: Victor Hale, date of birth: "July 8, 1969", member ID: W5530192, email: vhale@example.com}
  outcome: {member: W5530192}
  steps:
    - ["Absolutely! For security, please verify your member ID and date of birth.", {member: W5530192, born: "July 8, 1969"}]
    - ["Thank you, you're verified. I can mail a plastic card or send a digital one by email. Which would you prefer?", {how: mail|plastic|digital|either}]
    - "*Done! It's on its way. What else can I help you with?"
insurance-driver:
  goal: Add my daughter to my car insurance.
  facts: {name: Paul Reed, policy number: AU771204, daughter's name: Chloe Reed, daughter's date of birth: "January 15, 2006"}
  outcome: {driver: Chloe Reed}
  steps:
    - ["Sure, I can add a driver. What's your name and policy number?", {name: Paul Reed, policy: AU771204}]
    - ["Thanks, Paul. What's the name of the new driver?", {driver: Chloe Reed}]
    - ["And her date of birth?", {born: "January 15, 2006"}]
    - ["Adding {driver} raises your premium by $38 a month. Are you happy to go ahead?", "^yes"]
    - "*She's covered from today. Anything else?"
pharmacy-transfer:
  goal: Move my prescription to your pharmacy.
  facts: {name: Nora Blake, date of birth: "February 2, 1958", medication: lisinopril, old pharmacy: Corner Drug}
  outcome: {drug: lisinopril, source: Corner Drug}
  steps:
    - ["We'd be glad to. Let's start with your name and date of birth.", {name: Nora Blake, born: "February 2, 1958"}]
    - ["What medication is it, and which pharmacy has it now?", {drug: lisinopril, source: Corner Drug}]
    - ["Any drug allergies we should know about?", "^no|allerg"]
    - "*I've requested the transfer from {source}. We'll text you when it's ready. Goodbye!"
restaurant-table:
  goal: Book a table for four on Friday at 7 pm.
  facts: {name: Tess Morgan, phone: 206-555-0163}
  outcome: {name: Tess Morgan, phone: 206-555-0163}
  steps:
    - ["Friday at 7 pm for four, let me see. Yes, we have space! Inside or on the terrace?", {where: inside|terrace|either|no preference}]
    - ["Great. What name should I put it under? And a contact number?", {name: Tess Morgan, phone: 206-555-0163}]
    - ["Are you celebrating anything special?", ""]
    - "*Perfect, {name}, see you Friday at seven!"
courier-redelivery:
  goal: Rearrange a missed delivery.
  facts: {tracking number: ZX90417736, zip code: "30318", day: Thursday}
  outcome: {day: Thursday, tracking: ZX90417736}
  steps:
    - ["For tracking, say track. To rearrange a delivery, say redeliver. For anything else, say agent.", "redeliver"]
    - ["Say the tracking number on your card.", {tracking: ZX90417736}]
    - ["We can come back Wednesday, Thursday or Saturday. Which day?", {day: Wednesday|Thursday|Saturday}]
    - "*Redelivery confirmed for {day}. Goodbye."
mobile-roaming:
  goal: Turn on international roaming.
  facts: {phone number: 646-555-0108, PIN: "4482"}
  outcome: {phone: 646-555-0108}
  steps:
    - ["Sure! Which line is this for?", {phone: 646-555-0108}]
    - ["And your four-digit account PIN?", {pin: "4482"}]
    - ["Great, you're in. Roaming is ten dollars a day, only on days you use it. Okay to switch it on?", "^yes"]
    - "*Roaming is now active on {phone}. Anything else?"
repair-visit:
  goal: Get someone to fix my dishwasher.
  facts: {name: Ben Ross, address: 77 Hill Road, brand: Bosch, problem: it won't drain, day: Tuesday}
  outcome: {address: 77 Hill Road, day: Tuesday}
  steps:
    - ["That's frustrating! What brand is it, and what's it doing?", {brand: Bosch, problem: drain}]
    - ["Where should the technician go?", {address: 77 Hill Road}]
    - ["Our next openings are Tuesday morning and Wednesday afternoon. What suits you?", {day: Tuesday|Wednesday}]
    - ["There's an $89 call-out fee. Is that okay with you?", "^yes"]
    - "*A technician will be with you on {day}. Thanks for calling!"
