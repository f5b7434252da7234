"""Paddle's writes: of rows, at index tuples, and of one number into slices."""

from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
from jax import Array
from jax.export import is_symbolic_dim

from grads._core.points import Shape, along, picked_shape
from grads._rules.broadcast import broadcast
from grads._rules.indexing.points import AssignPoints, ScatterAdd, SumAtPoints
from jaxops import _dtypes
from jaxops._checks.arrays import ArrayInput, as_array, as_index, as_scalar, as_value
from jaxops._checks.attributes import (
    canonical_axis,
    static_bool,
    static_int,
    static_ints,
    static_size,
)
from jaxops._checks.dispatch import checked_jit
from jaxops._checks.runtime import Checks, index_policy
from jaxops._checks.shapes import require_sane_size
from jaxops._checks.sharding import first_use, sharded_like, spec_of, with_result_sharding
from jaxops._checks.signature import (
    Arguments,
    Keywords,
    axis_before_index,
    form_of,
    is_integer,
    public_op,
)
from jaxops._ops.indexing.gather import TORCH_NAMES, index_along
from jaxops._ops.indexing.scatter import put_along
from jaxops._ops.indexing.tuples import selected_shape, tuple_points

# From this share of an axis on, one pass under a mask beats writing slice by slice.
SPARSEST_MASKED = 1 / 16


def _has_dim_first(args: Arguments, kwargs: Keywords) -> bool:
    """Whether an axis comes before the index. An integer with only `updates` after it is a row."""
    if len(args) < 2:
        return "dim" in kwargs
    if not is_integer(args[1]):
        return False
    return len(args) > 3 or not kwargs.keys().isdisjoint(("index", "src", "value"))


@form_of("scatter", _has_dim_first, {"x": "input", "value": "src"})
def _scatter_elements(
    input: ArrayInput,
    dim: int,
    index: ArrayInput,
    src: ArrayInput,
    reduce: str | None = None,
    *,
    mode: str = "raise",
    wrap_negative_indices: bool = True,
) -> Array:
    policy = index_policy("scatter", mode, wrap_negative_indices)
    dim, reduce = static_int(policy.op, "dim", dim), "assign" if reduce is None else reduce
    return put_along(policy, TORCH_NAMES, input, index, src, dim, reduce, True, False)


@public_op(dtypes=_dtypes.MOVABLE, trailing=("name", "out"), other_form=_scatter_elements)
def scatter(
    x: ArrayInput,
    index: ArrayInput,
    updates: ArrayInput,
    overwrite: bool = True,
    *,
    mode: str = "raise",
    wrap_negative_indices: bool = True,
) -> Array:
    """Return `x` with its rows `index` replaced by the rows of `updates`.

    `index` is 0-d, 1-d or of shape (n, 1). Of several updates to one row the last wins. With
    `overwrite=False` their sum replaces the row, so unlike in `x.at[index].add`, its old value is
    gone. The keywords are those of `put_along_axis`.

    As in Paddle, `scatter(input, dim, index, src, reduce=None)` is PyTorch's op of this name,
    which writes single elements, as `put_along_axis` does with `broadcast=False`.

    Examples:
        >>> jaxops.scatter([1, 1, 1], [0, 0], [2, 3], overwrite=False).tolist()
        [5, 1, 1]
        >>> jaxops.scatter([[0, 0], [0, 0]], 1, [[1], [0]], 7).tolist()
        [[0, 7], [7, 0]]
    """
    op = "scatter"
    overwrite = static_bool(op, "overwrite", overwrite)
    x = as_array(op, "x", x, _dtypes.MOVABLE if overwrite else _dtypes.ALL)
    return _scatter(
        index_policy(op, mode, wrap_negative_indices),
        as_index(op, "index", index),
        x,
        as_value(op, "updates", updates, x.dtype),
        overwrite,
    )


@public_op(dtypes=_dtypes.ALL)
def scatter_nd_add(
    x: ArrayInput,
    index: ArrayInput,
    updates: ArrayInput,
    *,
    mode: str = "raise",
    wrap_negative_indices: bool = True,
) -> Array:
    """Return `x` with `updates` added at the tuples of positions along the last axis of `index`.

    `updates` has the shape of `gather_nd(x, index)`. Unlike in `x.at[...].add`, a position out of
    range raises, and half precision accumulates in float32. The keywords are those of
    `put_along_axis`.

    Examples:
        >>> jaxops.scatter_nd_add([[1, 1], [1, 1]], [[0, 1], [0, 1]], [2, 3]).tolist()
        [[1, 6], [1, 1]]
    """
    op = "scatter_nd_add"
    x = as_array(op, "x", x)
    return _scatter_nd_add(
        index_policy(op, mode, wrap_negative_indices),
        as_index(op, "index", index),
        x,
        as_value(op, "updates", updates, x.dtype),
    )


@public_op(dtypes=_dtypes.ALL)
def scatter_nd(
    index: ArrayInput,
    updates: ArrayInput,
    shape: Sequence[int],
    *,
    mode: str = "raise",
    wrap_negative_indices: bool = True,
    out_sharding: Any = None,
) -> Array:
    """`scatter_nd_add` into zeros of `shape`, which is static. jax.numpy has no such function.

    Examples:
        >>> jaxops.scatter_nd([[2], [0], [2]], [1, 2, 3], [4]).tolist()
        [2, 0, 4, 0]
    """
    op = "scatter_nd"
    return _scatter_nd(
        index_policy(op, mode, wrap_negative_indices),
        as_index(op, "index", index),
        as_array(op, "updates", updates),
        tuple(static_size(op, "shape", size) for size in static_ints(op, "shape", shape)),
        out_sharding,
    )


