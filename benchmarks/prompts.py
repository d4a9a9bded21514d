"""Measures how often a `when` rule with steps fires on a request, and on a statement that only has its term.

Run it with `python -m benchmarks.prompts`. It needs Debian's asterisk-core-sounds-en. The labels are model-labelled,
and the sentences of the source "agent" are a model's too.
"""

import csv
import gzip
import re
from collections import Counter
from pathlib import Path

from linesim.language.prompts import term_use

TEXTS = Path("/usr/share/doc/asterisk-core-sounds-en/core-sounds-en.txt.gz")
LABELS = Path(__file__).parent / "data" / "prompts_held_out.tsv"


def main() -> None:
    prompts = dict(re.findall(r"(?m)^([\w/-]+): *(.*)$", gzip.decompress(TEXTS.read_bytes()).decode()))
    fired: Counter[tuple[str, str, str]] = Counter()
    total = fired.copy()
    for row in csv.DictReader(LABELS.read_text().splitlines(), delimiter="\t"):
        text = prompts[row["prompt"]] if row["source"] == "asterisk" else row["prompt"]
        for form, reply in (("as written", text), ("no punctuation", re.sub(r"[.,?!]", "", text).lower())):
            use, group = term_use(reply, row["term"]), (row["source"], form, row["asks"])
            total[group] += 1
            fired[group] += use == "asks"
            if (use == "asks") != (row["asks"] == "yes"):
                print(f"wrong ({use}): {row['term']!r} in {reply[:150]!r}")
    for (source, form, asks), count in sorted(total.items()):
        kind = "requests" if asks == "yes" else "statements"
        print(f"{source}, {form}: fired on {fired[source, form, asks]} of {count} {kind}")


if __name__ == "__main__":
    main()
