"""The stable order of rows, and searches in it. Rows lie along the last axis."""

from functools import partial

import jax.numpy as jnp
import numpy as np
from jax import Array, lax


def key_dtype(dtype: np.dtype) -> np.dtype:
    return np.dtype("int64" if dtype.itemsize == 8 else "int32")


def infinity_bits(dtype: np.dtype) -> int:
    return int(np.array(np.inf, dtype).view(f"int{8 * dtype.itemsize}"))


def order_keys(x: Array) -> Array:
    """Signed integers in the order of `x`, with one key for both zeros and the last for any NaN.

    They come from the bits, as XLA compares subnormal floats as zero.
    """
    dtype = key_dtype(x.dtype)
    limits = jnp.iinfo(dtype)
    if not jnp.issubdtype(x.dtype, jnp.floating):
        return x.astype(dtype) if np.can_cast(x.dtype, dtype) else x.view(dtype) ^ limits.min
    bits = lax.bitcast_convert_type(x, f"int{8 * x.dtype.itemsize}")
    size = (bits & jnp.iinfo(bits.dtype).max).astype(dtype)
    return jnp.where(size > infinity_bits(x.dtype), limits.max, jnp.where(bits < 0, -size, size))


def leading_positions(count: int, descending: bool, x: Array) -> Array:
    """Where the first `count` elements of each sorted row come from."""
    keys = ~order_keys(x) if descending else order_keys(x)
    positions = lax.broadcasted_iota("int32", x.shape, x.ndim - 1)
    return lax.sort_key_val(keys, positions)[1][..., :count]


def ranked_positions(ranks: Array, x: Array) -> Array:
    """Where the elements at `ranks` of each sorted row come from."""
    order = leading_positions(x.shape[-1], False, x)
    return jnp.take_along_axis(order, ranks, -1, mode="clip")


def search(right: bool, sequence: Array, values: Array) -> Array:
    """How many elements of a sorted row come before each value. A row may serve a whole axis."""
    in_one_row = partial(jnp.searchsorted, side="right" if right else "left")
    in_rows = jnp.vectorize(in_one_row, signature="(n),(m)->(m)")
    return in_rows(order_keys(sequence), order_keys(values)).astype("int32")
