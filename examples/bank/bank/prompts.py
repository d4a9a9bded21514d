"""All that the bank says. Each prompt is synthesised once, and then read from a cache."""

from enum import StrEnum


class Prompt(StrEnum):
    """The text of a prompt."""

    WELCOME = "This is the automated assistant at Maple Bank."
    WELCOME_BACK = "Welcome back. This is the automated assistant at Maple Bank."
    RECORDED = "This call is recorded."
    MAIN_MENU = (
        "For your balance, press 1. For payments and cards, press 2. For branch information, press 3. "
        "To speak to a banker, press 0."
    )
    BRANCH_MENU = (
        "For opening hours, press 1. For our address, press 2. To hear this again, press 9. "
        "For the main menu, press star."
    )
    HOURS = "We are open Monday to Friday, from nine to five."
    ADDRESS = "We are at twelve Market Street."
    NO_SUCH_CHOICE = "That is not one of the choices."
    TRANSFERRING = "I am transferring you to a banker."
    GOODBYE = "Thank you. Goodbye."

    ENTER_PIN = "Please enter your PIN, followed by the pound key."
    WRONG_PIN = "That is not correct."
    LOCKED = "I could not verify you."
    BALANCE = "Your balance is two hundred dollars."

    HOW_CAN_I_HELP = "Thank you. How can I help?"
    ANYTHING_ELSE = "Is there anything else?"
    NOT_UNDERSTOOD = "Sorry, could you say that again?"
    CONFIRM_PAYMENT = "Your bill is forty dollars. Shall I pay it now?"
    SECURITY_QUESTION = "First, a security question. In which city were you born?"
    PAID = "Your payment has been sent."
    NOT_PAID = "I have not paid it."
    ENTER_CARD = "Please enter your card number, followed by the pound key."
    CARD_ACTIVE = "Your card ending in one, one, one, one is now active."
    NO_SUCH_CARD = "I could not find that card."

    REMINDER = "Your payment is due on Friday. Will you be able to pay by then?"
    WILL_CALL_AGAIN = "A banker will call you about it."
    STOPPED = "I am sorry. We will not call you again."
    REASON_FOR_CALL = "I am calling for Dana, about her account."
    MESSAGE = "Please call us back about your account."
