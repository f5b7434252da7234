"""Repetition by counts, and its adjoint."""

import math

import jax.numpy as jnp
from jax import Array

from grads._core.points import Points, Shape, positions_along
from grads._kernels.cpu.compiled import plans
from grads._kernels.cpu.compiled import points as at_points
from grads._kernels.cpu.compiled.launch import carrier, launch


def repeat_each(counts: Array, axis: int, size: int, x: Array) -> Array:
    if _is_shared(counts, x.shape):
        return at_points.gather(_sources(counts, axis, size, x.shape), x)
    return _launch(("repeat", carrier(x.dtype)), counts, axis, x, size)


def sum_runs(counts: Array, axis: int, shape: Shape, copies: Array) -> Array:
    if _is_shared(counts, shape):
        return at_points.gather_adjoint(_sources(counts, axis, copies.shape[axis], shape), copies)
    if copies.dtype.name.startswith("float8"):
        return sum_runs(counts, axis, shape, copies.astype("float32")).astype(copies.dtype)
    return _launch(("sum", copies.dtype.name), counts, axis, copies, shape[axis])


def _is_shared(counts: Array, shape: Shape) -> bool:
    """Whether several rows of counts repeat the same elements, as they may under `vmap`."""
    return jnp.broadcast_shapes(counts.shape, shape) != shape


def _sources(counts: Array, axis: int, size: int, shape: Shape) -> Points:
    numbers = jnp.broadcast_to(positions_along(axis, len(shape), shape[axis]) + 1, counts.shape)
    return Points(shape, (axis,), [repeat_each(counts, axis, size, numbers) - 1])  # padding is -1


def _launch(variant: tuple[str, str], counts: Array, axis: int, given: Array, extent: int) -> Array:
    """The result is `given` with `extent` along the axis."""
    outer, inner, length = given.shape[:axis], given.shape[axis + 1 :], counts.shape[axis]
    counts, rows, repeat = at_points.row_pattern(counts, outer)
    size = extent if variant[0] == "repeat" else given.shape[axis]
    sizes = {"outer": math.prod(outer), "length": length, "size": size, "width": math.prod(inner)}
    row_bytes = sizes["width"] * given.itemsize
    return launch(
        ("runs", *variant),
        plans.encode(plans.RUNS, **sizes, count_rows=rows, count_repeat=repeat),
        [counts, given],
        [((*outer, extent, *inner), given.dtype)],
        work=sizes["outer"] * (size + length) * row_bytes,
    )[0]
