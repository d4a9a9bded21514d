"""Tests the real recogniser on a recording of a person."""

import json

from benchmarks import human_speech
from tests.support import outside


def test_whisper_hears_a_person_on_a_clean_line_and_not_on_a_dead_one(project):
    outside.human_speech("agent-pass"), outside.human_words("agent-pass")
    human_speech.main("prompts.csv", "1")
    done = project.run("bench", "stt", "prompts.csv", "--packet-loss", "0,1", "--max-wer", "50%", "--json")
    bench = json.loads(done.out)
    assert (done.status, [cell["verdict"] for cell in bench["results"]]) == (1, ["held", "broken"])
