"""Measures how well keypad menus are read, on Asterisk's English prompts.

python -m benchmarks.menus [--half held_out] [--errors]

It needs Debian's asterisk-core-sounds-en and asterisk-core-sounds-en-wav. The prompts that offer or ask for something
are also transcribed from their recordings.
"""

import argparse
import gzip
import re
import zlib
from collections import Counter
from pathlib import Path

from ruamel.yaml import YAML

from benchmarks.human_speech import PROMPTS, TEXTS
from linesim.audio.files import read_audio
from linesim.language.menus import read_menu
from linesim.speech.recognisers import open_recognisers

LABELS = Path(__file__).parent / "data" / "menus.yaml"


def prompts(half: str) -> dict[str, str]:
    """Return the transcripts by name. The versions of one menu are in the same half."""
    with gzip.open(TEXTS, "rt") as lines:
        found = [re.fullmatch(r"([\w/-]+): +(.+)", line.strip()) for line in lines]
    return {
        each[1]: each[2]
        for each in found
        if each and zlib.crc32(re.sub(r"-menu.*|-\d+$", "", each[1]).encode()) % 2 == (half == "held_out")
    }


def score(text: str, label: str) -> Counter[str]:
    parts = [part.split() for part in label.split(",") if part]
    wanted, asks = dict(part for part in parts if len(part) == 2), ["data"] in parts
    menu = read_menu(text)
    return Counter(
        choices=len(wanted),
        keys=sum(menu.label_of(key) is not None for key in wanted),
        labels=sum(word in (menu.label_of(key) or "") for key, word in wanted.items()),
        false_keys=sum(key not in wanted for key, _ in menu.options),
        requests=asks,
        found=asks and menu.request is not None,
        false_requests=not asks and menu.request is not None,
    )


def report(name: str, texts: dict[str, str], labels: dict[str, str], shows_errors: bool) -> None:
    total = Counter[str]()
    for prompt, text in texts.items():
        total += (own := score(text, labels.get(prompt, "")))
        missed = own["choices"] - own["labels"] + own["requests"] - own["found"]
        if shows_errors and (missed or own["false_keys"] or own["false_requests"]):
            print(f"{prompt}: {text}\n    {read_menu(text)}")
    print(
        f"| {name} | {len(texts)} | {total['keys']}/{total['choices']} | {total['labels']}/{total['choices']} "
        f"| {total['false_keys']} | {total['found']}/{total['requests']} | {total['false_requests']} |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--half", choices=["tuning", "held_out"], default="tuning")
    parser.add_argument("--errors", action="store_true", help="List the errors of the tuning half.")
    arguments = parser.parse_args()
    texts, labels = prompts(arguments.half), YAML(typ="safe").load(LABELS)[arguments.half]
    shows_errors = arguments.errors and arguments.half == "tuning"
    print("| text | prompts | keys found | with their label | false keys | requests found | false requests |")
    print("| --- | --- | --- | --- | --- | --- | --- |")
    report("as written", texts, labels, shows_errors)
    bare = {name: re.sub(r"[,.:;?!]", "", text.lower()) for name, text in texts.items()}
    report("with no punctuation", bare, labels, shows_errors)
    recognisers = open_recognisers()
    files = {name: file for name in labels if (file := PROMPTS / f"{name}.wav").is_file()}
    heard = {
        name: recognisers.transcribe(read_audio(file), "en", detect_language=False).text
        for name, file in files.items()
    }
    report("by the default recogniser", heard, labels, shows_errors)


if __name__ == "__main__":
    main()
