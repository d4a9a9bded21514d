"""The sentences that never change. They are synthesised before the first call, and every reply opens
with one, so that its first sound waits for no voice."""

from enum import StrEnum


class Say(StrEnum):
    WELCOME = "Golden Dragon, how can I help?"
    HOURS = "We open at eleven, and we close at ten."
    PARDON = "Sorry, I didn't catch that."
    AGAIN = "Could you say it again?"
    CHOICES = "I can take an order, or book a table."
    GO_ON = "Sure, go ahead."
    ANYTHING_ELSE = "Anything else?"
    STILL_THERE = "Are you still there?"
    NO_PROBLEM = "No problem."
    GOODBYE = "Thanks for calling, goodbye."

    NOTED = "All right."
    READING_BACK = "Let me check that."
    IS_THAT_RIGHT = "Is that right?"
    WHAT_TO_CHANGE = "What should I change?"

    HOW_MANY_PEOPLE = "For how many people?"
    WHICH_DAY = "Which day would you like?"
    WHAT_TIME = "What time would you like?"
    WHAT_NAME = "What name is it under?"
    CLOSED_THEN = "We are closed at that time."
    BOOKED = "Your table is booked."

    WHICH_DISH = "What would you like to order?"
    PICKUP_OR_DELIVERY = "Is that for pickup or delivery?"
    ORDERED = "Your order is placed."

    WHAT_NUMBER = "What is your phone number?"
    WILL_CALL = "We will call you back."

    SPECIALS = "We have three specials today."
    FIRST_SPECIAL = "The first is roast duck with plum sauce."
    SECOND_SPECIAL = "The second is steamed fish with ginger."
    THIRD_SPECIAL = "And the last is a hot and sour soup."
    OFFER = "Would you like to buy a gift card?"
    SOLD = "Your gift card will be at the counter."
