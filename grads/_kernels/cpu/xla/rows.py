"""Gather on an operand seen as a matrix, so that XLA stores no tuple of coordinates per element."""

import math

import jax.numpy as jnp
from jax import Array, lax

from grads._core.points import Points


def gather(points: Points, x: Array) -> Array:
    rank = 1 + max(set(range(x.ndim)) - set(points.window_axes))
    leading, width = points.picked_shape[:rank], math.prod(x.shape[rank:])
    given = dict(zip(points.axes, points.indices, strict=True))
    rows = jnp.zeros(leading, "int32")
    for axis, size in enumerate(x.shape[:rank]):
        stride = math.prod(x.shape[axis + 1 : rank])
        if axis in given:
            rows += given[axis].reshape(given[axis].shape[:rank]) * stride
        elif size > 1:
            rows += lax.broadcasted_iota("int32", leading, axis) * stride
    numbers = lax.GatherDimensionNumbers((1,), (0,), (0,))
    picked = lax.gather(x.reshape(-1, width), rows.reshape(-1, 1), numbers, (1, width), mode="clip")
    return points.where_inside(picked.reshape(points.picked_shape), 0)
