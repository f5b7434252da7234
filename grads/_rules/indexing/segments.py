"""Reductions of the rows that share an id.

`ids` lies along the first axis of `rows` and has its rank. A row whose id is not below `length`
takes no part.
"""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.export import is_symbolic_dim

from grads._core.powers_of_two import times_real
from grads._core.precision import widen
from grads._rules.indexing.points import Gather
from grads._rules.indexing.scatter_reduce import scatter_extreme
from grads._rules.indexing.sums import GatherSums, row_sums


def _counts(ids: Array, length: int) -> Array:
    return row_sums(ids, jnp.ones(ids.shape, "int32"), length)


def mean(ids: Array, rows: Array, length: int) -> Array:
    """The mean of each segment, and 0 for an empty one."""
    found = _counts(ids, length)
    counts = jnp.maximum(found, 1)
    if jnp.issubdtype(rows.dtype, jnp.integer):
        return jnp.where(found == 0, 0, _integer_mean(ids, rows, counts.astype("uint32")))
    sums = row_sums(ids, rows, length)
    if sums.dtype.kind == "c":
        return times_real(sums, 1 / counts.astype(sums.real.dtype))
    return sums / counts.astype(sums.dtype)


def _integer_mean(ids: Array, rows: Array, counts: Array) -> Array:
    """Rounded toward zero. It is a long division, in digits so short that no sum overflows."""
    bits, unsigned = 8 * rows.itemsize, np.dtype(f"uint{8 * rows.itemsize}")
    count_bits = 31 if is_symbolic_dim(rows.shape[0]) else rows.shape[0].bit_length()
    width = min(32 - count_bits, 16)
    # Flipping the sign bit makes every number non-negative, and raises the mean by as much.
    least = np.array(jnp.iinfo(rows.dtype).min).astype(unsigned)
    raised = lax.bitcast_convert_type(rows, unsigned) ^ least
    quotient, remainder = jnp.zeros((), unsigned), jnp.zeros((), "uint32")
    for shift in reversed(range(0, bits, width)):
        digits = (raised >> shift).astype("uint32") & np.uint32(2**width - 1)
        carried, remainder = jnp.divmod(remainder << width, counts)
        own, remainder = jnp.divmod(remainder + row_sums(ids, digits, counts.shape[0]), counts)
        quotient += (carried + own).astype(unsigned) << shift
    floor = lax.bitcast_convert_type(quotient ^ least, rows.dtype)
    return floor + ((floor < 0) & (remainder > 0)).astype(rows.dtype)


def extreme(reduction: str, ids: Array, rows: Array, length: int) -> Array:
    """The "max" or "min" of each segment, and 0 for an empty one."""
    rows = widen(rows)
    zeros = jnp.zeros((length, *rows.shape[1:]), rows.dtype)
    return scatter_extreme(reduction, (0,), (ids,), zeros, rows, _counts(ids, length) == 0)


@partial(jax.custom_jvp, nondiff_argnums=(2,))
def softmax(ids: Array, rows: Array, length: int) -> Array:
    """Of float32 or float64. It is 0 for rows that take no part, and in a segment of all -inf."""
    spread = partial(Gather((0,)).apply, [ids])
    least = jnp.full((length, *rows.shape[1:]), jnp.finfo(rows.dtype).min, rows.dtype)
    tops = scatter_extreme("max", (0,), (ids,), least, rows, jnp.ones((), bool))
    powers = jnp.exp(rows - spread(tops))
    totals = spread(row_sums(ids, powers, length))
    return jnp.where(totals == 0, 0, powers / totals)


# dy = y (dx - sum(y dx)). Where y is 0, nothing passes in either direction, not even NaN.
@softmax.defjvp
def _softmax_jvp(length: int, primals: Any, tangents: Any) -> Any:
    ids, result = primals[0], softmax(*primals, length)

    def weighted(x: Array) -> Array:
        return jnp.where(result == 0, 0, result * jnp.where(result == 0, 0, x))

    own = weighted(tangents[1])
    return result, own - weighted(GatherSums((0,)).apply([ids], row_sums(ids, own, length)))
