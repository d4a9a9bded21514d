"""linesim.toml and .env are read as they were meant, or are refused with advice that fits."""

import pytest

from linesim.config.project import Project
from linesim.errors import LinesimError


def opened(folder, name, content):
    (folder / name).write_text(content)
    return Project.open(folder)


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("'pa${x}rd'", "pa${x}rd"),
        ("'${SHOP_HOST}'", "${SHOP_HOST}"),
        ("pa${x}rd", "pa${x}rd"),
        ('"http://${SHOP_HOST}/v1"  # why', "http://shop/v1"),
        ("${x:-other}", "other"),
        ("${x}", ""),
        ("pa#ss$word", "pa#ss$word"),
    ],
)
def test_a_value_in_dotenv_loses_nothing(tmp_path, typed, meant):
    project = opened(tmp_path, ".env", f"set -a\nSHOP_HOST=shop\n\nexport SHOP_VALUE = {typed}\n")
    assert project.secrets.variables["SHOP_VALUE"] == meant


@pytest.mark.parametrize("line", ['SHOP_KEY="hunter22', "SHOP_KEY: hunter22", "SHOP_KEY=“hunter22”"])
def test_a_line_of_dotenv_that_cannot_be_read_is_refused_without_its_value(tmp_path, line):
    with pytest.raises(LinesimError, match=r"\.env:3: .*SHOP_KEY='value'") as raised:
        opened(tmp_path, ".env", f"A=1\n\n{line}\n")
    assert "hunter22" not in str(raised.value)


def test_times_and_shares_may_be_written_out(tmp_path):
    run = opened(
        tmp_path, "linesim.toml", '[run]\nreply_gap_ms = "2,5 seconds"\npass_rate = "87.5 percent"'
    ).config.run
    assert (run.reply_gap_ms, run.pass_rate) == (2500, 0.875)


@pytest.mark.parametrize(
    ("content", "advice"),
    [
        ('[agents.a]\nca_file = "C:\\certs"', "single quotes"),
        ("[run]\nseed = 1\nseed = 2", "given twice"),
        ('[lines.bad]\npacket_loss = "1,5%"', "as in 1.5%"),
        ("[run]\nseed: 1", 'key = "value"'),
        ("[run]\nreply_gap_ms = 2s", "straight quotes"),
    ],
)
def test_a_mistake_in_toml_gets_advice_that_fits(tmp_path, content, advice):
    with pytest.raises(LinesimError, match=advice):
        opened(tmp_path, "linesim.toml", content)
