"""Tests the speech cache, which ElevenLabs' engines fill from a fake server."""

import json
import os
import time
from datetime import UTC, datetime

import pytest

from linesim.audio.samples import to_int16
from linesim.config.secrets import Secrets
from linesim.speech import cache
from linesim.speech.engines import open_recogniser, open_voice
from tests.support.far_end import tone
from tests.support.http import serving_http

SOUND = tone(0.5, 440).at(16_000)
WORDS = [{"text": "Alice", "type": "word", "logprob": 0}]
TRANSCRIPT = json.dumps({"language_code": "en", "language_probability": 1, "text": "Alice", "words": WORDS})


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("LINESIM_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def secrets(folder):
    def answer(request):
        return 200, TRANSCRIPT if "speech-to-text" in request.path else to_int16(SOUND.samples).tobytes()

    with serving_http(answer) as url:
        yield Secrets({"ELEVENLABS_API_KEY": "xi-test-key", "ELEVENLABS_BASE_URL": url})


def say(secrets, text):
    open_voice("elevenlabs", "voice1", "en", secrets).say(text)


def fill(secrets):
    say(secrets, "Hello.")
    open_recogniser("elevenlabs", secrets).transcribe(SOUND)


def entries(folder):
    return {file for file in folder.rglob("[!.]*") if file.is_file()}


def backdate(files, days):
    for file in files:
        os.utime(file, (file.stat().st_mtime - days * 86_400,) * 2)


def test_only_the_user_can_open_it(folder, secrets):
    (folder / "transcripts").mkdir(0o755, parents=True)
    fill(secrets)
    assert {(folder / name).stat().st_mode & 0o777 for name in ("phrases", "transcripts")} == {0o700}


def test_what_was_not_used_for_a_month_is_deleted_and_other_files_stay(folder, secrets):
    fill(secrets)
    old = entries(folder)
    (folder / "transcripts/notes.txt").touch()
    backdate(entries(folder), 31)
    say(secrets, "Goodbye.")
    assert len(old) == 2 and not old & entries(folder) and (folder / "transcripts/notes.txt").exists()


def test_use_keeps_an_entry(folder, secrets):
    fill(secrets)
    kept = entries(folder)
    backdate(kept, 20)
    fill(secrets)
    backdate(kept, 20)
    say(secrets, "Goodbye.")
    assert kept < entries(folder)


def test_the_least_recently_used_go_when_it_is_too_large(folder, secrets, monkeypatch):
    say(secrets, "One.")
    (older,) = entries(folder)
    backdate([older], 1)
    say(secrets, "Two.")
    (newer,) = entries(folder) - {older}
    monkeypatch.setattr(cache, "MAX_BYTES", newer.stat().st_size)
    say(secrets, "Two.")
    assert entries(folder) == {newer}


def test_pruning_counts_before_it_deletes(folder, secrets):
    fill(secrets)
    later = datetime.fromtimestamp(time.time() + 60, UTC)
    counted = cache.prune_cache(later, dry_run=True)
    assert counted.files == len(entries(folder)) == 2
    assert cache.prune_cache(later) == counted and not entries(folder)
