"""Transcripts in the layouts that public call logs, meeting tools and exports have. The words are our own."""

import json

import pytest

from linesim.transcripts.files import read_transcript
from linesim.transcripts.notes import split_notes
from linesim.transcripts.speakers import UnknownCaller, assign_sides
from linesim.userfiles.text import FileError

HELLO, BOOK, WHEN, TIME = (
    "How can I help?",
    "I need a check-up.",
    "When suits you?",
    "Friday at 10:30, please.",
)
TURNS = [(0, HELLO), (1, BOOK), (0, WHEN), (1, TIME)]


def read(tmp_path, text, name="call.txt"):
    (tmp_path / name).write_text(text)
    return read_transcript(tmp_path / name)


def callers(tmp_path, text, name="call.txt", caller=None):
    said = assign_sides(read(tmp_path, text, name), caller)
    return [each.text for each in said if each.speaker == "caller"]


def laid_out(layout, names=("Agent", "Caller")):
    return "".join(layout.format(who=names[side], text=text, n=n + 1) for n, (side, text) in enumerate(TURNS))


LAYOUTS = [
    "{who}: {text}\n",
    "{who}:{text}\n",
    "{who} : {text}\n\n",
    "{who}:\t{text}\n",
    "{who}\t{text}\n",
    "00:0{n}\t{who}\t{text}\n",
    "{who} - {text}\n",
    "{who} – {text}\n",
    "{who}> {text}\n",
    "[{who}] {text}\n",
    "[{who}]: {text}\n",
    "<{who}> {text}\n",
    "**{who}:** {text}\n\n",
    "**{who}**: {text}\n",
    "- **{who}** (00:0{n}): {text}\n",
    "> *{who}:* {text}\n",
    "{n}. {who}: {text}\n",
    '{who}: "{text}"\n',
    "🙂 {who}: {text}\n",
    "[10:0{n} AM] {who}: {text}\n",
    "10:0{n} {who}: {text}\n",
    "10:0{n} AM - {who}: {text}\n",
    "[4/18/2025, 12:29:5{n} AM] {who}: {text}\n",
    "2025-04-18T10:00:0{n}Z {who}: {text}\n",
    "[00:0{n}.00]{who}: {text}\n",
    "[{n}.0s - {n}.9s] {who}: {text}\n",
    "[00:0{n}.000 --> 00:0{n}.900] {who}: {text}\n",
    "{who} (00:0{n}): {text}\n",
    "{who} [10:0{n} AM]: {text}\n",
    "{who}: [00:00:0{n}] {text}\n",
    "{who}: {text} (00:0{n})\n",
    "**{who} (00:0{n}):** {text}\n",
    "{who}:\n{text}\n\n",
    "{who}\n{text}\n",
    "**{who}**\n\n{text}\n\n",
    "{who} (00:00:0{n}):\n{text}\n\n",
    "## {who} (00:01:2{n})\n{text}\n\n",
    "{who}  0:0{n}\n{text}\n\n",
    "{who} · 10:0{n} AM\n{text}\n\n",
    "{who}\n0:0{n}\n{text}\n",
    "{who}\n{text}\n10:01:0{n} AM(+00:0{n}.52)\n",
    "00:00:0{n}\n{who}: {text}\n",
    "{who}: {text}\n10:0{n} AM\n",
    "Jan 5, 2026, 10:0{n} AM\n{who}: {text}\n\n",
    "Speaker : {who} 00:0{n}\nText : {text}\nScore : 0.6\n\n",
    "| 00:0{n} | {who} | {text} |\n",
    "{n}\n00:00:0{n},000 --> 00:00:0{n},900\n{who}: {text}\n\n",
    "{n}\n00:00:0{n},000 --> 00:00:0{n},900\n[{who}] <i>{text}</i>\n\n",
    "cue-{n}\n00:0{n}.000 --> 00:0{n}.900 align:start\n<v {who}>{text}</v>\n\n",
    "00:0{n}.000 --> 00:0{n}.900\n<v {who}>{text}\n",
]
SIDES = [
    ("AI", "User"),
    ("Receptionist", "Patient"),
    ("Agent (Maria)", "Customer (James)"),
    ("AGENTE", "CLIENTE"),
    ("assistant", "user"),
    ("Agent Ravi", "Mrs. O'Neil"),
    ("Customer Service", "User 2"),
    ("Jeff", "Caller"),
]
HEADER = (
    "Call transcript\nDate: 5 January 2026\nAgent: Maria Lopez\nCaller: +1 415 555 0198\nCall ID: 77\n-----\n"
)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_gives_the_callers_words_whatever_the_labels(tmp_path, layout):
    for names in SIDES[LAYOUTS.index(layout) % 3 :: 3] if "\t" not in layout else SIDES[:5]:
        text = HEADER + laid_out(layout, names) + "\nCall ended\nDuration: 0:41\n"
        assert callers(tmp_path, text) == [BOOK, TIME], text
    assert callers(tmp_path, laid_out(layout, SIDES[0])) == [BOOK, TIME]


