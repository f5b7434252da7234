"""Ops that write at indices along one axis."""

from functools import partial
from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from grads._core.linear import Indices
from grads._core.points import picked_shape
from grads._core.precision import widen, widened_dtype
from grads._rules.broadcast import broadcast as broadcast_to
from grads._rules.indexing.points import AssignPoints, Gather, ScatterAdd
from grads._rules.indexing.scatter_reduce import scatter_extreme, scatter_product
from jaxops import _dtypes
from jaxops._checks.arrays import ArrayInput, as_array, as_index, as_operand, as_scalar, as_value
from jaxops._checks.attributes import canonical_axis, one_of, static_bool, static_int
from jaxops._checks.dispatch import checked_jit
from jaxops._checks.runtime import Checks, index_policy
from jaxops._checks.shapes import aligned_shape, require_sane_size
from jaxops._checks.sharding import sharded_like
from jaxops._checks.signature import axis_before_index, public_op
from jaxops._ops.indexing.gather import (
    along_axis,
    corner_axes,
    index_along,
    look_up,
    require_aligned,
)

REDUCTIONS = ("assign", "add", "mul", "multiply", "mean", "amax", "amin")
_REDUCIBLE = {"assign": _dtypes.MOVABLE, "amax": _dtypes.REAL, "amin": _dtypes.REAL}


@public_op(dtypes=_dtypes.MOVABLE)
def put_along_axis(
    arr: ArrayInput,
    indices: ArrayInput,
    values: ArrayInput,
    axis: int,
    reduce: str = "assign",
    include_self: bool = True,
    broadcast: bool = True,
    *,
    mode: str = "raise",
    wrap_negative_indices: bool = True,
) -> Array:
    """Return `arr` with `values` written, or reduced, into it at `indices` along `axis`.

    Of several assignments to one element the last wins, and only it gets gradient. Elements that
    no index names keep their value.

    Args:
        arr: The array to write into. It never grows.
        indices: Integers, of the same rank as `arr`.
        values: What to write; cast to the dtype of `arr`.
        axis: The axis that `indices` refer to.
        reduce: "assign", "add", "mul" (or "multiply"), "mean", "amax" or "amin". An integer mean
            floors. "amax" and "amin" propagate NaN and split the gradient of a tie evenly.
        include_self: Whether an element's own value takes part in its reduction.
        broadcast: Whether `indices` and `values` broadcast to `arr` on the other axes. If false,
            they address its leading corner and surplus values are ignored, as in `torch.scatter`.
        mode: "raise", "drop" (or "fill"), or "promise_in_bounds".
        wrap_negative_indices: If false, negative indices are out of range.

    Examples:
        >>> jaxops.put_along_axis([2, 7], [0, 0], [3, 5], 0, "mul").tolist()
        [30, 7]
    """
    op = "put_along_axis"
    reduce = one_of(op, "reduce", reduce, REDUCTIONS)
    arr = as_array(op, "arr", arr, _REDUCIBLE.get(reduce, _dtypes.ALL))
    return _put_along_axis(
        index_policy(op, mode, wrap_negative_indices),
        as_index(op, "indices", indices),
        arr,
        as_value(op, "values", values, arr.dtype),
        static_int(op, "axis", axis),
        reduce,
        static_bool(op, "include_self", include_self),
        static_bool(op, "broadcast", broadcast),
    )


@public_op(dtypes=_dtypes.ALL, aliases={"source": "value"}, reorder=axis_before_index)
def index_add(
    x: ArrayInput,
    index: ArrayInput,
    axis: int,
    value: ArrayInput,
    alpha: ArrayInput = 1,
    *,
    mode: str = "raise",
    wrap_negative_indices: bool = True,
) -> Array:
    """Return `x` with `alpha * value` added to its slices `index` along `axis`.

    `index` is 0-d, 1-d or of shape (n, 1), and `value` has exactly the shape of those slices.
    Half precision accumulates in float32. The keywords are those of `put_along_axis`.

    Examples:
        >>> jaxops.index_add([0, 0, 0], [2, 0, 2], 0, [1, 2, 3]).tolist()
        [2, 0, 4]
    """
    op = "index_add"
    x = as_array(op, "x", x)
    scale = None
    if type(alpha) is not int or alpha != 1:
        given = as_operand(op, "alpha", alpha)
        whole = isinstance(given, float) and given.is_integer()
        if x.dtype.kind in "biu" and not whole and jnp.result_type(given).kind not in "biu":
            raise TypeError(f"{op}: alpha must be an integer, as x is {x.dtype}; or convert x")
        scale = as_scalar(op, "alpha", alpha, widened_dtype(x.dtype))
    return _index_add(
        index_policy(op, mode, wrap_negative_indices),
        as_index(op, "index", index),
        x,
        as_value(op, "value", value, x.dtype),
        scale,
        static_int(op, "axis", axis),
    )


