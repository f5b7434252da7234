"""Evenly spaced points by way of float64, which is fast on CPU."""

from collections.abc import Sequence
from functools import reduce
from itertools import zip_longest
from operator import add

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from grads._core.packing import unpacked


def spaced_floats(ends: Sequence[Array], turn: Array, gaps: int, dtype: np.dtype) -> Array:
    with jax.enable_x64(True):  # for this kernel's own arithmetic only
        return _in_float64(ends, turn, gaps).astype(dtype)


def _in_float64(ends: Sequence[Array], turn: Array, gaps: int) -> Array:
    """The points in float64, which holds a float32 times an index exactly."""
    pieces = [unpacked(end, "float64") for end in ends]
    start, stop = (reduce(add, end) for end in pieces)
    crossing = start / (start - stop) * gaps
    pivot = jnp.where(crossing > 0, jnp.minimum(jnp.round(crossing), gaps), 0)
    point = reduce(
        add,
        (
            a * (gaps - pivot) + b * pivot
            for a, b in zip_longest(*pieces, fillvalue=jnp.zeros_like(start))
        ),
    )
    finite = jnp.isfinite(start + stop)
    step = jnp.where(finite, (stop - start) / gaps, 0)
    return jnp.where(finite, point / gaps, start + stop) + (turn.astype("float64") - pivot) * step