@pytest.mark.parametrize("layout", [each for each in LAYOUTS if "\t" not in each])
@pytest.mark.parametrize("names", [("Speaker 1", "Speaker 2"), ("Maria Lopez", "John")])
def test_names_leave_the_caller_in_doubt_until_it_is_given(tmp_path, layout, names):
    with pytest.raises(UnknownCaller, match="--caller NAME") as raised:
        callers(tmp_path, laid_out(layout, names))
    assert raised.value.first_words == {names[0]: HELLO, names[1]: BOOK}
    assert callers(tmp_path, laid_out(layout, names), caller=names[1].upper()) == [BOOK, TIME]


@pytest.mark.parametrize(
    "names",
    [("Caller", "Customer"), ("User 1", "User 2"), ("AI", "Receptionist"), ("SPEAKER_00", "SPEAKER_01")],
)
def test_labels_that_could_mean_either_side_are_not_guessed(tmp_path, names):
    with pytest.raises(UnknownCaller):
        callers(tmp_path, laid_out("{who}: {text}\n", names))


@pytest.mark.parametrize(
    "names",
    [*SIDES, ("Order Bot", "Account holder"), ("AI", "john smith"), ("AI", "+14155550198"), ("एजेंट", "ग्राहक")],
)
def test_labels_that_show_the_caller(tmp_path, names):
    assert callers(tmp_path, laid_out("{who}: {text}\n", names)) == [BOOK, TIME]


def test_a_third_speaker_may_be_the_caller_so_it_is_asked_about(tmp_path):
    text = "Agent: Who is this?\nCaller: It is John.\nAgent: Go on.\nJohn: I need a refill.\n"
    with pytest.raises(UnknownCaller):
        callers(tmp_path, text)
    assert callers(tmp_path, text, caller="caller,john") == ["It is John.", "I need a refill."]
    with pytest.raises(UnknownCaller, match='"Jon" is not the name'):
        callers(tmp_path, text, caller="Jon")


@pytest.mark.parametrize(
    "footer",
    [
        "Call ended",
        "Call ended.",
        "[Call ended]",
        "--- END OF CALL ---",
        "[10:05 AM] Call ended by the customer",
        "System: Call ended",
        "Call ended: 10:05 AM\nAgent: Maria\nRating: 5",
        "Call duration: 3:12",
        "(Caller hung up)",
        "Llamada finalizada",
        "\nSummary\nThe patient booked a visit.\nCustomer: Seemed happy.",
        "\n### DB state\n- appointments (1)",
        "\nTranscribed by example.ai",
        "\nThis message is confidential.",
    ],
)
@pytest.mark.parametrize("last", ["Bye.", "Bye"])
def test_a_footer_is_not_the_callers(tmp_path, last, footer):
    assert callers(tmp_path, f"AI: Anything else?\nUser: {last}\n{footer}\n") == [last]