@checked_jit(operands=3)
def _index_add(checks: Checks, index: Any, x: Array, value: Any, alpha: Any, axis: int) -> Array:
    axis = canonical_axis(checks.op, axis, x.ndim)
    indices = index_along(checks.op, index, axis, x.ndim)
    shape = picked_shape(x.shape or (1,), [axis], indices.shape)
    if value.shape != shape and (value.shape, shape) != ((), (1,)):
        raise ValueError(
            f"{checks.op}: value must have the selected shape {shape}, got {value.shape}; "
            "expand it, or use index_put, which broadcasts"
        )
    length = (x.shape or (1,))[axis]
    indices, options = checks.lookup("index", indices, length, axis)

    def add(x: Array, indices: Array, value: Array, alpha: Any) -> Array:
        updates = value.astype(x.dtype).reshape(shape)
        if alpha is not None:
            if not options["in_bounds"]:  # a dropped NaN must not reach the gradient of alpha
                is_kept = checks.is_inside(indices, length)
                updates = jnp.where(is_kept, updates, jnp.zeros((), x.dtype))
            updates = widen(updates) * alpha
        scatter = ScatterAdd((axis,), **options)
        total = scatter.apply([indices], jnp.atleast_1d(x).astype(updates.dtype), updates)
        return total.astype(x.dtype).reshape(x.shape)

    return sharded_like(add, x, indices, jnp.asarray(value), alpha)


@checked_jit(operands=2)
def _put_along_axis(
    checks: Checks,
    indices: Any,
    arr: Array,
    values: Any,
    axis: int,
    reduce: str,
    include_self: bool,
    broadcast: bool,
) -> Array:
    op = checks.op
    axis = canonical_axis(op, axis, arr.ndim)
    require_aligned(op, arr.shape, indices.shape, axis, broadcast, arr_may_grow=False)
    indices, full = indices.reshape(indices.shape or 1), arr.shape or (1,)
    shape = picked_shape(full, [axis], indices.shape) if broadcast else indices.shape
    require_sane_size(op, "indices", shape)
    if broadcast or values.size == 1:
        values = values.reshape(aligned_shape(op, "values", values.shape, shape))
    elif values.ndim != len(shape) or any(values.shape[a] < n for a, n in enumerate(shape)):
        raise ValueError(
            f"{op}: with broadcast=False, values must be one number or at least as large as "
            f"indices {shape} on every axis, got shape {values.shape}"
        )
    is_linear = reduce == "assign" or (reduce == "add" and include_self)
    in_kernel = is_linear and not corner_axes(indices.shape, full, axis, broadcast)
    positions, options = look_up(checks, "indices", indices, full[axis], axis, in_kernel)

    def put(arr: Array, positions: Array, values: Array) -> Array:
        axes, points = along_axis(positions, full, axis, broadcast)
        x, values = arr.reshape(full), values.astype(arr.dtype)
        if not broadcast and values.size != 1:
            values = lax.slice(values, [0] * len(shape), shape)
        if is_linear:
            write = (AssignPoints if reduce == "assign" else ScatterAdd)(axes, **options)
            result = write.apply(points, x, broadcast_to(values, shape))
        else:
            updates = broadcast_to(widen(values), shape)
            result = _reduce(reduce, include_self, axis, axes, points, widen(x), updates)
        return result.astype(arr.dtype).reshape(arr.shape)

    return sharded_like(put, arr, positions, jnp.asarray(values))


def _reduce(
    reduce: str,
    include_self: bool,
    axis: int,
    axes: tuple[int, ...],
    points: Indices,
    x: Array,
    updates: Array,
) -> Array:
    add = partial(ScatterAdd(axes).apply, points)
    own = jnp.ones((), bool)
    if reduce == "mean" or not include_self:
        index_shape = jnp.broadcast_shapes(*(index.shape for index in points))
        table = [x.shape[a] if a in axes else size for a, size in enumerate(index_shape)]
        hits = add(jnp.zeros(table, "int32"), jnp.ones(index_shape, "int32"))
        own = own if include_self else hits == 0
    if reduce in ("amax", "amin"):
        return scatter_extreme(reduce[1:], axes, points, x, updates, own)
    if reduce in ("mul", "multiply"):
        return scatter_product(axis, axes, points, jnp.where(own, x, jnp.ones_like(x)), updates)
    start = jnp.where(own, x, jnp.zeros_like(x))
    if reduce == "add":
        return add(start, updates)
    count = jnp.broadcast_to(hits + own.astype("int32"), x.shape)
    if jnp.issubdtype(x.dtype, jnp.inexact):
        return jnp.where(hits == 0, x, add(start, updates) / count.astype(x.dtype))
    return _floored_mean(axes, points, start, updates, count)


def _floored_mean(
    axes: tuple[int, ...], points: Indices, start: Array, updates: Array, count: Array
) -> Array:
    """Exact even where the sum overflows: quotients and remainders are summed apart."""
    add = partial(ScatterAdd(axes).apply, points)
    wide = start.dtype if start.dtype.itemsize >= 4 else jnp.dtype("int32")
    counts = count, jnp.maximum(Gather(axes).apply(points, count), 1)
    parts = [
        jnp.divmod(terms.astype(wide), n.astype(wide))
        for terms, n in zip((start, updates), counts, strict=True)
    ]
    remainders = [remainder.astype("int32") for _, remainder in parts]
    # The remainders' sum may wrap too, but its distance from a float estimate does not.
    shares = [
        r.astype("float32") / n.astype("float32") for r, n in zip(remainders, counts, strict=True)
    ]
    estimate = add(*shares).astype("int32")
    carried = estimate + (add(*remainders) - estimate * count) // count
    return add(*(quotient for quotient, _ in parts)) + carried.astype(wide)
