"""A report as HTML, with the error drawn in inline SVG. The size is bounded whatever the input."""

import dataclasses
from collections.abc import Sequence
from html import escape

import numpy as np

from jaxops.testing._layout import Floats

MAX_PICTURES = 4
_MAX_CELLS = 32  # on each side
_MAX_TABLE_ROWS = 8
_HEADINGS = ("order", "mode", "argument", "against", "error", "tolerance")
# (lowest error as a multiple of the tolerance, colour, legend)
_SHADES = (
    (0.0, "#eef2f6", "under 0.1"),
    (0.1, "#9ecae1", "0.1 to 1"),
    (1.0, "#fdae61", "1 to 100"),
    (100.0, "#b2182b", "over 100"),
)


@dataclasses.dataclass(frozen=True)
class Picture:
    caption: str
    cells: Floats  # error over tolerance


def draw(caption: str, excess: Floats) -> Picture:
    """Shrink a matrix by keeping the worst of each tile, so one wrong entry stays in sight."""
    for axis, length in enumerate(excess.shape):
        starts = np.linspace(0, length, min(length, _MAX_CELLS), endpoint=False).astype(int)
        excess = np.maximum.reduceat(excess, starts, axis=axis)
    return Picture(caption, excess)


def to_html(summary: str, table: Sequence[Sequence[str]], pictures: Sequence[Picture]) -> str:
    parts = [f"<pre>{escape(summary)}</pre>"]
    if table:
        rows = [_row("th", _HEADINGS), *(_row("td", row) for row in table[:_MAX_TABLE_ROWS])]
        parts.append(f"<table>{''.join(rows)}</table>")
    if len(table) > _MAX_TABLE_ROWS:
        parts.append(f"<p>and {len(table) - _MAX_TABLE_ROWS} comparisons with smaller errors</p>")
    if pictures:
        parts += [_figure(picture) for picture in pictures]
        legend = " ".join(f'<span style="color:{c}">■</span> {text}' for _, c, text in _SHADES)
        parts.append(f"<p>Error as a multiple of the tolerance: {legend}</p>")
    return f"<div>{''.join(parts)}</div>"


def _row(tag: str, cells: Sequence[str]) -> str:
    return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"


def _figure(picture: Picture) -> str:
    height, width = picture.cells.shape
    pixels = min(24, 256 // max(height, width))
    levels = np.searchsorted([lowest for lowest, _, _ in _SHADES[1:]], picture.cells)
    paths = ""
    for level, (_, colour, _) in enumerate(_SHADES):
        squares = "".join(f"M{x} {y}h.9v.9h-.9z" for y, x in np.argwhere(levels == level))
        paths += f'<path fill="{colour}" d="{squares}"/>' if squares else ""
    return (
        '<figure style="display:inline-block;vertical-align:top;max-width:280px;margin:8px">'
        f'<svg role="img" width="{width * pixels}" height="{height * pixels}" '
        f'viewBox="0 0 {width} {height}">{paths}</svg>'
        f"<figcaption>{escape(picture.caption)}</figcaption></figure>"
    )
