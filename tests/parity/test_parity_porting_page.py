"""The porting pages agree with the registry and with the differential suite. Needs no Paddle."""

import re

from parity_differences import DIFFERENCES
from parity_pages import DELIBERATE, PORTING, rows

from jaxops import registry


def _ops(cell):
    named = set(re.findall(r"`(\w+)`", cell))
    return set(registry.OPS) - named if cell.startswith("all but") else named


def test_the_table_of_differences_matches_the_predicates_one_to_one():
    listed = [row for row in rows(DELIBERATE) if row[0] != "Difference"]
    assert [(name, _ops(ops)) for name, ops, *_ in listed] == [
        (d.name, set(d.ops.split())) for d in DIFFERENCES
    ]
    assert len({name for name, *_ in listed}) == len(listed)
    assert all(len(row) == 5 and all(row) for row in listed)


def test_every_op_has_a_row():
    families = PORTING.split("## Keywords and argument orders")[1]
    spelled = " ".join(row[0] for row in rows(families))
    assert set(registry.OPS) <= set(re.findall(r"`(\w+)", spelled))
