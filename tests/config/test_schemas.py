import tomllib
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator

from linesim.config.schemas import json_schema_for
from linesim.userfiles.loaders import load_yaml

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("kind", ["golden", "persona"])
def test_the_shipped_files_fit_their_schema_and_a_misspelt_key_does_not(kind):
    Draft202012Validator.check_schema(json_schema_for(kind))
    validator = Draft202012Validator(json_schema_for(kind))
    for file in (ROOT / f"{kind}s").iterdir():
        data = load_yaml(file)[0].data
        validator.validate(data)
        assert not validator.is_valid(data | {"expect": {"sayz": ["ten"]}})


def test_the_config_schema():
    validator = Draft202012Validator(json_schema_for("config"))
    validator.validate(tomllib.loads((ROOT / "linesim.toml").read_text()) | {"run": {"pass_rate": "80%"}})
    assert not validator.is_valid({"agents": {"shop": {"spokn": "sip:a@b"}}})
