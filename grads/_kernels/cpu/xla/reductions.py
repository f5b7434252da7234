"""Reductions in fewer passes."""

import math

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from grads._kernels.reference import reductions as reference
from grads._kernels.reference.reductions import Axes, Moments, real_inner

# The mean's rounding error matters once the mean is this many standard deviations from zero.
MAX_PLAIN_OFFSET = 128


def count_ties(x: Array, axes: Axes, extreme: Array) -> Array:
    """With two operands XLA fuses the comparisons into the reduction; with one it stores them."""
    at_most, at_least = lax.reduce(
        ((x <= extreme).astype("int32"), (x >= extreme).astype("int32")),
        (np.int32(0), np.int32(0)),
        lambda a, b: (a[0] + b[0], a[1] + b[1]),
        axes,
    )
    return jnp.minimum(at_most, at_least).astype(x.dtype).reshape(extreme.shape)


def moments(x: Array, axes: Axes) -> Moments:
    """Two plain passes do for most data, and their result shows where they did not."""
    mean = x.mean(axes, keepdims=True)
    squares = real_inner(x - mean, x - mean, axes)
    limits, count = jnp.finfo(x.dtype), math.prod(x.shape[axis] for axis in axes)
    least = jnp.maximum(count * abs(mean / MAX_PLAIN_OFFSET) ** 2, limits.tiny / limits.eps**2)
    safe = (squares > least) & (squares < limits.max)
    plain = Moments(jnp.ones_like(squares), mean, jnp.zeros_like(mean), squares)
    return lax.cond(safe.all(), lambda: plain, lambda: reference.moments(x, axes))


def scaled_norm(x: Array, axes: Axes, p: float) -> tuple[Array, Array]:
    """The 2-norm. One plain pass does for most data, and its result shows where it did not."""
    squares, limits = real_inner(x, x, axes), jnp.finfo(x.dtype)
    safe = (squares > limits.tiny / limits.eps**2) & (squares < limits.max)
    plain = jnp.sqrt(squares), jnp.ones_like(squares)
    return lax.cond(safe.all(), lambda: plain, lambda: reference.scaled_norm(x, axes, p))
