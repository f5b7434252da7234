"""Comparisons and casts of integers that never wrap around."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

INT32_MAX = 2**31 - 1


def as_int32(values: Array) -> Array:
    """Integers as int32; those that do not fit saturate."""
    fits = np.can_cast(values.dtype, "int32")
    return (values if fits else clipped(values, -INT32_MAX, INT32_MAX)).astype("int32")


def within(values: Array, low: int, high: int) -> Array:
    """`low <= values <= high`, also for bounds that the values' dtype cannot hold."""
    if jax.export.is_symbolic_dim(low) or jax.export.is_symbolic_dim(high):
        return (as_int32(values) >= low) & (as_int32(values) <= high)
    if max(low, jnp.iinfo(values.dtype).min) > min(high, jnp.iinfo(values.dtype).max):
        return jnp.zeros_like(values, bool)
    return clipped(values, low, high) == values


def clipped(values: Array, low: int, high: int) -> Array:
    limits = jnp.iinfo(values.dtype)
    least, most = (min(max(bound, limits.min), limits.max) for bound in (low, high))
    return jnp.clip(values, np.array(least, values.dtype), np.array(most, values.dtype))


def saturating_add(a: Array, b: Array) -> Array:
    """`a + b` in uint32, for terms up to `INT32_MAX`, where it stops."""
    return lax.min(a + b, np.uint32(INT32_MAX))
