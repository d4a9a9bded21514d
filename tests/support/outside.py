"""Programs and data that are not ours. A missing one skips the test for users, and fails it in CI."""

import gzip
import importlib
import os
import shutil
from pathlib import Path

import pytest

REFERENCE_DATA = Path(__file__).parents[3] / "shared" / "data"
PROMPT_FOLDERS = {
    speaker[:2]: Path("/usr/share/asterisk/sounds", speaker)
    for speaker in ("en_US_f_Allison", "es_MX_f_Allison", "fr_CA_f_June")
}
_PROMPT_TEXTS = Path("/usr/share/doc/asterisk-core-sounds-en/core-sounds-en.txt.gz")


def missing(reason):
    if os.environ.get("CI"):
        pytest.fail(reason)
    pytest.skip(reason)


def program(name, package):
    found = shutil.which(name) or shutil.which(name, path="/usr/sbin")
    return found or missing(f"{name} is not installed (Debian: {package})")


def installed(path, package):
    return Path(path) if Path(path).exists() else missing(f"{path} is not installed (Debian: {package})")


def sdk(module):
    """A maker's own client or types, against which our messages and our stand-in are checked."""
    return from_extra(module, "sdks")


def from_extra(module, extra):
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError:
        return missing(f"{module} is not installed (pip install '.[{extra}]')")


def _python_of(environment, library):
    """A large library has an environment of its own."""
    python = Path(__file__).parents[2] / environment / "bin/python"
    return (
        python if python.exists() else missing(f"{library} is not installed (make {environment}/installed)")
    )


def pipecat_python():
    return _python_of(".venv-pipecat", "Pipecat")


def livekit_python():
    return _python_of(".venv-livekit", "livekit-agents")


def kokoro_folder():
    """The folder for LINESIM_KOKORO, with the voice files of the npm package kokoro-js."""
    folder = Path(__file__).parents[2] / ".venv-kokoro"
    if not (folder / "installed").exists():
        missing("Kokoro's voices are not installed (make .venv-kokoro/installed)")
    return folder


def reference(name):
    """ITU and IETF vectors, which may not be copied into the project, and so are optional everywhere."""
    path = REFERENCE_DATA / name
    return path if path.exists() else pytest.skip(f"the reference data {name} is not beside the checkout")


def human_speech(name, language="en"):
    """One of Asterisk's prompts, read by a person: its 8 kHz WAV file."""
    return installed(PROMPT_FOLDERS[language] / f"{name}.wav", f"asterisk-core-sounds-{language}-wav")


def human_words(name):
    with gzip.open(installed(_PROMPT_TEXTS, "asterisk-core-sounds-en"), "rt") as lines:
        return next(line.partition(":")[2].strip() for line in lines if line.startswith(f"{name}:"))
