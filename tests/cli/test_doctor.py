from types import SimpleNamespace

import pytest

from linesim.cli import checkup
from linesim.speech.recognisers import Recognisers


@pytest.fixture
def downloaded(monkeypatch):
    models = []

    def recogniser(name):
        return SimpleNamespace(name=name, transcribe=lambda audio: "We close at 10.")

    def larger(model):
        models.append(model)
        return Recognisers(recogniser(model))

    monkeypatch.setattr(checkup, "recognisers_for", lambda _: Recognisers(recogniser("first"), larger=larger))
    return models


def test_the_recognisers_for_the_languages_of_goldens_and_agents_are_downloaded(project, downloaded):
    project.write("linesim.toml", '[agents.a]\nspoken = "sip:bot@127.0.0.1"\nlanguage = "hi"')
    project.write("goldens/hola.yaml", "language: [en, es-MX]\ninput: Hola")
    done = project.run("doctor")
    assert downloaded == ["openai/whisper-small", "openai/whisper-large-v3-turbo"]
    assert done.status == 0 and 'openai/whisper-small is downloaded for "es"' in done.out


def test_an_english_project_needs_no_larger_recogniser(project, downloaded):
    project.write("goldens/hello.yaml", "input: Hello")
    assert (project.run("doctor").status, downloaded) == (0, [])


def test_a_golden_that_cannot_be_read_is_named_and_fails_no_check(project, downloaded):
    project.write("goldens/hola.yaml", "input: [")
    done = project.run("doctor")
    assert done.status == 0 and "were not downloaded" in done.out and "hola.yaml" in done.out