@public_op(dtypes=_dtypes.MOVABLE, reorder=axis_before_index)
def index_fill(
    x: ArrayInput,
    index: ArrayInput,
    axis: int,
    value: ArrayInput,
    *,
    mode: str = "raise",
    wrap_negative_indices: bool = True,
) -> Array:
    """Return `x` with its slices `index` along `axis` filled with the one number `value`.

    Unlike in `x.at[index].set`, an index out of range raises. The keywords are those of
    `put_along_axis`.

    Examples:
        >>> jaxops.index_fill([[1, 2, 3], [4, 5, 6]], [0, 2], 1, 0).tolist()
        [[0, 2, 0], [0, 5, 0]]
    """
    op = "index_fill"
    x = as_array(op, "x", x, _dtypes.MOVABLE)
    return _index_fill(
        index_policy(op, mode, wrap_negative_indices),
        as_index(op, "index", index),
        x,
        as_scalar(op, "value", value, x.dtype),
        static_int(op, "axis", axis),
    )


@checked_jit(operands=2)
def _scatter(checks: Checks, index: Any, x: Array, updates: Any, overwrite: bool) -> Array:
    if x.ndim == 0:
        raise ValueError(f"{checks.op}: x must have rows, but is 0-d; use x[None]")
    rows = index_along(checks.op, index, 0, x.ndim)
    _require_updates(checks.op, updates, (*index.shape[:1], *x.shape[1:]))
    if overwrite:
        rows, options = checks.lookup("index", rows, x.shape[0], 0)
    else:
        rows, options = checks.positions("index", rows, x.shape[0], 0), {}
        options["in_bounds"] = checks.trusts(index)

    def write(x: Array, rows: Array, updates: Array) -> Array:
        updates = updates.astype(x.dtype).reshape(rows.size, *x.shape[1:])
        if overwrite:
            return AssignPoints((0,), **options).apply([rows], x, updates)
        cleared = _filled(x, rows, 0, jnp.zeros((), x.dtype))
        return ScatterAdd((0,), **options).apply([rows], cleared, updates)

    return sharded_like(write, x, rows, jnp.asarray(updates))


@checked_jit(operands=2)
def _scatter_nd_add(checks: Checks, index: Any, x: Array, updates: Any) -> Array:
    _require_updates(checks.op, updates, selected_shape(checks.op, index.shape, x.shape))

    def add(x: Array, index: Any, updates: Array) -> Array:
        at = tuple_points(checks, index, x.shape)
        operands = x.reshape(at.view), updates.astype(x.dtype).reshape(at.picked_shape)
        total = ScatterAdd(at.axes, **at.options).apply(at.indices, *operands)
        return at.finish(checks, total.reshape(x.shape))

    return sharded_like(add, x, index, jnp.asarray(updates))


@checked_jit(operands=1)
def _scatter_nd(checks: Checks, index: Any, updates: Array, shape: Shape, sharding: Any) -> Array:
    require_sane_size(checks.op, "shape", shape)
    _require_updates(checks.op, updates, selected_shape(checks.op, index.shape, shape))

    def add(index: Any, updates: Array) -> Array:
        at = tuple_points(checks, index, shape)
        kernel = SumAtPoints(at.axes, shape=at.view, **at.options)
        total = kernel.apply(at.indices, updates.reshape(at.picked_shape))
        return at.finish(checks, total.reshape(shape))

    usual = first_use(*[None] * index.shape[-1], *spec_of(updates)[index.ndim - 1 :])
    return with_result_sharding(add, usual if sharding is None else sharding, index, updates)


@checked_jit(operands=2)
def _index_fill(checks: Checks, index: Any, x: Array, value: Any, axis: int) -> Array:
    axis, shape = canonical_axis(checks.op, axis, x.ndim), x.shape or (1,)
    positions = checks.positions("index", index, shape[axis], axis)

    def fill(x: Array, positions: Array, value: Array) -> Array:
        slices = along(axis, len(shape), positions)
        return _filled(x.reshape(shape), slices, axis, value).reshape(x.shape)

    return sharded_like(fill, x, positions, jnp.asarray(value))


def _filled(x: Array, positions: Array, axis: int, value: Array) -> Array:
    """`x` with the 0-d `value` in the slices at `positions`, which lie along `axis`."""
    sizes = positions.size, x.shape[axis]
    if any(map(is_symbolic_dim, sizes)) or sizes[0] < SPARSEST_MASKED * sizes[1]:
        values = broadcast(value, picked_shape(x.shape, [axis], positions.shape))
        return AssignPoints((axis,)).apply([positions], x, values)
    shape = tuple(size if a == axis else 1 for a, size in enumerate(x.shape))
    is_hit = SumAtPoints((axis,), shape=shape).apply([positions], jnp.ones_like(positions, bool))
    return jnp.where(is_hit, broadcast(value, x.shape), x)


def _require_updates(op: str, updates: Any, shape: Shape) -> None:
    if updates.shape != shape:
        raise ValueError(
            f"{op}: updates must have the selected shape {shape}, got {updates.shape}; "
            "slice or expand it, or use index_put, which broadcasts"
        )
