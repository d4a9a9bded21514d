"""Words that find out whether a person has picked up are told from the beginning of a message."""

import pytest

from linesim.language.hellos import only_asks_for_person


@pytest.mark.parametrize(
    "text",
    [
        *("Hello?", "Hello. Hello?", "Hi there.", "Hello, is anybody there?", "Hi, is this Dana Reyes?"),
        *("Good morning, may I speak to Mr. Reyes, please?", "Dana?", "hello can you hear me"),
        "Hi, this is Sam from Acme Bank. Am I speaking with Dana?",
        *("¿Hola? ¿Hablo con la señora Reyes?", "Allô, vous m'entendez ?", "Hallo?", "हेलो?"),
    ],
)
def test_a_hello_or_a_question_for_the_person(text):
    assert only_asks_for_person(text)


@pytest.mark.parametrize(
    "text",
    [
        *("Your order is ready.", "Hello, your payment is due.", "Hello, this is Acme Bank.", "Call us."),
        *("Is this Dana? Your payment is due on Friday.", "Can you confirm your appointment tomorrow?"),
        *("Hola, su pedido está listo.", "Hi Dana, we have your results."),
        "This is Acme, your payment is overdue. Is this Dana?",
        "This is a reminder that your bill is due. Are you there?",
        "Can I speak to Dana? This is an attempt to collect a debt.",
    ],
)
def test_the_beginning_of_a_message(text):
    assert not only_asks_for_person(text)
