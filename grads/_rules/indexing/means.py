"""The mean of the rows that share an id."""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.export import is_symbolic_dim

from grads._core.powers_of_two import times_real
from grads._rules.indexing.sums import row_sums


def row_means(ids: Array, rows: Array, length: int) -> Array:
    """The mean of each segment, and 0 for an empty one."""
    found = row_sums(ids, jnp.ones(ids.shape, "int32"), length)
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
