"""Writes a manifest of Asterisk's prompts, read by a person, for `linesim bench stt`.

python benchmarks/human_speech.py prompts.csv [COUNT]

It needs Debian's asterisk-core-sounds-en and asterisk-core-sounds-en-wav.
"""

import csv
import gzip
import random
import re
import sys
from pathlib import Path

PROMPTS = Path("/usr/share/asterisk/sounds/en")
TEXTS = Path("/usr/share/doc/asterisk-core-sounds-en/core-sounds-en.txt.gz")


def sentences() -> list[tuple[Path, str]]:
    """Those of 6 to 20 words, whose text has no note or symbol in it."""
    with gzip.open(TEXTS, "rt") as lines:
        found = [re.fullmatch(r"([\w-]+): ([\w ,.'?-]+)", line.strip()) for line in lines]
    prompts = [(PROMPTS / f"{each[1]}.wav", each[2]) for each in found if each]
    return [(file, text) for file, text in prompts if file.is_file() and 6 <= len(text.split()) <= 20]


def main(manifest: str, count: str = "40") -> None:
    with Path(manifest).open("w", newline="") as file:
        csv.writer(file).writerows([("audio", "text"), *random.Random(0).sample(sentences(), int(count))])


if __name__ == "__main__":
    main(*sys.argv[1:])
