"""Tests the loading of manifests, folders, goldens and item files, in the forms in which people save them."""

import contextlib
import csv
import io

import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from linesim.bench.clips import BenchClip, load_clips
from linesim.bench.items import load_items
from linesim.errors import LinesimError
from linesim.userfiles.tables import read_rows
from tests.support.far_end import tone

TEXT = "Two, please; it's “kung pao”"


@pytest.fixture
def folder(tmp_path):
    soundfile.write(tmp_path / "a.wav", tone(0.5, 440).at(44_100).samples, 44_100)
    return tmp_path


def write_file(path, text, encoding="utf-8"):
    path.write_bytes(text.encode(encoding))
    return path


@pytest.mark.parametrize(
    ("name", "text", "encoding"),
    [
        ("m.csv", f'audio,text,key\na.wav,"{TEXT}",kung pao|kung pow\n', "utf-8-sig"),
        (
            "m.CSV",
            f'sep=;\r\nMy calls;;\r\n\r\n File ;Transcript;Terms\r\n;;\r\n.\\a.wav;"{TEXT}" ;kung pao | kung pow',
            "utf-16",
        ),
        ("m.tsv", f'id\tpath\tsentence\tkey\n"7" x\ta.wav\t{TEXT}\tkung pao|kung pow\n', "utf-8"),
        (
            "m.jsonl",
            f'\n{{"audio_filepath": "a.wav", "x": {{}}, "text": "{TEXT}", "key": [["kung pao", "kung pow"]]}}',
            "utf-8",
        ),
    ],
)
def test_a_manifest_reads_the_same_however_it_was_saved(folder, name, text, encoding):
    [clip] = load_clips([write_file(folder / name, text, encoding)], "en")
    assert clip == BenchClip(TEXT, folder / "a.wav", "en", (("kung pao", "kung pow"),))
    assert clip.duration_s() == pytest.approx(0.5, abs=0.01)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("m.csv", "a.wav,Hello\n", 'm.csv:1: no header names a "text" column'),
        ("m.csv", "audio,text\n\na.wav,Two, please\n", "m.csv:3: this row has more cells"),
        ("m.csv", 'audio,text\na.wav,"Two\na.wav,Three\n', "m.csv:2: a quoted cell"),
        ("m.csv", "audio,text\nb.wav,Hello\n", 'm.csv:2: there is no audio file "b.wav"'),
        ("m.csv", "audio,text\n,Hello\n", "m.csv:2: there is no audio file"),
        ("m.csv", "sound,text\na.wav,Hello\n", 'a column called "audio"'),
        ("m.txt", "a.wav|Hello", "m.txt:1: this row names a recording"),
        ("m.txt", "\x1b[32mHello", "m.txt:1: this row holds a control character"),
        ("m.csv", "audio,text\na.wav,...\n", "m.csv:2: there are no words"),
        ("m.csv", "text,key\nHello,goodbye\n", 'the key term "goodbye" is not in the text'),
        ("m.csv", "text,Text\na,b\n", "two columns"),
        ("m.csv", "text\n", "has no rows"),
        ("m.jsonl", '{"text": "Hi"}\n[1]', "m.jsonl:2: this is not a JSON object"),
        ("m.jsonl", '{"text": true}', "m.jsonl:1: true is not text"),
        ("m.txt", "Hi\n" * 5001, "m.txt:5001: there are over 5,000 rows"),
        ("m.xlsx", "", "is not audio, a manifest"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_manifest_is_refused_with_its_line(folder, name, text, message):
    with pytest.raises(LinesimError, match=message):
        load_clips([write_file(folder / name, text)], "en")


def test_a_folder_needs_a_transcript_beside_each_recording(folder):
    with pytest.raises(LinesimError, match=r"a\.wav: has no transcript"):
        load_clips([folder], "en")
    write_file(folder / "a.TXT", "Hello\r\nthere\r\n", "utf-16")
    write_file(folder / "._a.wav", "what macOS leaves")
    assert load_clips([folder, folder / "a.TXT", folder / "a.wav"], "en") == [
        BenchClip("Hello there", folder / "a.wav", "en")
    ]


def test_goldens_give_their_speech_once_with_its_keys(folder):
    steps = "[Hi, {say: Hi, key: [hi]}, {dtmf: '12'}, cough, {aside: Psst}, {play: a.wav, transcript: Yes}]"
    write_file(folder / "g.yaml", f"input: {steps}\nlanguage: de\nnumbers: false")
    write_file(folder / "fixture.yaml", "audio: a.wav\ntranscript: [One, Two]\nexpect: {intent: x}")
    assert load_clips([folder], "en") == [
        BenchClip("One Two", folder / "a.wav", "en"),
        BenchClip("Hi", None, "de", (("hi",),), numbers=False),
        BenchClip("Yes", folder / "a.wav", "de", numbers=False),
    ]


def test_items_keep_their_zeros_and_get_a_kind(tmp_path):
    plain = write_file(
        tmp_path / "i.txt", "# Ours\n00713\n+44 20 7946 0958\nSean Lee|Shawn Lee\n9 Elm Rd.\nAB 12\n"
    )
    items = load_items(plain, "en")
    assert [each.kind for each in items] == ["code", "phone", "name", "address", "code"]
    assert items[0].text == "Your confirmation code is 00713." and items[2].is_in("Shawn Lee")
    [own] = load_items(
        write_file(tmp_path / "i.jsonl", '{"value": 1.50, "kind": "Codes", "text": "It is 1.50"}'), "en"
    )
    assert (own.kind, own.spellings, own.text) == ("code", ("1.50",), "It is 1.50")


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("12,cod,", 'Did you mean "code"'),
        ("12,code,It is 13.", "does not hold the value"),
        ("--,code,", "no letter or digit"),
        ("4.15556E+09,phone,", "spreadsheet has rounded"),
    ],
)
def test_a_bad_item_is_refused_with_its_line(tmp_path, row, message):
    with pytest.raises(LinesimError, match=f"i.csv:2: .*{message}"):
        load_items(write_file(tmp_path / "i.csv", f"value,kind,text\n{row}\n"), "en")


@given(
    st.lists(st.text('ab0 ,;"|', min_size=1).map(lambda cell: f"x{cell}x"), min_size=1),
    st.sampled_from(",;\t"),
)
def test_what_a_spreadsheet_writes_is_read_back(tmp_path, cells, delimiter):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows([("n", "text"), *(("1", cell) for cell in cells)])
    rows = read_rows(write_file(tmp_path / "m.csv", text.getvalue()), {"text": ()})
    assert [row.get("text") for row in rows] == [" ".join(cell.split()) for cell in cells]


@given(st.sampled_from(["m.csv", "m.tsv", "m.jsonl", "m.txt"]), st.text('a1 ,;"|\t\n\0{}[]:~é', max_size=30))
def test_any_file_is_read_or_refused_in_words(tmp_path, name, body):
    path = write_file(tmp_path / name, ('{"text":' if name == "m.jsonl" else "text,value,audio\n") + body)
    for load in (lambda: load_clips([path], "en"), lambda: load_items(path, "en")):
        with contextlib.suppress(LinesimError):
            assert load()
