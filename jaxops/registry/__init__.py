"""One record for each public op."""

import re

from tabulate import tabulate

from jaxops import _dtypes
from jaxops._checks.signature import OP_ALIASES, canonical_name, supported_dtypes
from jaxops.registry import (
    cross_entropy,
    layout,
    linalg,
    norms,
    numeric,
    order,
    ranges,
    scans,
    segments,
)
from jaxops.registry.indexing import along_axis, assign, get_value, lookups, masks, repeat, updates
from jaxops.registry.record import Op

_INDEXING = (along_axis, assign, get_value, lookups, masks, repeat, updates)
_FAMILIES = (
    *_INDEXING,
    cross_entropy,
    layout,
    linalg,
    norms,
    numeric,
    order,
    ranges,
    scans,
    segments,
)
OPS = {
    op.name: op for op in sorted((op for f in _FAMILIES for op in f.OPS), key=lambda op: op.name)
}
ALIASES = OP_ALIASES


def find(name: str) -> Op:
    """The record of an op, by any of its names."""
    return OPS[canonical_name(name)]


def dtype_table() -> str:
    """Which op takes which dtype, in Markdown."""
    columns = {re.sub("loat|int|omplex", "", dtype): dtype for dtype in _dtypes.ALL}
    columns = {f"i{head}" if head.isdigit() else head: dtype for head, dtype in columns.items()}
    columns["f8, i4, key"] = "key"
    rows = [
        [name, *("yes" if dtype in supported_dtypes(name) else "" for dtype in columns.values())]
        for name in OPS
    ]
    return tabulate(rows, ["op", *columns], "github")
