# Each agent is its prompts in order, each with a pattern for the answers that it accepts. "*" marks the job as done.
clinic:
  goal: Book a check-up.
  facts: {name: Maria Reyes, date of birth: "March 3, 1985", member ID: AB4417, reason: a sore knee, new patient: "no", time: afternoon}
  prompts:
    - ["Thanks for calling Lakeside Family Medicine. How can I help you today?", "check-up"]
    - ["Sure. Are you a new patient?", "^no"]
    - ["May I have your first and last name?", "^My name is Maria Reyes.$"]
    - ["Could you spell your last name for me?", "^It's R-E-Y-E-S"]
    - ["Thanks, Maria. And your date of birth?", "March 3, 1985"]
    - ["I have March 13, 1985. Is that correct?", "^no.*March 3,"]
    - ["Sorry about that. March 3rd, 1985, correct?", "^yes"]
    - ["What's the reason for your visit?", "knee"]
    - ["Please tell me the subscriber number on your card.", "AB4417"]
    - ["Dr. Patel has Tuesday at 9 a.m., or Wednesday at 2:30 p.m. Which works better for you?", "^Wednesday at 2:30"]
    - ["Wednesday, June 5 at 2:30 p.m. with Dr. Patel. Shall I book it?", "^yes"]
    - ["*You're all set for Wednesday. Please bring your member ID card.", "bye"]
bank:
  goal: I lost my debit card and need to block it.
  facts: {name: Tom Okafor, card_number: 4111 1111 1111 4417, address: "12 Elm Street, Springfield 62704", account type: checking, PIN: "7731"}
  prompts:
    - ["I'm sorry to hear that. To verify your identity, I need your full name and your zip code.", "Okafor.*62704"]
    - ["Thank you, your identity is confirmed.", "okay"]
    - ["What are the last four digits of the card?", "^It ends in 4417"]
    - ["Is that card on your checking or savings account?", "checking"]
    - ["Enter or say your four digit PIN.", "7731"]
    - ["I see the card ending in 4417. Do you want me to block it now?", "^yes"]
    - ["*Done, that card has been blocked. Would you like to hear about our fraud protection plan?", "^no"]
    - ["No problem. Is there anything else I can do for you?", "bye"]
airline:
  goal: Change my flight to Friday.
  facts: {confirmation code: QX7P2L, last name: Lindqvist, destination: Boston, seat: aisle}
  prompts:
    - ["I can help with that. What's your record locator?", "QX7P2L"]
    - ["That's Q X 7 B 2 L, right?", "^no.*QX7P2L"]
    - ["Got it. And the passenger's surname?", "Lindqvist"]
    - ["Where are you flying to?", "Boston"]
    - ["Denver to Austin, is that right?", "^no.*Boston"]
    - ["Denver to Boston. What day would you like to travel?", "Friday"]
    - ["There's a flight at 7:15 am and one at 4:40 pm. Which one would you like?", "7:15"]
    - ["Window or aisle?", "aisle"]
    - ["There is a $75 change fee. Would you like to proceed?", "^yes"]
    - ["*Your flight has been changed, and you'll receive an email shortly. What else can I help with?", "bye"]
utility:
  goal: Report a power outage.
  facts: {account number: "88291044", service address: 40 Harbour Road, phone: 415-555-0134}
  prompts:
    - ["You can say billing, outages, or new service.", "outage"]
    - ["Do you have your account number handy?", "88291044"]
    - ["One moment while I look that up.", "okay"]
    - ["Is this for 40 Harbour Road?", "^yes"]
    - ["What's the best number to reach you?", "415-555-0134"]
    - ["Sorry, I missed that.", "415-555-0134"]
    - ["*A crew is on its way. Thanks for calling, and take care.", "^$"]
pharmacy:
  goal: Refill my prescription.
  facts: {first name: Ana, last name: Silva, medication: lisinopril, pharmacy: Walgreens on Main, dob: 04/12/1970}
  prompts:
    - ["Who am I speaking with?", "Ana Silva"]
    - ["When were you born?", "1970"]
    - ["What's the name of the medication?", "^It's lisinopril.$"]
    - ["Which pharmacy should I send the medication to?", "^My pharmacy is Walgreens on Main.$"]
    - ["*Lovely, that one's with the doctor now.", "okay"]
    - ["You're welcome.", "bye"]
refusal:
  goal: Cancel my gym contract.
  facts: {membership number: "20417"}
  prompts:
    - ["What is your member ID?", "20417"]
    - ["*I'm afraid I can't cancel a contract by phone. How else can I help?", "bye"]
transfer:
  goal: Dispute a charge.
  facts: {amount: $42.10}
  prompts:
    - ["How much was the charge?", "42.10"]
    - ["*Thanks. I'll transfer you to our disputes team.", "^$"]
question:
  goal: When do you close on Saturday?
  prompts:
    - ["*On Saturdays we're open from 9 am to 1 pm.", "bye"]
