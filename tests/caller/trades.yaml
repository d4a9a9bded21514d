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
salon:
  goal: Book a haircut.
  facts: {name: Chloe Dubois, phone: "07700 900123", day: Saturday, time: morning, stylist: Marco}
  prompts:
    - ["Lovely! Who would you like to see, or is any stylist okay?", "Marco"]
    - ["And which day suits you?", "Saturday"]
    - ["Marco has 2 pm and 10:30 am free on Saturday. What works best?", "10:30"]
    - ["Can I take your name?", "Chloe"]
    - ["Sorry, was that Zoe?", "^no.*Chloe|Chloe"]
    - ["And a mobile number for the reminder?", "900123"]
    - ["*Brilliant, that's in the diary for you.", "okay|bye"]
    - ["No worries, bye now.", "^$"]
taxi:
  goal: I need a taxi to the airport.
  facts: {pickup address: 9 Mill Lane, time: "6:15 am", passengers: three, name: Omar}
  prompts:
    - ["Where are we picking you up from?", "Mill Lane"]
    - ["For when?", "6:15"]
    - ["How many passengers?", "three"]
    - ["So, three passengers from 9 Mill Lane at 6:50 am. All correct?", "^no.*6:15"]
    - ["6:15 am, got it. What name should the driver ask for?", "Omar"]
    - ["*Your cab's booked, Omar. Need anything else?", "that's all"]
