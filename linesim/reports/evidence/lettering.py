"""Text in the video's picture."""

import contextlib
import os
import unicodedata
from collections.abc import Collection
from functools import cache

from PIL import ImageDraw, ImageFont

from linesim.errors import LinesimError
from linesim.reports.text import one_line

Font = ImageFont.FreeTypeFont | ImageFont.ImageFont

_FONTS = ("DejaVuSans.ttf", "NotoSans-Regular.ttf", "Arial Unicode.ttf", "LiberationSans-Regular.ttf")
_MOST_CHARACTERS = 600


@cache
def font(size: int) -> Font:
    """Pillow's own has little but ASCII, so the system's come first."""
    if own := os.environ.get("LINESIM_FONT"):
        try:
            return ImageFont.truetype(own, size)
        except OSError:
            raise LinesimError(
                f"LINESIM_FONT is {own}, which is no font. Name a .ttf or .otf file."
            ) from None
    for name in _FONTS:
        with contextlib.suppress(OSError):
            return ImageFont.truetype(name, size)
    return ImageFont.load_default(size)


def _drawable(text: str) -> str:
    """A letter without its accent reads better than the box that Pillow's own font has for it."""
    text = one_line(text[:_MOST_CHARACTERS])
    if isinstance(getattr(font(16), "path", None), str | bytes):
        return text
    return "".join(each for each in unicodedata.normalize("NFD", text) if not unicodedata.combining(each))


def fitted(text: str, size: int, width: float) -> str:
    text = _drawable(text)
    while (length := font(size).getlength(text)) > width and len(text) > 3:
        text = text[: max(min(int(len(text) * width / length), len(text) - 1) - 3, 0)] + "..."
    return text


def paragraph(
    draw: ImageDraw.ImageDraw,
    box: tuple[int, int, int, int],
    text: str,
    colour: str,
    marked: Collection[int] = (),
    mark: str = "",
) -> None:
    """As large as fits the box, and cut if nothing does. The `marked` words are underlined, in `mark`."""
    left, top, width, height = box
    for size in (24, 20, 16):
        pitch = size * 5 // 4
        placed = _placed(_drawable(text).split(), size, width)
        if not placed or (placed[-1][2] + 1) * pitch <= height:
            break
    shown = [each for each in placed if (each[2] + 1) * pitch <= height]
    if len(shown) < len(placed) or len(text) > _MOST_CHARACTERS:
        shown[-1:] = [("...", *each[1:]) for each in shown[-1:]]
    for word, x, row, number in shown:
        at = left + x, top + row * pitch + size
        draw.text(at, word, mark if number in marked else colour, font(size), "ls")
        if number in marked:
            draw.line([at[0], at[1] + 4, at[0] + font(size).getlength(word), at[1] + 4], mark, 2)


def _placed(words: list[str], size: int, width: int) -> list[tuple[str, float, int, int]]:
    """Each word with its offset, row and number. One that is wider than a row, as Chinese is, goes in pieces."""
    placed, x, row, most = [], 0.0, 0, width // size
    pieces = ((n, word[at : at + most]) for n, word in enumerate(words) for at in range(0, len(word), most))
    for number, piece in pieces:
        length = font(size).getlength(piece)
        if x and x + length > width:
            x, row = 0, row + 1
        placed.append((piece, x, row, number))
        x += length + font(size).getlength(" ")
    return placed
