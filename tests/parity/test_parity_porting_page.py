"""docs/porting.md agrees with the registry and with the differential suite. Needs no Paddle."""

import re
from pathlib import Path

from parity_differences import DIFFERENCES

from jaxops import registry

PAGE = (Path(__file__).parents[2] / "docs" / "porting.md").read_text(encoding="utf-8")
FAMILIES, DELIBERATE = PAGE.split("## Deliberate differences from Paddle")


def _rows(text):
    lines = [line for line in text.splitlines() if line.startswith("| ")]
    return [[cell.strip() for cell in line.strip("|").split("|")] for line in lines]


def _ops(cell):
    named = set(re.findall(r"`(\w+)`", cell))
    return set(registry.OPS) - named if cell.startswith("all but") else named


def test_the_table_of_differences_matches_the_predicates_one_to_one():
    _, *rows = _rows(DELIBERATE)
    assert [(name, _ops(ops)) for name, ops, *_ in rows] == [
        (d.name, set(d.ops.split())) for d in DIFFERENCES
    ]
    assert len({name for name, *_ in rows}) == len(rows)
    assert all(len(row) == 5 and all(row) for row in rows)


def test_every_op_has_a_row():
    spelled = " ".join(row[0] for row in _rows(FAMILIES))
    assert set(registry.OPS) <= set(re.findall(r"`(\w+)", spelled))