cardissuer:
  goal: Activate my new credit card.
  facts: {card number: 5500 0000 0000 0004, date of birth: "1979-11-02", security code: "318", mother's maiden name: Kowalski}
  prompts:
    - ["Happy to help. Please read me the sixteen digit number on the front of the card.", "0004"]
    - ["And the three digit security code on the back?", "318"]
    - ["For your security, could you confirm your date of birth?", "1979"]
    - ["Last question: what is your mother's maiden name?", "^My mother's maiden name is Kowalski.$"]
    - ["*Great news, your card is now active and ready to use. Would you like to set up autopay as well?", "^no"]
    - ["Understood. Will there be anything else today?", "bye"]
water:
  goal: Submit a meter reading.
  facts: {customer reference: W-440192, meter reading: "04821", surname: O'Neil}
  prompts:
    - ["Okay. What's your customer reference? You'll find it at the top of your bill.", "440192"]
    - ["Can you give me the surname on the account, and spell it please?", "O-N-E-I-L"]
    - ["What does the meter show?", "04821"]
    - ["That's 0 4 8 2 1. Is that what you said?", "^yes"]
    - ["*Thank you, I've saved that reading to your account.", "bye|okay"]
physio:
  goal: Reschedule my appointment.
  facts: {patient name: Sam Whitlock, DOB: "January 9, 1966", day: Monday}
  prompts:
    - ["I can do that. Can I get the patient's name and date of birth?", "Whitlock.*1966"]
    - ["I see you're booked for Friday, May 8 at 3 pm. Is that the appointment you want to move?", "^yes"]
    - ["When would you like to come in instead?", "Monday"]
    - ["Monday is full, I'm afraid, but I have Tuesday at 11 am or Thursday at 9 am. Would either of those work?", "Tuesday at 11"]
    - ["*All done. I've moved you to Tuesday at 11 am. Anything else I can help you with?", "bye"]
retailer:
  goal: Return a pair of shoes.
  facts: {order number: "1048823", email: kim.ng@example.com, reason: They are too small., refund or exchange: refund}
  prompts:
    - ["Sorry they didn't work out! Do you have the order number?", "1048823"]
    - ["Which email did you use for the order?", "kim.ng"]
    - ["May I ask why you're returning them?", "too small"]
    - ["Would you like an exchange, store credit, or a refund?", "refund"]
    - ["Have they been worn outside?", "don't know"]
    - ["*That's fine. I've emailed you a return label. Is that everything for today?", "that's all"]
helpdesk:
  goal: Reset my password.
  facts: {employee ID: E20455, manager: Dana Fox, name: Raj Patel}
  prompts:
    - ["Who's calling, please?", "Raj"]
    - ["Thanks Raj. Employee number?", "E20455"]
    - ["Who is your manager?", "Dana"]
    - ["I'm going to send a temporary password to your phone. Is that OK?", "^yes"]
    - ["*It's been sent. Have a great rest of your day.", "^$"]
rail:
  goal: Buy a train ticket from Leeds to York.
  facts: {travel date: June 12, ticket type: return, railcard: "no"}
  prompts:
    - ["Where are you travelling from?", "Leeds"]
    - ["What date are you travelling?", "June 12"]
    - ["Single or return?", "return"]
    - ["Do you have a railcard?", "^no"]
    - ["That comes to £18.40. Shall I go ahead and book that?", "^yes"]
    - ["*Booked! Your collection code is K7 4PX. Safe travels!", "bye|^$"]
optician:
  goal: Book an eye test.
  facts: {name: Hannah Cole, date of birth: "August 30, 1958", phone: 0161 496 0754, day: Wednesday, contact lenses: "no"}
  prompts:
    - ["Sure thing. Let's start with your last name.", "Cole"]
    - ["And your first name?", "Hannah"]
    - ["Thanks, Hannah. Can you confirm your date of birth for me?", "1958"]
    - ["Do you wear contact lenses?", "^no"]
    - ["We've got a 9:40 on Tuesday, a 1:15 on Wednesday, and a 5 pm on Friday. Which suits you?", "Wednesday"]
    - ["Just to confirm, that's Wednesday at 1:15?", "^yes"]
    - ["*Perfect, I've got that booked in. Is there anything else you need?", "bye"]
mortgage:
  goal: I want to know my loan balance.
  facts: {loan number: "5520 1187", social security number: 123-45-6789, name: Greg Paulson}
  prompts:
    - ["I can look that up. Please provide your loan number.", "5520"]
    - ["Thank you. And the last four of your social?", "6789"]
    - ["Am I speaking with Greg Paulson?", "^yes"]
    - ["*Your current principal balance is $182,400.12. Would you like me to repeat that?", "^no"]
    - ["Okay. Thanks for calling First Harbor.", "^$|bye|okay"]
plumber:
  goal: Get a plumber to come out.
  facts: {problem: My kitchen sink is leaking., address: 77 Birch Avenue, name: Nora Quinn, callback number: 503-555-0142, emergency: "no"}
  prompts:
    - ["Oh no. Can you tell me a bit about what's going on?", "leaking"]
    - ["Is this an emergency?", "^no"]
    - ["What's the address where the work is needed?", "Birch"]
    - ["Can I get a name and a callback number?", "Quinn.*0142"]
    - ["I have 503-555-0124. Did I get that right?", "^no.*0142"]
    - ["Fixed. I can have someone there tomorrow between 8 and 10. Will that do?", "^yes"]
    - ["*Great, a technician will be out tomorrow morning.", "bye"]
school:
  goal: Report that my son is absent today.
  facts: {student name: Leo Grant, grade: "4", reason: a fever, name: Paula Grant}
  prompts:
    - ["What is the student's name?", "Leo"]
    - ["What grade is Leo in?", "4"]
    - ["And the reason for the absence?", "fever"]
    - ["Lastly, who is calling?", "Paula"]
    - ["*Thank you. Leo has been marked absent. Feel better soon!", "bye|okay"]
rental:
  goal: Extend my car rental.
  facts: {agreement number: RA558120, return date: September 14, last name: Ibarra}
  prompts:
    - ["No problem. I'll just need your rental agreement number and last name.", "RA558120.*Ibarra"]
    - ["Is that spelled with one R or two?", "I-B-A-R-R-A|two"]
    - ["When do you want to return the car?", "September 14"]
    - ["That adds $96 to your total. Are you happy with that?", "^yes"]
    - ["*Your rental now runs through September 14. Anything more I can do?", "that's all"]
cinema:
  goal: Cancel my booking.
  facts: {booking reference: HJK482, email: t.moss@example.com}
  prompts:
    - ["Okay. Do you have a booking reference?", "HJK482"]
    - ["Let me pull that up.", "okay"]
    - ["That's two tickets for tonight at 8. Are you sure you want to cancel?", "^yes"]
    - ["*They're cancelled, and the refund should reach you in five days. Would you mind taking a short survey?", "^no"]
    - ["Thanks anyway. Bye!", "^$"]
lab:
  goal: Get my test results.
  facts: {medical record number: "30917745", date of birth: "February 2, 2001", doctor: Dr. Amin}
  prompts:
    - ["Before we continue, I need to verify who you are. What's your MRN or medical record number?", "30917745"]
    - ["Month, day and year of birth, please.", "2001"]
    - ["Which doctor ordered the test?", "Amin"]
    - ["*I'm not able to give results over the phone, but I can have the nurse call you. Would that be okay?", "^yes"]
    - ["A nurse will call you today. Goodbye.", "^$"]
internet:
  goal: My internet is down.
  facts: {account number: "66120945", zip code: "98101", restarted router: "yes"}
  prompts:
    - ["Sorry about that. What's the account number or the phone number on the account?", "66120945"]
    - ["Have you tried restarting your router?", "^yes"]
    - ["Okay. Should I send a technician?", "^yes"]
    - ["Would you prefer morning or afternoon?", "morning|afternoon|either"]
    - ["*You're scheduled. Thanks for choosing Nimbus.", "bye"]
derm:
  goal: Make an appointment with a dermatologist.
  facts: {name: Victor Hale, date of birth: "December 1, 1990", insurance provider: Aetna, member ID: W2209184, reason: a rash on my arm, day: Friday}
  prompts:
    - ["I'd be happy to get that scheduled. To get started, could you please share your full name and date of birth?", "Hale.*1990"]
    - ["Thank you, Victor. What would you like to be seen for?", "rash"]
    - ["I'm sorry to hear that. Will you be using insurance, and if so, which carrier?", "Aetna"]
    - ["And what is the ID number on the card?", "W2209184"]
    - ["Here's what I have on Friday: 8:30 AM, 11:00 AM, and 3:45 PM. Which time do you prefer?", "8:30"]
    - ["*You're confirmed for Friday at 8:30 AM. Please arrive 15 minutes early. Is there anything else I can assist with?", "bye"]
transferbank:
  goal: Transfer $200 from checking to savings.
  facts: {member number: "901442", passcode: "5512"}
  prompts:
    - ["Sure. For security, what's your member number?", "901442"]
    - ["And your phone banking passcode?", "5512"]
    - ["How much do you want to move?", "200"]
    - ["That's $2,000 from checking to savings. Is that correct?", "^no"]
    - ["$200 from checking to savings. Is that correct?", "^yes"]
    - ["*The transfer is complete. Your new savings balance is $1,450.", "bye"]
bags:
  goal: Report a lost bag.
  facts: {name: Irene Moss, flight number: BA283, bag colour: red, delivery address: 5 Ocean Drive, email: irene@example.com}
  prompts:
    - ["I'm so sorry. Which flight were you on?", "BA283"]
    - ["What color is the bag?", "red"]
    - ["Where should we deliver it when it's found?", "Ocean"]
    - ["What's a good email for updates?", "irene@"]
    - ["*I've opened a report. Your reference is LAX 44810. Can I do anything else for you?", "bye"]
gas:
  goal: Start gas service at my new home.
  facts: {name: Bill Tran, address: 310 Cedar Court, move-in date: April 1, own or rent: rent, phone number: 702-555-0166}
  prompts:
    - ["Congratulations on the move! What's the new address?", "Cedar"]
    - ["Do you own or rent?", "rent"]
    - ["What date should service begin?", "April 1"]
    - ["I'll need a name for the account.", "Tran"]
    - ["Is the number you're calling from the best one to reach you?", "0166|^yes"]
    - ["*Service will start on April 1. Would you like to go paperless?", "^no"]
    - ["All right. Thank you for calling Valley Gas, goodbye.", "^$"]
library:
  goal: Renew my books.
  facts: {library card number: "2900 4417 20"}
  prompts:
    - ["Card number, please?", "2900"]
    - ["You have three books out. Renew all of them?", "^yes"]
    - ["*They're now due on the 30th. Anything else today?", "that's all"]
pizza:
  goal: Order a large pepperoni pizza.
  facts: {fulfillment: delivery, address: 18 King Street, name: Jo, payment: cash}
  prompts:
    - ["One large pepperoni. Anything else on the order?", "^no"]
    - ["Is this for carryout or delivery?", "delivery"]
    - ["What's the address?", "King"]
    - ["Cash or card?", "cash"]
    - ["*It'll be about forty minutes. Thanks!", "okay|bye"]
tax:
  goal: Find out if my refund was sent.
  facts: {taxpayer ID: "447120983", tax year: "2025"}
  prompts:
    - ["Please state your taxpayer identification number.", "447120983"]
    - ["For which tax year?", "2025"]
    - ["*Your refund was issued on March 4. If you have no other questions, you may hang up.", "bye|^$"]
gym:
  goal: Freeze my membership for two months.
  facts: {name: Ken Adair, email: ken@example.com, start date: July 1}
  prompts:
    - ["Can do. What's the email address on the membership?", "ken@"]
    - ["Found you. Is this Ken?", "^yes"]
    - ["When should the freeze start?", "July 1"]
    - ["It's $5 a month while frozen. Is that alright with you?", "^yes"]
    - ["*Okay, it's frozen from July 1. Enjoy your break!", "bye|^$"]
