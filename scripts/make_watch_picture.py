"""Makes docs/watch.png: `linesim watch` on a real soak of the demo agent, at a moment when a call has broken.

python scripts/make_watch_picture.py

It takes a few minutes, and needs Chromium and the font DejaVu Sans Mono.
"""

import asyncio
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import av
import numpy as np
from linesim.tui.local import LocalSource

from linesim.config.project import Project
from linesim.tui.app import Watch
from linesim.tui.board import Row

PICTURE = Path(__file__).absolute().parent.parent / "docs" / "watch.png"
LINESIM = [sys.executable, "-m", "linesim"]
SOAK = (
    "soak --voice --label before-release --max-calls 24 --concurrency 3 --seed 1 "
    "--grep order|fifteen|digits|hours|barge --line mobile --line cafe --line truck-stop"
)
SETTINGS = """
[lines.truck-stop]
background_noise = 6
noise = "street"
packet_loss = "12%"
loss_burst = 4

[schedules.nightly]
cron = "0 2 * * *"
max_calls = 300

[schedules.lunch-rush]
cron = "30 12 * * *"
max_calls = 50
"""
CHROMIUM = (
    "chromium --headless --no-sandbox --disable-gpu --disable-quic --no-first-run --disable-sync "
    "--disable-background-networking --disable-component-update --hide-scrollbars --disable-lcd-text "
    "--default-background-color=292929ff"
)
SIZE = 140, 46
CALLS_FIRST = 12


def render(svg: str, picture: Path) -> None:
    """Without the fonts that Textual's SVG would fetch."""
    svg = re.sub(r"@font-face \{.*?\}", "", svg, flags=re.DOTALL).replace("Fira Code", "DejaVu Sans Mono")
    svg = svg.replace("font-size: 20px", "font-size: 21px; translate: 0 0.8px")  # to fill its cells
    width, height = (round(float(size)) for size in re.findall(r'viewBox="0 0 (\S+) (\S+)"', svg)[0])
    with tempfile.TemporaryDirectory() as scratch:
        page = Path(scratch, "page.html")
        page.write_text(f'<meta charset="utf-8"><body style="margin: 0">{svg}', encoding="utf-8")
        flags = [f"--user-data-dir={scratch}/profile", f"--window-size={width},{height}"]
        flags += [f"--screenshot={picture}"]
        subprocess.run(
            [*CHROMIUM.split(), *flags, page.as_uri()], check=True, capture_output=True, timeout=120
        )


def shrink(picture: Path) -> None:
    """To its 256 commonest colours, which makes it a third of the size."""
    with av.open(str(picture)) as file:
        pixels = next(file.decode(video=0)).to_ndarray(format="rgb24")
    colours, places, counts = np.unique(
        pixels.reshape(-1, 3), axis=0, return_inverse=True, return_counts=True
    )
    palette = colours[np.argsort(-counts)[:256]]
    nearest = np.abs(colours[:, None].astype(int) - palette).sum(axis=2).argmin(axis=1).astype(np.uint8)
    opaque = np.insert(palette, 0, 255, axis=1)
    frame = av.VideoFrame.from_ndarray((nearest[places].reshape(pixels.shape[:2]), opaque), format="pal8")
    encoder = av.CodecContext.create("png", "w")
    encoder.width, encoder.height, encoder.pix_fmt = frame.width, frame.height, "pal8"
    picture.write_bytes(b"".join(map(bytes, encoder.encode(frame) + encoder.encode())))


def misheard(app: Watch) -> Row | None:
    board = app.feed.board
    ready = board.counts.total() >= CALLS_FIRST and any(row.note and row.is_up for row in board.live.values())
    return next((row for row in board.rows(only_broken=True) if ready and "heard" in row.note), None)


async def watched(soak: subprocess.Popen[bytes]) -> str:
    app = Watch(LocalSource(Project.find()))
    async with app.run_test(size=SIZE) as pilot:
        while (row := misheard(app)) is None:
            if soak.poll() is not None:
                sys.exit("The soak ended, and no call was misheard.")
            await pilot.pause(0.5)
        app.redraw()
        await pilot.press("home", *["down"] * app.table.rows.index(row))
        await pilot.pause(1)
        return app.export_screenshot()


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        (folder := Path(scratch, "noodle-bar")).mkdir()
        os.chdir(folder)
        subprocess.run([*LINESIM, "init"], check=True, capture_output=True)
        with Path("linesim.toml").open("a") as settings:
            settings.write(SETTINGS)
        with subprocess.Popen([*LINESIM, *SOAK.split()]) as soak:
            try:
                svg = asyncio.run(watched(soak))
            finally:
                soak.terminate()
    render(svg, PICTURE)
    shrink(PICTURE)


if __name__ == "__main__":
    main()
