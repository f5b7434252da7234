"""Means of scattered terms."""

from collections.abc import Callable, Sequence
from functools import partial

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.export import is_symbolic_dim

from grads._core.powers_of_two import times_real
from grads._rules.indexing.sums import row_sums


def row_means(ids: Array, rows: Array, length: int) -> Array:
    """The mean of each segment, and 0 for an empty one. Integers round toward zero."""
    found = row_sums(ids, jnp.ones(ids.shape, "int32"), length)
    counts = jnp.maximum(found, 1)
    if jnp.issubdtype(rows.dtype, jnp.integer):
        add = partial(row_sums, ids, length=length)
        floor, is_inexact = floored_mean(add, [rows], counts, rows.shape[0])
        return jnp.where(found == 0, 0, floor + ((floor < 0) & is_inexact).astype(rows.dtype))
    sums = row_sums(ids, rows, length)
    if sums.dtype.kind == "c":
        return times_real(sums, 1 / counts.astype(sums.real.dtype))
    return sums / counts.astype(sums.dtype)


def floored_mean(
    add: Callable[..., Array], terms: Sequence[Array], counts: Array, most: int
) -> tuple[Array, Array]:
    """`add(*terms) // counts` for counts from 1 to `most`, and whether there is a remainder.

    It is a long division, in digits so short that no sum overflows.
    """
    dtype, counts = terms[0].dtype, counts.astype("uint32")
    bits, unsigned = 8 * dtype.itemsize, np.dtype(f"uint{8 * dtype.itemsize}")
    width = min(32 - (31 if is_symbolic_dim(most) else most.bit_length()), 16)
    # Flipping the sign bit makes every number non-negative, and raises the mean by as much.
    least = np.array(jnp.iinfo(dtype).min).astype(unsigned)
    raised = [lax.bitcast_convert_type(term, unsigned) ^ least for term in terms]
    quotient, remainder = jnp.zeros((), unsigned), jnp.zeros((), "uint32")
    for shift in reversed(range(0, bits, width)):
        digits = [(term >> shift).astype("uint32") & np.uint32(2**width - 1) for term in raised]
        carried, remainder = jnp.divmod(remainder << width, counts)
        own, remainder = jnp.divmod(remainder + add(*digits), counts)
        quotient += (carried + own).astype(unsigned) << shift
    return lax.bitcast_convert_type(quotient ^ least, dtype), remainder > 0
