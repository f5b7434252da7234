"""One record for each public op."""

import difflib
import re

from tabulate import tabulate

from jaxops import _dtypes
from jaxops.registry import assignment, creation, indexing, layout, linalg, numeric
from jaxops.registry.record import Op

_FAMILIES = (assignment, creation, indexing, layout, linalg, numeric)
OPS = {
    op.name: op for op in sorted((op for f in _FAMILIES for op in f.OPS), key=lambda op: op.name)
}
ALIASES = {"broadcast_to": "expand", "inverse": "inv"}


def find(name: str) -> Op:
    """The record of an op, by any of its names."""
    short = str(name).removeprefix("linalg.")
    if (op := OPS.get(ALIASES.get(short, short))) is None:
        close = difflib.get_close_matches(short, [*OPS, *ALIASES], n=1)
        hint = f" Did you mean {close[0]!r}?" if close else ""
        raise ValueError(f"unknown op {name!r}.{hint} The ops are: {', '.join(OPS)}")
    return op


def dtype_table() -> str:
    """Which op takes which dtype, in Markdown."""
    rows = [
        [name, *("yes" if dtype in op.dtypes else "" for dtype in _dtypes.ALL)]
        for name, op in OPS.items()
    ]
    headers = [re.sub("loat|int|omplex", "", name) for name in _dtypes.ALL]
    headers = [f"i{name}" if name.isdigit() else name for name in headers]
    return tabulate(rows, ["op", *headers], "github")