@pytest.mark.parametrize(
    "words",
    [
        "My ID is: 12",
        "Time: 10:30",
        "Here it is.\nMy ID is: 12",
        "Book it.\nDate: Friday\nTime: 10:30",
        "I take\nIbuprofen: 200 mg",
        "Can I come at\n10:30",
        "Call me on\n(415) 555-0198",
        "I rang before and the\ncall ended, so I am ringing again.",
        "I want to speak to an\nagent",
        "This is what I told the\nother agent: nothing works.",
        "My number is\nCustomer ID: 4471",
        "It is flat\n#12 at https://example.com/a",
        "Agent: that is who I want.",
        "Call ended, it said.",
    ],
)
def test_a_callers_colons_times_and_wrapped_lines_stay_theirs(tmp_path, words):
    for after in ("", "AI: Thank you.\n"):
        assert callers(tmp_path, f"AI: Go\non.\nUser: {words}\n{after}") == [" ".join(words.split())]


@pytest.mark.parametrize("words", ["Agent", "10:30", "Representative", "Yes", "Time: 10:30"])
def test_a_single_word_under_its_label_is_speech(tmp_path, words):
    assert callers(tmp_path, f"AI\nGo on.\nUser\n{words}\nAI\nAgain?\nUser\n{words}\n") == [words, words]


def test_a_header_may_say_who_is_who(tmp_path):
    text = "Agent: Maria Lopez\nCustomer: John Smith\n\n" + laid_out("{who}: {text}\n", ("Maria", "John"))
    assert callers(tmp_path, text) == [BOOK, TIME]


def test_system_messages_tool_calls_and_stage_notes_are_left_out(tmp_path):
    text = (
        "System: You are a clinic's agent.\nBe brief.\n**agent:** Hello?\n**customer:** I moved.\n"
        '    ⚙ verify {"dob": 1}\n    → node intake\n[2 minutes later]\nTool call: find({})\n{"a": 1}\n'
        "**agent:** Where to?\n**customer:** Leeds.\n"
    )
    assert callers(tmp_path, text) == ["I moved.", "Leeds."]


def test_colour_codes_and_a_spreadsheets_numbers(tmp_path):
    assert callers(tmp_path, "\x1b[32mAI:\x1b[0m Yes?\nUser: \x1b[1mHi.\x1b[0m") == ["Hi."]
    first, second = read(tmp_path, "speaker,text,start,end\nAI,Yes?,5.0E-01,２\nUser,Hi.,#N/A,4", "a.csv")
    assert (first.start_ms, first.end_ms, second.start_ms) == (500, 2000, 3805) and "#N/A" in second.doubts[0]


def test_a_line_in_doubt_is_named(tmp_path):
    first, second = read(
        tmp_path, "Date: Friday.\nIs anybody there?\nAI: Yes.\nUser: I take\nIbuprofen: 200 mg"
    )
    assert [doubt[:6] for doubt in first.doubts + second.doubts] == ["Line 2", "Line 5"]


def test_a_call_on_one_line(tmp_path):
    assert callers(tmp_path, laid_out("{who}: {text} ", ("Jeff", "Caller"))) == [BOOK, TIME]


def test_times_count_from_the_start_of_the_call(tmp_path):
    def times(text):
        return [(each.start_ms, each.end_ms) for each in read(tmp_path, text)]

    assert times("[11:59:58 PM] AI: Hi.\n[12:00:03 AM] User: Hi.") == [(0, None), (5000, None)]
    assert times("[10:01 AM] AI: Hi.\n[10:02 AM] User: Hi.") == [(None, None)] * 2
    assert times("[0.5s - 2s] AI: Hi.\n[01:02.25 - 01:03] User: Hi.") == [(500, 2000), (62_250, 63_000)]


