"""The pages that the parity tests hold to their word."""

from pathlib import Path

_DOCS = Path(__file__).parents[2] / "docs"
PORTING = (_DOCS / "porting.md").read_text(encoding="utf-8")
DELIBERATE = (_DOCS / "paddle-differences.md").read_text(encoding="utf-8")


def rows(text):
    """The cells of every table row, headings included."""
    lines = [line for line in text.splitlines() if line.startswith("| ")]
    return [[cell.strip() for cell in line[1:-1].split("|")] for line in lines]
