"""Gather and scatter, the one pair under every index op, and their adjoints."""

import math
from collections.abc import Callable
from dataclasses import replace

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.export import is_symbolic_dim

from grads._core.kernel import vary_together
from grads._core.points import Points, positions_along, reduction_for
from grads._core.powers_of_two import power_of_two, unit_factor
from grads._core.precision import widen

COMBINERS: dict[str, Callable[..., Array]] = {
    "assign": lax.scatter,
    "add": lax.scatter_add,
    "mul": lax.scatter_mul,
    "max": lax.scatter_max,
    "min": lax.scatter_min,
}


def gather(points: Points, x: Array) -> Array:
    if points.is_empty:
        return jnp.zeros_like(x, shape=points.picked_shape)
    starts, numbers = _index_tuples(points)
    sizes = [size if axis in points.window_axes else 1 for axis, size in enumerate(x.shape)]
    picked = lax.gather(x, starts, lax.GatherDimensionNumbers(*numbers), sizes, mode="clip")
    return points.where_inside(picked.reshape(points.picked_shape), 0)


def gather_adjoint(points: Points, cotangent: Array) -> Array:
    """Each element's sum of the cotangents of its reads."""
    if reads_once_per_row(points):  # a select fuses with what follows, such as a softmax's gradient
        (axis,), (index,) = points.axes, points.indices
        is_read = index == positions_along(axis, index.ndim, points.shape[axis])
        return jnp.where(is_read, cotangent, jnp.zeros((), cotangent.dtype))
    _, zeros = vary_together(cotangent, jnp.zeros(points.shape, cotangent.dtype))
    return scatter(points, "add", zeros, cotangent)


def reads_once_per_row(points: Points) -> bool:
    once = tuple(1 if axis in points.axes else size for axis, size in enumerate(points.shape))
    return len(points.axes) == 1 and points.picked_shape == once


def scatter(points: Points, reduction: str, x: Array, updates: Array) -> Array:
    """`x` with `updates` combined into it. The last assignment wins; sums are at least float32."""
    if points.is_empty:
        return x
    if reduction == "add":
        return _combine(points, "add", widen(x), widen(updates)).astype(x.dtype)
    if reduction == "assign" and _may_collide(points):  # XLA promises no order of writes
        first, *rest = points.indices
        points = replace(points, indices=[jnp.where(_last_writes(points)[0], first, -1), *rest])
    result = _combine(points, reduction, x, updates)
    if reduction in ("max", "min") and jnp.issubdtype(x.dtype, jnp.floating):
        # A max or min across devices skips NaN, so its places are scattered apart.
        is_nan = _combine(points, "max", *(jnp.isnan(y).astype("int8") for y in (x, updates)))
        return jnp.where(is_nan, jnp.nan, result)
    return result


def scatter_sum(points: Points, terms: Array) -> Array:
    """Sums whose error is a few roundings of their terms' total size, however many there are.

    No wider float is needed, as a TPU has none. Each term is scaled by the largest in its sum, and
    its leading bits are cut into digits so short that integers add them exactly. What is left is
    too small for its drift to show.
    """
    if points.is_empty or not jnp.issubdtype(terms.dtype, jnp.floating):
        return gather_adjoint(points, terms)
    info, count = jnp.finfo(terms.dtype), math.prod(points.picked_shape[a] for a in points.axes)
    integer = np.dtype(f"int{info.bits}")

    def total(reduction: str, values: Array) -> Array:
        _, zeros = vary_together(values, jnp.zeros(points.shape, values.dtype))
        return _combine(points, reduction, zeros, values)

    # A count that is not known yet still sets the digits' width, but not how many there are.
    count_bits = 24 if is_symbolic_dim(count) else count.bit_length()
    digits = math.ceil((2 * count_bits + 2) / max(info.bits - 1 - count_bits, 1))
    base = power_of_two(jnp.maximum(lax.clz(jnp.asarray(count, integer)) - 1, 1), terms.dtype)
    factor = unit_factor(total("max", abs(terms)))
    rest, exact = terms * gather(points, factor) / 4, []  # below 1
    for _ in range(digits):
        rest *= base
        digit = jnp.where(jnp.isfinite(rest), jnp.trunc(rest), 0)
        exact.append(total("add", digit.astype(integer)))
        rest -= digit
    # XLA would turn a plain `digit_sum + total(...)` into a scatter onto the large sum.
    result = total("add", rest * base) / base
    for digit_sum in reversed(exact):
        result = (result + digit_sum.astype(terms.dtype)) / base
    return result * 4 / factor


def assign_adjoint(points: Points, cotangent: Array) -> tuple[Array, Array]:
    """The cotangents of `x` and of the updates. Each element's goes to the last that wrote it."""
    picked, zero = gather(points, cotangent), jnp.zeros((), cotangent.dtype)
    if points.is_empty or not _may_collide(points):
        return scatter(points, "assign", cotangent, jnp.zeros_like(picked)), picked
    is_last, is_written = _last_writes(points)
    return jnp.where(is_written, zero, cotangent), jnp.where(is_last, picked, zero)


def _combine(points: Points, reduction: str, x: Array, updates: Array) -> Array:
    starts, numbers = _index_tuples(points)
    combine = COMBINERS[reduction_for(reduction, x.dtype)]
    return combine(x, starts, updates, lax.ScatterDimensionNumbers(*numbers), mode="drop")


def _rivals(points: Points) -> list[int]:
    """The shape of a set of writes that can collide: those that differ on indexed axes."""
    return [size if axis in points.axes else 1 for axis, size in enumerate(points.index_shape)]


def _may_collide(points: Points) -> bool:
    return not points.unique and math.prod(_rivals(points)) != 1


def _last_writes(points: Points) -> tuple[Array, Array]:
    """Which writes are the last to their element, and which elements are written."""
    count = math.prod(rivals := _rivals(points))
    dtype = "uint32" if is_symbolic_dim(count) else np.min_scalar_type(count)
    turns = jnp.broadcast_to((lax.iota(dtype, count) + 1).reshape(rivals), points.index_shape)
    sizes = enumerate(points.index_shape)
    table = replace(
        points, shape=tuple(points.shape[a] if a in points.axes else n for a, n in sizes)
    )
    _, turns, zeros = vary_together(points.indices[0], turns, jnp.zeros(table.shape, dtype))
    last = _combine(table, "max", zeros, turns)
    return gather(table, last) == turns, last > 0


def _index_tuples(points: Points) -> tuple[Array, tuple[tuple[int, ...], ...]]:
    """Start indices and dimension numbers that keep batch axes, so that XLA can shard them."""
    windows = points.window_axes
    others = [axis for axis in range(len(points.shape)) if axis not in windows]
    batch = tuple(axis for axis in others if axis not in points.axes and points.shape[axis] != 1)
    collapsed = tuple(axis for axis in others if axis not in batch)
    starts = jnp.stack(jnp.broadcast_arrays(*points.indices), -1).squeeze(windows)
    return starts, (windows, collapsed, points.axes, batch, tuple(map(others.index, batch)))