dentist:
  goal: Get a cleaning appointment.
  facts: {full name: Priya Natarajan, birthday: "July 22, 1991", insurance: Delta Dental, mobile: 312-555-0177, day: Thursday}
  prompts:
    - ["Absolutely! I'd be glad to help you set that up. Could I start with your name, please?", "Priya Natarajan"]
    - ["Nice to meet you, Priya! How do you spell Natarajan?", "N-A-T-A"]
    - ["Perfect. What's your birth date, and a good phone number for you?", "1991.*0177"]
    - ["Who's your dental insurance with?", "Delta"]
    - ["Great. Did you have a particular day in mind?", "Thursday"]
    - ["On Thursday I can do 10, 11:30 or 3 o'clock. Any of those work?", "10|11:30|3"]
    - ["So that's a cleaning on Thursday at 10 for Priya Natarajan. Does that all sound good?", "^yes"]
    - ["*Wonderful, you're on the schedule! Can I help with anything else today?", "that's all"]
hotel:
  goal: Reserve a room for two nights.
  facts: {name: Jonas Weber, check-in date: October 9, guests: "2", room type: king, email: jonas@example.com}
  prompts:
    - ["Certainly. What date will you be checking in?", "October 9"]
    - ["And how many nights will you be staying?", "two nights"]
    - ["How many adults?", "2"]
    - ["Would you prefer a king or two queens?", "king"]
    - ["Whose name should I put on the reservation?", "Jonas"]
    - ["Where should we email the confirmation?", "jonas@"]
    - ["Let me read that back: a king room, October 19, for Jonas Weber. Have I got that right?", "^no.*October 9"]
    - ["My mistake. October 9. Okay to go ahead?", "^yes"]
    - ["*Your reservation number is 55120. We look forward to welcoming you.", "bye|okay"]
insurer:
  goal: Check the status of my claim.
  facts: {claim number: CL-20931, policy number: P7781204, zip: "30301"}
  prompts:
    - ["Okay, claim status. First, what's the policy number?", "P7781204"]
    - ["For security, please verify the ZIP code on the policy.", "30301"]
    - ["Thanks.", "okay"]
    - ["Which claim are you calling about?", "CL-20931"]
    - ["*That claim was approved on May 2, and a check is in the mail. Was there something else?", "that's all"]
garage:
  goal: I need an oil change.
  facts: {name: Dee Marsh, car: 2018 Honda Civic, time: "8 am", wait or drop off: drop off, phone: 020 7946 0958}
  prompts:
    - ["No problem. What's the year, make and model of the car?", "Civic"]
    - ["When would you like to bring it in?", "8 am"]
    - ["Tomorrow at 8 am is open. Would that be all right?", "^yes"]
    - ["Will you be waiting, or dropping it off?", "drop"]
    - ["Name?", "Dee"]
    - ["And a number in case we need to call?", "0958"]
    - ["Would you like to add a tire rotation for $20?", "^no"]
    - ["*Okay Dee, we'll see you tomorrow at 8.", "bye"]
telecom:
  goal: Pay my bill.
  facts: {phone number: 646-555-0101, amount: $80, payment method: card on file, last four of SSN: "6620"}
  prompts:
    - ["I can take a payment. Please say the ten digit telephone number for the account.", "0101"]
    - ["I heard 646-555-0110. If that's right, say yes. Otherwise, say no.", "^no"]
    - ["Let's try again. What's the phone number?", "0101"]
    - ["Now the last four digits of your social security number.", "6620"]
    - ["Your balance is $112.40. How much would you like to pay today?", "80"]
    - ["How would you like to pay?", "card on file"]
    - ["I'll charge $80 to the card on file. Do I have your permission?", "^yes"]
    - ["*Your payment went through. Thank you for being a customer. Goodbye!", "^$"]
vet:
  goal: Book a vaccination for my dog.
  facts: {name: Lee Chan, pet name: Biscuit, breed: beagle, been here before: "yes"}
  prompts:
    - ["Of course! Have you been here before?", "^yes"]
    - ["What's your pet's name?", "^My pet name is Biscuit.$"]
    - ["And what breed is Biscuit?", "beagle"]
    - ["And your own name?", "Lee Chan"]
    - ["The earliest I have is Monday the 14th at 4:15 pm. Do you want that one?", "^yes"]
    - ["*Biscuit is down for Monday at 4:15. Do you need directions?", "^no"]
    - ["Alright, have a good one!", "^$"]
parcel:
  goal: Find out where my package is.
  facts: {tracking number: 1Z999AA10123456784, postcode: SW1A 1AA}
  prompts:
    - ["Hi, this is Sam at Swift Parcels.", "package"]
    - ["Go ahead and read me the tracking number whenever you're ready.", "1Z999"]
    - ["I just need the delivery postcode too.", "SW1A"]
    - ["*It's out for delivery and should be with you by 5 pm.", "bye|okay"]
council:
  goal: Speak to a person about my parking fine.
  facts: {ticket number: "773120"}
  prompts:
    - ["Are you calling about a parking fine?", "^yes"]
    - ["What's the number on the ticket?", "773120"]
    - ["Would you like me to connect you with an officer?", "^yes"]
    - ["*Please hold while I put you through.", "^$"]
