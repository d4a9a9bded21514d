"""The words that have a caller wait, and the like words that do not."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from linesim.language.fillers import announces_transfer, is_filler, is_notice, wait_after

HOLDS = """
One moment, please.|one moment please|Just a sec.|1 moment.|Okay, one second...|Sure thing, just a moment, Dana.
Give me just a second.|Give me a moment to pull that up.|This will only take a moment.|Hang on.|Hang tight!
Please hold.|Hold, please.|Please hold while I transfer you.|Please wait while I process your payment.
Bear with me for a moment.|Hold on a second while I check, okay.|Please hold the line. Thank you.
Sure, I can help with that. Let me look up your account.|Let me check.|Let me check that for you real quick.
Let me check if we have a table for four at 7 p.m. on Friday.|Let me see what I can find.|Hmm, let me think.
Let me check tomorrow's availability.|Let me check Dr. Patel's calendar.|Let me pull up your order, Mr. Reyes.
sure i can help with that let me look up your account|I'll check on that now.|I’ll take a quick look.
I'm going to look that up.|I'm just checking the schedule.|Checking now.|Still looking, thanks for your patience.
Looking that up for you.|Let's see.|One moment while I check the times we have available.|I'll be right back.
Let me check, one moment.|One moment, let me check.|We close at ten. Let me check on the parking.
Let me check the times we have available.|Let me find that for you. This won't take long.|One moment. Thank you.
I'm going to put you on a brief hold.|Transferring you now.|I'll connect you to a pharmacist.
Your call is important to us.|Please stay on the line.|All of our agents are currently busy.
An agent will be with you shortly.|You are caller number three in the queue.|Please hold for the next available agent.
There with me while I pull it up.|Hand tight, I'm just getting that sorted for you.|Bare with me.|I'm sorting that out.
Have a seat while I check the calendar.|I'll keep the line open while I look that up.
Un momento, por favor.|Espere un momento mientras lo reviso.|Déjeme verificar su cuenta.|Permítame un segundo.
Claro, voy a consultar la agenda.|No cuelgue, por favor.|Por favor, espere.|Le transfiero con un agente.
Un instant, s'il vous plaît.|Veuillez patienter.|Ne quittez pas.|Je vérifie votre dossier.|Laissez-moi regarder.
Merci de patienter un instant.|Un moment, je vous transfère.|Bien sûr, je vais vérifier cela.
"""
ANSWERS = """
We close at ten.|Let me know if you need anything else.|Just let me know.|One moment. We close at ten.
Let me check, we close at ten.|Let me see, that's twelve dollars.|Let me check. Yes.
Let me check: your balance is five dollars.|Let me look up your account. What's your phone number?
Your order will be ready in a few minutes.|The wait is just a few minutes.|It only takes a minute.
Please take a moment to rate this call.|Wait a few seconds, then turn it on again.|Please hold on to your receipt.
Please wait for the confirmation email.|Press the button and hold it.|I'll see you on Friday.|We'll see you then.
I'll check with the doctor and call you back.|I'll look into it and get back to you.|I'll check on it tomorrow.
I look forward to your visit.|I'll check you in when you arrive.|Checking account balance is five dollars.
Your order is on hold.|There is a ten minute wait.|I can transfer you if you like.|Thanks for holding, it is booked.
Would you like me to check?|Shall I transfer you?|I can check that for you.|Sure, I'll wait.|Take your time.
Okay.|Thank you.|Thanks for checking.|You can check online.|Sorry, I can't transfer you.|That was a second.
I'll transfer fifty dollars to savings.|Looking at your account, you owe nothing.|Looking forward to it.
While I check, what is your name?|The doctor will be there with me.|I got that sorted for you.
Your card stays frozen while we check the payment.|I'm getting that sorted and will email you.
Cerramos a las diez.|En este momento no hay mesas.|Estará listo en un momento.|Voy a revisarlo y le llamo mañana.
Nous sommes fermés pour le moment.|Ce sera prêt dans quelques minutes.|Je vais vérifier et je vous rappelle.
"""


def cases(table):
    return [case for line in table.split("\n") if line for case in line.split("|")]


def test_a_reply_that_ends_in_a_filler_has_the_caller_hold():
    assert [text for text in cases(HOLDS) if wait_after(text) != "hold"] == []


def test_an_answer_with_like_words_is_no_filler():
    assert [text for text in cases(ANSWERS) if wait_after(text) is not None] == []


@pytest.mark.parametrize(
    "text",
    ["Can you hold for a moment?", "Let me book that for you.", "Let's check your router.", "One moment?"],
)
def test_words_that_may_be_the_whole_reply_are_only_a_pause(text):
    assert wait_after(text) == "pause"


def test_a_filler_with_an_answer_in_it_is_not_only_a_filler():
    assert is_filler("Sure, I can help with that. Let me look up your account.") and is_filler("Um, okay.")
    assert not is_filler("We close at ten. Let me check on the parking.") and not is_filler("Yes.")


def test_a_transfer_of_money_is_no_transfer_of_the_call():
    assert announces_transfer("Please hold while I put you through.")
    assert not announces_transfer("One moment while I transfer your money.")


@pytest.mark.parametrize(
    ("text", "notice"),
    [
        ("This call may be recorded for quality and training purposes.", True),
        ("Thanks for calling Acme. Calls are monitored.", True),
        ("Esta llamada puede ser grabada.", True),
        ("Cet appel est susceptible d'être enregistré.", True),
        ("This call is recorded. How can I help", False),
        ("Hi, this is Ava on a recorded line. Is this Dana?", False),
        ("Welcome to Acme.", False),
    ],
)
def test_a_notice_is_not_yet_the_greeting(text, notice):
    assert is_notice(text) == notice


@settings(max_examples=50, derandomize=True, deadline=None)
@given(
    st.text()
    | st.lists(st.sampled_from(["um", "ok,", "let me check", "just", "if", "...", "?"])).map(" ".join)
)
def test_only_the_end_of_a_reply_decides(text):
    assert wait_after(f"{text}. We close at ten.") is None
    assert wait_after(f"{text}. One moment.") == "hold"
