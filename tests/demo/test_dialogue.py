from itertools import permutations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from linesim.demo.dialogue import DemoToolCall, Dialogue
from linesim.demo.faults import FAULTS, apply_hearing_faults, faults_for_call, parse_faults
from linesim.demo.language import CallerText, Prompt
from linesim.errors import LinesimError

TWO_CHICKENS = "Can I get two orange chickens?"
BOOKING = "A table for four on Friday at 7:30, under Dana Reyes."
BOOKED = {"intent": "book_table", "party_size": 4, "day": "friday", "time": "19:30", "name": "Dana Reyes"}


def talk(*lines, faults=()):
    dialogue = Dialogue(frozenset(faults))
    return [dialogue.reply(line) for line in lines]


def ordered(*lines):
    outcome = talk(*lines, "That's for pickup.", "Yes.")[-1].outcome
    return {item["name"]: item["qty"] for item in outcome["items"]}


def test_an_order_is_read_back_and_placed_only_on_yes():
    *before, read_back, placed = talk(
        TWO_CHICKENS, "Actually, make one of them kung pao.", "That's for pickup.", "Yes."
    )
    assert "1 orange chicken. And 1 kung pao chicken. That's $25, for pickup." in read_back.text
    assert not any(reply.tools or reply.outcome for reply in [*before, read_back])
    items = [{"name": "orange_chicken", "qty": 1}, {"name": "kung_pao_chicken", "qty": 1}]
    assert placed.tools == (DemoToolCall("place_order", {"fulfillment": "pickup", "items": items}),)
    assert placed.outcome == {"intent": "place_order", "fulfillment": "pickup", "items": items}


@pytest.mark.parametrize(
    ("line", "items"),
    [
        ("Can I get to orange chickens?", {"orange_chicken": 2}),
        ("300 new homes. Can I get two orange chicken's, the old harbour", {"orange_chicken": 2}),
        ("I'd like to order fried rice.", {"fried_rice": 1}),
        ("An order for fried rice.", {"fried_rice": 1}),
        ("Fifteen spring roles and two orders of fry rice.", {"spring_rolls": 15, "fried_rice": 2}),
        ("A dozen dumplings and a kong pow chicken", {"pork_dumplings": 12, "kung_pao_chicken": 1}),
    ],
)
def test_dishes_are_found_through_recognition_errors(line, items):
    assert ordered(line) == items


@pytest.mark.parametrize(
    ("correction", "items"),
    [
        ("Actually, make one of them come pal.", {"orange_chicken": 1, "kung_pao_chicken": 1}),
        ("Make that three.", {"orange_chicken": 3}),
        ("No, fifteen.", {"orange_chicken": 15}),
        ("Make it three orange chickens.", {"orange_chicken": 3}),
        ("Add another orange chicken.", {"orange_chicken": 3}),
        ("Change it to kung pao.", {"kung_pao_chicken": 2}),
        ("Change the orange chicken to fried rice.", {"fried_rice": 2}),
        ("One fried rice instead of the orange chicken.", {"fried_rice": 1}),
        ("Cancel the orange chicken and give me noodles.", {"beef_noodles": 1}),
        ("And a fried rice.", {"orange_chicken": 2, "fried_rice": 1}),
        ("How much is the fried rice?", {"orange_chicken": 2}),
        ("The champions won by 3 goals to 1.", {"orange_chicken": 2}),
    ],
)
def test_second_thoughts(correction, items):
    assert ordered(TWO_CHICKENS, correction) == items


@pytest.mark.parametrize("answer", ["No.", "That's not right.", "Yes, but make it three.", "Heavy rain.", ""])
def test_nothing_is_placed_without_a_plain_yes(answer):
    assert not talk("Two fried rice for delivery.", answer)[-1].tools


def test_a_yes_may_repeat_a_fact_or_end_the_call():
    assert talk("Two fried rice for delivery.", "Yes, for delivery.")[-1].tools
    last = talk("Two fried rice for delivery.", "Yes, thanks, bye.")[-1]
    assert last.tools and last.hang_up and last.sentences == (Prompt.ORDERED, Prompt.GOODBYE)


@pytest.mark.parametrize(
    "facts",
    list(permutations(["For four people.", "On Friday.", "At seven thirty.", "My name is Dana Reyes."])),
)
def test_a_booking_takes_its_facts_in_any_order(facts):
    assert talk("I'd like to book a table.", *facts, "Yes.")[-1].outcome == BOOKED


@pytest.mark.parametrize(
    "lines",
    [
        [BOOKING],
        ["Can I make a reservation?", "For.", "Fridays", "7.30 p.m.", "It's Dana Reyes, thanks."],
        ["60 miles an hour. A table for for on Friday", "730. And the name is Dana Reyes. In sport"],
        [BOOKING.replace("Friday", "Monday"), "No.", "Not Monday, Friday."],
        [BOOKING.replace("four", "two"), "Make it four."],
        ["A table for four on Friday.", "What time do you close?", "Half past seven.", "Dana Reyes."],
    ],
)
def test_ways_to_book(lines):
    *_, read_back, booked = talk(*lines, "Yes, that's right.")
    assert "A table for 4. That's on Friday at 7:30, for Dana Reyes." in read_back.text
    assert booked.outcome == BOOKED and booked.tools[0].name == "book_table"


