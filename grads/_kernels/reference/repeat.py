"""Repetition, and its adjoint, which sums each element's copies."""

import jax.numpy as jnp
from jax import Array, lax

from grads._core.integers import INT32_MAX
from grads._core.points import Points, Shape
from grads._core.precision import widen
from grads._kernels.reference.points import gather, gather_adjoint, scatter


def repeat(x: Array, times: int, axis: int) -> Array:
    before, after = x.shape[: axis + 1], x.shape[axis + 1 :]
    copies = jnp.broadcast_to(jnp.expand_dims(x, axis + 1), (*before, times, *after))
    return copies.reshape(*before[:-1], before[-1] * times, *after)


def sum_copies(copies: Array, times: int, axis: int) -> Array:
    return grouped(widen(copies), times, axis).sum(axis + 1).astype(copies.dtype)


def grouped(copies: Array, times: int, axis: int) -> Array:
    """Each element's copies on an axis of their own, after `axis`."""
    shape = copies.shape
    return copies.reshape(*shape[:axis], shape[axis] // times, times, *shape[axis + 1 :])


def repeat_each(counts: Array, axis: int, size: int, x: Array) -> Array:
    """`counts` lie along `axis` like an index. The result is cut or zero-padded to `size`."""
    return gather(_sources(counts, axis, size, x.shape), x)


def sum_runs(counts: Array, axis: int, shape: Shape, copies: Array) -> Array:
    """The adjoint of `repeat_each` for `x` of `shape`."""
    return gather_adjoint(_sources(counts, axis, copies.shape[axis], shape), copies)


def _sources(counts: Array, axis: int, size: int, shape: Shape) -> Points:
    """The source of a copy is the number of runs that end at or before it."""
    ends = running_total(jnp.moveaxis(counts, axis, -1))
    slots = jnp.zeros_like(ends, shape=(*ends.shape[:-1], size))
    marks = scatter(
        Points(slots.shape, (ends.ndim - 1,), [ends]), "add", slots, jnp.ones_like(ends)
    )
    return Points(shape, (axis,), [jnp.moveaxis(lax.cumsum(marks, ends.ndim - 1), -1, axis)])


def running_total(counts: Array) -> Array:
    """Cumulative sums of int32 counts along the last axis; they stop at `INT32_MAX`."""
    # The first total past the limit has not wrapped yet, so it marks all that follow.
    totals = lax.cumsum(counts.astype("uint32"), counts.ndim - 1)
    past = lax.cummax(totals, counts.ndim - 1) > INT32_MAX
    return jnp.where(past, INT32_MAX, totals).astype("int32")
