"""What a loop is told about its call. A plan is all integers, so a new shape needs no new code."""

from typing import Any

import numpy as np

from grads._kernels.cpu.compiled.abi import struct

MAX_BLOCK_RANK = 6


def integers(*names: str, **others: Any) -> np.dtype:
    return struct(**dict.fromkeys(names, np.int64), **others)


# What the bridge needs. A check is on the first operand, which must lie in [low, high].
LAUNCH = integers(
    "kernel",  # the number under which the loop is registered
    "most_pieces",
    "fresh_bytes",  # of the first result, unless it is written in place
    "raises",
    "logs",
    "gives_verdict",  # the first result is whether the check failed
    "shows_value",  # the message has a place for the offending index
    "low",
    "high",
    "is_unsigned",
    "index_bytes",
)

# A table of (outer, length, lanes, width) and picks of (outer, count, lanes, width), at an index of
# (index_rows, count, lanes). Row `o` of the table goes with row `o // index_repeat % index_rows`.
POINTS = integers(
    "outer",
    "length",
    "count",
    "lanes",
    "width",
    "index_rows",
    "index_repeat",
    "wrap",  # added to a negative index
    "zeroes",  # the table starts as zeros, whatever it holds
    "copies",  # or as a copy of the operand after the index; otherwise it is that operand
    "group",  # rows of `outer` in one tile
    "strip",  # lanes in one tile
    "least_shares",  # tiles along the indexed axis
    "fewest_worthwhile",  # fewer shares than this are slower than one
    "packs",  # work on a contiguous copy of each tile of the table
    "is_split",  # the rows are parts of one list of scalars, so the last may be short
)

# A block of `counts` elements that lie `strides` apart in a flat array. Unused axes come first.
BLOCK = integers(
    "reach", "copies", counts=(np.int64, MAX_BLOCK_RANK), strides=(np.int64, MAX_BLOCK_RANK)
)

# Elements of (outer, length, width) and copies of (outer, size, width). Row `o` goes with row
# `o // count_repeat % count_rows` of the counts.
RUNS = integers("outer", "length", "size", "width", "count_rows", "count_repeat")

# Integers are valid if, less `low` and as unsigned numbers, they are at most `reach`.
RANGE = integers("low", "reach", "is_empty")


def encode(plan: np.dtype, **fields: Any) -> np.ndarray:
    return np.array([tuple(fields.get(name, 0) for name in plan.names or ())], plan).view(np.int64)