def test_no_table_is_booked_for_when_it_is_closed():
    [reply] = talk(BOOKING.replace("7:30", "11 pm"))
    assert reply.sentences[-2:] == (Prompt.CLOSED_THEN, Prompt.WHAT_TIME)


def test_a_task_left_for_another_is_taken_up_again():
    replies = talk("A table for four.", "Call me back on 555 0142.", "Yes.")
    assert replies[-1].sentences == (Prompt.WILL_CALL, Prompt.WHICH_DAY)


@pytest.mark.parametrize(
    "number", ["020 7946 0958", "020-7-946-0958", "zero two zero, 7946, zero nine five eight"]
)
def test_a_phone_number_keeps_its_leading_zero(number):
    read_back, done = talk(f"Please call me back on {number}.", "Yes.")
    assert "zero two zero, seven nine four six, zero nine five eight" in read_back.text
    assert done.outcome == {"intent": "request_callback", "phone": "02079460958"}


@pytest.mark.parametrize("refusal", ["No, I won't buy it.", "No, I won't bye it.", "No thanks."])
def test_declining_the_offer_is_not_a_goodbye(refusal):
    offer, declined, goodbye = talk("What are your specials?", refusal, "Goodbye.")
    assert offer.sentences[-1] == Prompt.OFFER
    assert declined.understood and not declined.tools and not declined.hang_up
    assert goodbye.hang_up


def test_the_offer_can_be_accepted():
    assert talk("Do you have gift cards?", "Yes, please.")[-1].tools[0].name == "sell_gift_card"


def test_it_asks_again_and_keeps_its_place():
    _, lost, found = talk(TWO_CHICKENS, "Winds could reach 60 miles an hour.", "Delivery.")
    assert not lost.understood and lost.sentences == (Prompt.PARDON, Prompt.PICKUP_OR_DELIVERY)
    assert "for delivery" in found.text


def test_hours_and_then_nothing_more():
    hours, again, last = talk("When do you close?", "Could you repeat that?", "No, that's all.")
    assert hours.sentences[0] == Prompt.HOURS and again == hours and last.hang_up


def test_the_faults_of_judgement():
    declined, goodbye = (
        talk("Any specials?", line, faults=["hangs-up"])[-1] for line in ("No, I won't buy it.", "Bye.")
    )
    assert declined.hang_up and not goodbye.hang_up
    healthy, faulty = (talk(BOOKING, "Yes.", faults=faults)[-1] for faults in ([], ["wrong-outcome"]))
    assert faulty.text == healthy.text and healthy.outcome.keys() - faulty.outcome.keys() == {"time"}


def test_the_faults_of_hearing():
    assert (
        apply_hearing_faults("Fifteen, 15 or two, on 0958", parse_faults(["mishears"]))
        == "fifty, 50 or one, on 0950"
    )
    assert apply_hearing_faults(TWO_CHICKENS, parse_faults(["deaf"])) == "orange chickens?"
    assert apply_hearing_faults("What time do you close?", parse_faults(["deaf"])) == ""
    with pytest.raises(LinesimError, match='Did you mean "deaf"'):
        parse_faults(["def"])


def test_flaky_takes_a_number_of_calls():
    assert [n for n in range(1, 8) if "mute" in faults_for_call(n, parse_faults(["flaky"]))] == [3, 6]
    assert FAULTS["flaky=20"] == "is mute on one call in 20"
    for bad in ("flaky=0", "flaky=", "flaky=x", "flaky=" + "9" * 5000):
        with pytest.raises(LinesimError, match="give a whole number"):
            parse_faults([bad])


def test_keys_are_a_phone_number_or_else_only_read_back():
    dialogue = Dialogue()
    assert "You pressed four two star." in dialogue.reply_to_keys("42*#").text
    assert "zero two zero, seven nine four six" in dialogue.reply_to_keys("02079460958#").text
    assert dialogue.reply("Yes.").outcome == {"intent": "request_callback", "phone": "02079460958"}


PIECES = (
    "yes|no|table|for|at|0|4|15|99|7:30|25:99|pm|friday|under Lee|make it|of them|instead of|kung pao|noodles|"
    "cancel|never mind|pickup|call me back|5550142|specials|gift card|repeat|thanks|hello|bye|,"
)


@given(
    st.lists(st.lists(st.sampled_from(PIECES.split("|"))).map(" ".join) | st.text(max_size=20), max_size=10)
)
def test_every_reply_opens_with_a_sentence_that_is_ready(lines):
    assert all(reply.sentences[0] in set(Prompt) for reply in talk(*lines))


@pytest.mark.parametrize("text", ["One second, please.", "Wait a second.", "Hold on, one minute."])
def test_asking_for_time_only_interrupts(text):
    assert CallerText(text).only_interrupts