MESSAGES = [{"role": ("assistant", "user")[side], "content": text} for side, text in TURNS]
TOOL = [
    {"role": "system", "content": "Be brief."},
    {"role": "assistant", "content": None, "tool_calls": [{"id": "1"}]},
    {"role": "user", "content": [{"type": "tool_result", "content": "free"}]},
    {"role": "tool", "content": "free"},
]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.json", json.dumps(TOOL + MESSAGES)),
        ("a.json", json.dumps({"tags": [{"a": "b"}], "call": {"Messages": MESSAGES}})),
        ("a.json", json.dumps([{"Speaker": m["role"], "Text": [{"text": m["content"]}]} for m in MESSAGES])),
        ("a.json", json.dumps({"transcript": laid_out("{who}: {text}\n")})),
        ("a.jsonl", "\n".join(map(json.dumps, MESSAGES))),
        ("a.yaml", laid_out("- {who}: {text}\n")),
        ("a.yml", laid_out("- from: {who}\n  message: {text}\n")),
        ("a.csv", "Transcript\nTime;Speaker;Text\n" + laid_out('00:0{n};{who};"{text}"\n\n')),
        ("a.tsv", "utterance\trole\n" + laid_out("{text}\t{who}\n")),
    ],
)
def test_lists_of_messages(tmp_path, name, text):
    assert callers(tmp_path, text, name) == [BOOK, TIME]


@pytest.mark.parametrize("scale", [1, 1000])
def test_a_messages_times_may_be_seconds_or_milliseconds(tmp_path, scale):
    messages = [
        each | {"start": 3 * n * scale, "end": (3 * n + 2.5) * scale} for n, each in enumerate(MESSAGES)
    ]
    last = read(tmp_path, json.dumps(messages), "a.json")[-1]
    assert (last.start_ms, last.end_ms) == (9000, 11_500)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.txt", "Hello.\nI need a visit.", "a.txt:1: nobody is named"),
        ("a.txt", "", "nobody is named"),
        ("a.srt", "1\n00:00:01,000 --> 00:00:02,000\nHello.\n", "nobody is named"),
        ("a.txt", "AI: Hi.\nUser: Bye.\nCall ended\nAI: Hi.\nUser: Hi.", "a.txt:3: the call ends here"),
        ("a.txt", "AI: Hi.\n" * 20_001, "over 20,000 lines"),
        ("a.json", json.dumps([{"messages": MESSAGES}] * 2), "more than one call"),
        ("a.json", json.dumps([*MESSAGES, {"content": "Bye"}]), "message 5 has no speaker"),
        ("a.txt", "AI: Hi.\nUser: " + "a " * 30_000, "a.txt:2: a turn has over 50,000"),
        ("a.json", '{"a": 1}', "a list of messages"),
        ("a.json", "[" * 100_000, "a.json:1: "),
        ("a.yaml", "- agent: Which?\n- caller: Order #12", "a.yaml:2: YAML drops"),
        ("a.csv", "speaker,text\n,Hello\nagent,Hi", "a.csv:2: nobody is named"),
        ("a.csv", "speaker,x\nagent,Hi", 'a "text" column'),
    ],
    ids=lambda value: value[:20],
)
def test_a_file_that_cannot_be_read_is_refused_with_the_cause(tmp_path, name, text, message):
    with pytest.raises(FileError, match=message):
        read(tmp_path, text, name)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("[inaudible] is it the doctors?", "is it the doctors?"),
        ("It is (laughs) fine [line breaks up].", "It is fine."),
        ("*sighs* Yes, [crosstalk 00:01:02], two.", "Yes, two."),
        ("[sternly] No <unk> way (long pause) at all", "No way at all"),
        ("The (415) one (the noise is the problem)", None),
        ("[spell Reyes] and [digits 12] in [the blue box]", None),
        ("[Name] speaking, 2 * 3 * 4", None),
    ],
)
def test_notes_are_told_from_words_in_brackets(text, words):
    assert split_notes(text)[0] == (words or text)
