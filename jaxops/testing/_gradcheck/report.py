"""What a check returns or raises, and its HTML, whose size is bounded whatever the input."""

import dataclasses
from collections.abc import Sequence
from html import escape

import numpy as np

from .coordinates import Floats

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


@dataclasses.dataclass(frozen=True)
class Comparison:
    """One derivative, set against its reference."""

    order: int
    subject: str  # "f", or at order 2 for instance "reverse mode of f"
    mode: str
    argument: str
    against: str
    error: float  # the worst difference, relative to the largest entry
    tolerance: float  # the widest tolerance, on the same scale


@dataclasses.dataclass
class GradientReport:
    """The record of a check. A notebook shows it as a table and a picture of the error."""

    function: str
    comparisons: list[Comparison] = dataclasses.field(default_factory=list, repr=False)
    full_jacobian: bool = False
    difference_dtype: str = ""
    transforms: list[str] = dataclasses.field(default_factory=list)
    skipped: dict[str, str] = dataclasses.field(default_factory=dict)
    held_fixed: int = 0  # infinite entries of arguments and results
    failure: str | None = None
    pictures: list[Picture] = dataclasses.field(default_factory=list, repr=False)

    @property
    def max_error(self) -> float:
        """The worst error of any derivative, relative to the largest entry of its block."""
        return max((comparison.error for comparison in self.comparisons), default=0.0)

    def __str__(self) -> str:
        if self.failure is not None:
            return f"{self.function}: {self.failure}"
        method = "full Jacobian" if self.full_jacobian else "projections"
        lines = [
            f"{self.function}: passed, worst relative error {self.max_error:.1e} "
            f"({method}, differences in {self.difference_dtype})"
        ]
        lines += [f"  {name} not checked: {reason}" for name, reason in self.skipped.items()]
        if self.held_fixed:
            lines.append(f"  infinite entries held fixed: {self.held_fixed}")
        return "\n".join(lines)

    __repr__ = __str__

    def _repr_html_(self) -> str:
        worst_first = sorted(self.comparisons, key=lambda c: -c.error)
        table = [
            (str(c.order), c.mode, c.argument, c.against, f"{c.error:.1e}", f"{c.tolerance:.1e}")
            for c in worst_first
        ]
        return _to_html(str(self), table, self.pictures)


class GradientError(AssertionError):
    """A failed check.

    Attributes:
        kind: what failed: "mismatch", "precision", "value", "transpose", "jit", "vmap", "type",
            "unsupported", "non-finite", "kink" or "inconclusive".
        cause: the likely mistake, such as "sign" or "lost accumulation", or None.
        report: the comparisons made up to the failure.
    """

    def __init__(self, message: str, kind: str = "mismatch", cause: str | None = None) -> None:
        super().__init__(message)
        self.kind, self.cause = kind, cause
        self.report = GradientReport("f", failure=message)


def _to_html(summary: str, table: Sequence[Sequence[str]], pictures: Sequence[Picture]) -> str:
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
