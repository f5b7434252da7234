"""Sorting, selection and search as calls of loops over rows."""

import math
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from grads._kernels.cpu.compiled import plans
from grads._kernels.cpu.compiled.launch import launch
from grads._kernels.cpu.compiled.points import row_pattern
from grads._kernels.reference.order import infinity_bits, key_dtype, order_keys

_KEYS = (
    "infinity",  # its bits, or 0 for integers
    "flip",  # the bits to invert in each key
)
ORDER = plans.integers(
    *_KEYS,
    "rows",
    "length",
    "count",  # of the positions wanted from each row
    "rank_rows",  # the rows of ranks; with none, the first `count` ranks are wanted
    "is_sparse",  # the wanted ranks are likely to be a small stretch of the row
    "stage",
)
# Threads can share a search for few ranks in one row only by sifting its parts in a first call.
WHOLE, SIFT, FINISH = range(3)
PARTS, SHORTEST_SIFTED = 8, 2**18
SLACK = 64  # loops read and write this far past a list
MOST_RANKS = 32  # each is looked at in every step, so more are taken from a sorted row

# Row `o` of the values is looked up in row `o // repeat % sequences`.
SEARCH = plans.integers(*_KEYS, "length", "count", "sequences", "repeat", "right")


def leading_positions(count: int, descending: bool, x: Array) -> Array:
    return _positions(x, jnp.zeros(0, "int32"), count, descending, 8 * count <= x.shape[-1])


def ranked_positions(ranks: Array, x: Array) -> Array:
    count = ranks.shape[-1]
    if count > MOST_RANKS:
        order = leading_positions(x.shape[-1], False, x)
        return jnp.take_along_axis(order, ranks, -1, mode="clip")
    if ranks.size > count:
        ranks = jnp.broadcast_to(ranks, (*x.shape[:-1], count))
    return _positions(x, ranks, count, False, count <= 2)


def search(right: bool, sequence: Array, values: Array) -> Array:
    sequence, sequences, repeat = row_pattern(sequence, values.shape[:-1])
    length, count = sequence.shape[-1], values.shape[-1]
    (sequence, fields), (values, _) = _as_words(sequence), _as_words(values)
    fields |= {"length": length, "count": count, "sequences": sequences, "repeat": repeat}
    return launch(
        ("search", key_dtype(values.dtype).name),
        plans.encode(SEARCH, **fields, right=right),
        [sequence, values],
        [(values.shape, "int32")],
        work=values.size * 4 * length.bit_length(),
    )[0]


def _as_words(x: Array, descending: bool = False) -> tuple[Array, dict[str, Any]]:
    """`x` in 32 or 64 bits, and how a loop makes keys of those."""
    x = order_keys(x) if x.itemsize < 4 else x
    sign = np.iinfo(key_dtype(x.dtype)).min if x.dtype.kind == "u" else 0
    infinity = infinity_bits(x.dtype) if x.dtype.kind == "f" else 0
    return x, {"infinity": infinity, "flip": ~sign if descending else sign}


def _positions(x: Array, ranks: Array, count: int, descending: bool, is_sparse: bool) -> Array:
    x, fields = _as_words(x, descending)
    rows, length, keys = math.prod(x.shape[:-1]), x.shape[-1], key_dtype(x.dtype)
    fields |= {"rows": rows, "length": length, "count": count, "rank_rows": ranks.size // count}
    work = x.size * (4 if is_sparse else 32) + rows * 256

    def call(stage: int, operands: Any, results: Any) -> Any:
        plan = plans.encode(ORDER, **fields, is_sparse=is_sparse, stage=stage)
        return launch(("order", keys.name), plan, [x, ranks, *operands], results, work=work)

    positions = [((*x.shape[:-1], count), "int32")]
    if not is_sparse or rows >= PARTS or length < SHORTEST_SIFTED:
        return call(WHOLE, [], positions)[0]
    room = rows, length + PARTS * SLACK
    sifted = call(SIFT, [], [((rows, PARTS, 2), "int32"), (room, keys), (room, "int32")])
    return call(FINISH, sifted, positions)[0]
