import subprocess
import sys
import zipfile
from pathlib import Path

from tests.support.command import linesim

ROOT = Path(__file__).parents[2]


def test_the_wheel_carries_the_starter_project_and_the_television(tmp_path):
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True
    )
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
    (tmp_path / "site/linesim/starter/linesim.toml").write_text("# from the wheel")
    assert linesim("init", "new", cwd=tmp_path, PYTHONPATH=str(tmp_path / "site")).returncode == 0
    assert (tmp_path / "new/linesim.toml").read_text() == "# from the wheel"
    assert (tmp_path / "new/fixtures/pickup.wav").read_bytes() == (ROOT / "fixtures/pickup.wav").read_bytes()
    assert len(list((tmp_path / "new/goldens").iterdir())) == len(list((ROOT / "goldens").iterdir()))
    assert (tmp_path / "site/linesim/line/noises/television.ogg").is_file()
