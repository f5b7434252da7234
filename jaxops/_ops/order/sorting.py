"""sort, argsort, topk and kthvalue."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from grads._core.bounded_jit import bounded_jit
from grads._core.points import along
from grads._rules.order import leading_positions, ranked_positions, values_at
from jaxops import _dtypes
from jaxops._checks.arrays import ArrayInput, as_array
from jaxops._checks.attributes import canonical_axis, static_bool, static_int
from jaxops._checks.shapes import require_sane_size
from jaxops._checks.sharding import spec_of, with_result_sharding
from jaxops._checks.signature import public_op
from jaxops._ops.picked import Picked

# Paddle refuses these too: `values, indices = sort(x, dim=1)` would unpack two rows of values.
_PYTORCH_KEYWORDS = dict.fromkeys(
    ("input", "dim"),
    "PyTorch's op of this name also returns indices. Write x and axis for the values; topk with "
    "k = x.shape[axis] gives both",
)


@public_op(dtypes=_dtypes.REAL, refuses=_PYTORCH_KEYWORDS)
def sort(x: ArrayInput, axis: int = -1, descending: bool = False, stable: bool = False) -> Array:
    """Sort `x` along an axis.

    Whatever `stable` is, equal elements keep their order, in both directions and on every device.
    0 and -0 are equal, and NaN of either sign is the largest. Unlike in jax.numpy, subnormal
    numbers are not taken for 0.

    Examples:
        >>> jaxops.sort([2.0, np.nan, -1.0], descending=True).tolist()
        [nan, 2.0, -1.0]
    """
    return _sort(*_sort_arguments("sort", x, axis, descending, stable))


@public_op(dtypes=_dtypes.REAL)
def argsort(x: ArrayInput, axis: int = -1, descending: bool = False, stable: bool = False) -> Array:
    """The indices that sort `x` along an axis, in the order of `sort`.

    Examples:
        >>> jaxops.argsort([5, 7, 5], descending=True).tolist()
        [1, 0, 2]
    """
    return _argsort(*_sort_arguments("argsort", x, axis, descending, stable))


@public_op(dtypes=_dtypes.REAL)
def topk(
    x: ArrayInput, k: int, axis: int | None = None, largest: bool = True, sorted: bool = True
) -> Picked:
    """The `k` largest or smallest elements along an axis, the last by default, and their indices.

    They are the first `k` in the order of `sort`, whatever `sorted` is. Unlike in `lax.top_k`,
    NaN of either sign is the largest, and 0 and -0 are equal.

    Examples:
        >>> values, indices = jaxops.topk([5, 7, 5, 1], 2)
        >>> values.tolist(), indices.tolist()
        ([7, 5], [1, 0])
    """
    x, axis = rows_of("topk", x, axis)
    static_bool("topk", "sorted", sorted)
    return _topk(x, axis, static_bool("topk", "largest", largest), _k("topk", k, 0, x, axis))


@public_op(dtypes=_dtypes.REAL)
def kthvalue(x: ArrayInput, k: int, axis: int | None = None, keepdim: bool = False) -> Picked:
    """The `k`-th smallest element along an axis, the last by default, and its index.

    `k` counts from 1, in the order of `sort`. The time is linear in the length, on any input.

    Examples:
        >>> values, indices = jaxops.kthvalue([5, 7, 5, 1], 3)
        >>> values.tolist(), indices.tolist()
        (5, 2)
    """
    x, axis = rows_of("kthvalue", x, axis)
    rank = np.array([_k("kthvalue", k, 1, x, axis) - 1], "int32")
    return _kthvalue(x, rank, axis, static_bool("kthvalue", "keepdim", keepdim))


def rows_of(op: str, x: ArrayInput, axis: int | None) -> tuple[Array, int]:
    x = as_array(op, "x", x, _dtypes.REAL)
    return x, canonical_axis(op, -1 if axis is None else static_int(op, "axis", axis), x.ndim)


def as_indices(positions: Array) -> Array:
    return positions.astype(jax.dtypes.canonicalize_dtype(int))


def spec_without(x: Array, axes: tuple[int, ...], keepdim: bool) -> tuple[object, ...]:
    """The layout of a result that has one entry for all of `axes`."""
    entries = enumerate(spec_of(x))
    return tuple(None if a in axes else e for a, e in entries if keepdim or a not in axes)


def _sort_arguments(
    op: str, x: ArrayInput, axis: int, descending: bool, stable: bool
) -> tuple[Array, int, bool]:
    static_bool(op, "stable", stable)
    return *rows_of(op, x, axis), static_bool(op, "descending", descending)


def _k(op: str, k: int, least: int, x: Array, axis: int) -> int:
    k, length = static_int(op, "k", k), x.shape[axis] if x.ndim else 1
    if not least <= k <= length:
        raise ValueError(
            f"{op}: k must be from {least} to {length}, the size of axis {axis} of x, got {k}"
        )
    return k


def _leading(op: str, x: Array, axis: int, descending: bool, count: int | None) -> Picked:
    require_sane_size(op, "x", x.shape)

    def pick(x: Array) -> Picked:
        rows = jnp.atleast_1d(x)
        length = rows.shape[axis] if count is None else count
        positions = leading_positions(rows, axis, length, descending)
        picked = Picked(values_at(rows, axis, positions), as_indices(positions))
        return picked if x.ndim or count == 0 else jax.tree.map(jnp.squeeze, picked)

    spec = spec_of(x) if count is None else spec_without(x, (axis,), True)
    return with_result_sharding(pick, jax.P(*spec), x)


@bounded_jit(1, 2)
def _sort(x: Array, axis: int, descending: bool) -> Array:
    return _leading("sort", x, axis, descending, None).values


@bounded_jit(1, 2)
def _argsort(x: Array, axis: int, descending: bool) -> Array:
    return _leading("argsort", x, axis, descending, None).indices


@bounded_jit(1, 2, 3)
def _topk(x: Array, axis: int, largest: bool, k: int) -> Picked:
    return _leading("topk", x, axis, largest, k)


@bounded_jit(2, 3)
def _kthvalue(x: Array, rank: Array, axis: int, keepdim: bool) -> Picked:
    require_sane_size("kthvalue", "x", x.shape)

    def pick(x: Array, rank: Array) -> Picked:
        rows = jnp.atleast_1d(x)
        positions = ranked_positions(rows, axis, along(axis, rows.ndim, rank))
        picked = Picked(values_at(rows, axis, positions), as_indices(positions))
        return picked if x.ndim and keepdim else jax.tree.map(lambda y: y.squeeze(axis), picked)

    return with_result_sharding(pick, jax.P(*spec_without(x, (axis,), keepdim)), x, rank)
