"""Ops that write at indices along one axis."""

from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from grads._core.points import picked_shape
from grads._core.precision import widen, widened_dtype
from grads._rules.broadcast import broadcast as broadcast_to
from grads._rules.indexing.points import AssignPoints, ScatterAdd
from jaxops import _dtypes
from jaxops._checks.arrays import ArrayInput, as_array, as_index, as_operand, as_scalar, as_value
from jaxops._checks.attributes import canonical_axis, one_of, static_bool, static_int
from jaxops._checks.dispatch import checked_jit
from jaxops._checks.runtime import Checks, Policy, index_policy
from jaxops._checks.shapes import aligned_shape, require_sane_size
from jaxops._checks.sharding import sharded_like
from jaxops._checks.signature import axis_before_index, public_op
from jaxops._ops.indexing.gather import (
    PADDLE_NAMES,
    Names,
    along_axis,
    corner_axes,
    index_along,
    look_up,
    require_aligned,
)
from jaxops._ops.indexing.reduce_at import reduce_at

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
    policy = index_policy("put_along_axis", mode, wrap_negative_indices)
    return put_along(
        policy, PADDLE_NAMES, arr, indices, values, axis, reduce, include_self, broadcast
    )


def put_along(
    policy: Policy,
    names: Names,
    arr: ArrayInput,
    indices: ArrayInput,
    values: ArrayInput,
    axis: int,
    reduce: str,
    include_self: bool,
    broadcast: bool,
) -> Array:
    op = policy.op
    reduce = one_of(op, "reduce", reduce, REDUCTIONS)
    arr = as_array(op, names.arr, arr, _REDUCIBLE.get(reduce, _dtypes.ALL))
    return _put_along_axis(
        policy,
        as_index(op, names.indices, indices),
        arr,
        as_value(op, names.values, values, arr.dtype),
        static_int(op, "axis", axis),
        reduce,
        static_bool(op, "include_self", include_self),
        static_bool(op, "broadcast", broadcast),
        names,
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
    names: Names,
) -> Array:
    op = checks.op
    axis = canonical_axis(op, axis, arr.ndim)
    require_aligned(op, arr.shape, indices.shape, axis, broadcast, arr_may_grow=False, names=names)
    indices, full = indices.reshape(indices.shape or 1), arr.shape or (1,)
    shape = picked_shape(full, [axis], indices.shape) if broadcast else indices.shape
    require_sane_size(op, names.indices, shape)
    if broadcast or values.size == 1:
        values = values.reshape(aligned_shape(op, names.values, values.shape, shape))
    elif values.ndim != len(shape) or any(values.shape[a] < n for a, n in enumerate(shape)):
        raise ValueError(
            f"{op}: {names.condition}{names.values} must be one number or at least as large as "
            f"{names.indices} {shape} on every axis, got shape {values.shape}"
        )
    is_linear = reduce == "assign" or (reduce == "add" and include_self)
    in_kernel = is_linear and not corner_axes(indices.shape, full, axis, broadcast)
    positions, options = look_up(checks, names.indices, indices, full[axis], axis, in_kernel)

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
            result = reduce_at(reduce, include_self, axis, axes, points, widen(x), updates)
        return result.astype(arr.dtype).reshape(arr.shape)

    return sharded_like(put, arr, positions, jnp.asarray(values))
