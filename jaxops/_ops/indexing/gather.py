"""Ops that read at indices."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from grads._core.points import Shape, along, picked_shape, positions_along
from grads._rules.indexing.points import Gather
from jaxops import _dtypes
from jaxops._checks.arrays import ArrayInput, as_array, as_index, as_scalar, require_dtype
from jaxops._checks.attributes import canonical_axis, static_bool, static_int
from jaxops._checks.dispatch import checked_jit
from jaxops._checks.runtime import Checks, index_policy
from jaxops._checks.shapes import require_sane_size
from jaxops._checks.sharding import first_use, spec_of, with_result_sharding
from jaxops._checks.signature import axis_before_index, public_op


class Names(NamedTuple):
    """What an op along an axis calls its arguments."""

    arr: str = "arr"
    indices: str = "indices"
    values: str = "values"
    condition: str = "with broadcast=False, "  # under which the indices do not broadcast


PADDLE_NAMES, TORCH_NAMES = Names(), Names("input", "index", "src", "")


@public_op(dtypes=_dtypes.MOVABLE)
def take_along_axis(
    arr: ArrayInput,
    indices: ArrayInput,
    axis: int,
    broadcast: bool = True,
    *,
    mode: str = "raise",
    fill_value: ArrayInput | None = None,
    wrap_negative_indices: bool = True,
    out_sharding: Any = None,
) -> Array:
    """Read `arr` at `indices` along `axis`.

    Unlike in jax.numpy, an index out of range raises, and half-precision gradients accumulate
    in float32.

    Args:
        arr: The array to read.
        indices: Integers, of the same rank as `arr`.
        axis: The axis that `indices` refer to.
        broadcast: Whether `arr` and `indices` broadcast on the other axes. If false, the result
            has the shape of `indices`, which read the leading corner of `arr` as in `torch.gather`.
        mode: "raise", "fill" (or "drop"), or "promise_in_bounds".
        fill_value: What an index out of range reads in "fill" mode; 0 by default.
        wrap_negative_indices: If false, negative indices are out of range.
        out_sharding: The result's layout on a mesh with explicit axes.

    Examples:
        >>> jaxops.take_along_axis([[1, 2, 3], [4, 5, 6]], [[2], [0]], axis=1).tolist()
        [[3], [4]]
    """
    op = "take_along_axis"
    # An eager call takes microseconds, so usual arguments are checked only while it is traced.
    if type(axis) is not int or broadcast is not True:
        axis = static_int(op, "axis", axis)
        broadcast = static_bool(op, "broadcast", broadcast)
    if not (isinstance(arr, Array) and isinstance(indices, Array)):
        arr = as_array(op, "arr", arr, _dtypes.MOVABLE)
        indices = as_index(op, "indices", indices)
    return take_along(
        index_policy(op, mode, wrap_negative_indices),
        indices,
        arr,
        None if fill_value is None else as_fill_value(op, fill_value, arr),
        axis,
        broadcast,
        out_sharding,
        PADDLE_NAMES,
    )


@public_op(dtypes=_dtypes.MOVABLE, reorder=axis_before_index)
def index_select(
    x: ArrayInput,
    index: ArrayInput,
    axis: int = 0,
    *,
    mode: str = "raise",
    fill_value: ArrayInput | None = None,
    wrap_negative_indices: bool = True,
    out_sharding: Any = None,
) -> Array:
    """Pick the slices `index` of `x` along `axis`.

    `index` is 0-d, 1-d or of shape (n, 1), and the result has the rank of `x`. The keywords are
    those of `take_along_axis`.

    Examples:
        >>> jaxops.index_select([[1, 2], [3, 4], [5, 6]], [2, 0]).tolist()
        [[5, 6], [1, 2]]
    """
    op = "index_select"
    x = as_array(op, "x", x, _dtypes.MOVABLE)
    return _index_select(
        index_policy(op, mode, wrap_negative_indices),
        as_index(op, "index", index),
        x,
        as_fill_value(op, fill_value, x),
        static_int(op, "axis", axis),
        out_sharding,
    )


def as_fill_value(op: str, fill_value: ArrayInput | None, x: Array) -> Any:
    return None if fill_value is None else as_scalar(op, "fill_value", fill_value, x.dtype)


@checked_jit(operands=2)
def take_along(
    checks: Checks,
    indices: Any,
    arr: Array,
    fill: Any,
    axis: int,
    broadcast: bool,
    sharding: Any,
    names: Names,
) -> Array:
    require_dtype(checks.op, names.arr, arr.dtype, _dtypes.MOVABLE)
    require_dtype(checks.op, names.indices, indices.dtype, _dtypes.INTEGER)
    axis = canonical_axis(checks.op, axis, arr.ndim)
    require_aligned(
        checks.op, arr.shape, indices.shape, axis, broadcast, arr_may_grow=True, names=names
    )
    shape = indices.shape if arr.ndim == 0 else None
    if arr.ndim == 0:
        arr, indices = arr.reshape(1), indices.reshape(1)
    result = read_along(checks, names.indices, indices, arr, fill, axis, broadcast, sharding)
    return result if shape is None else result.reshape(shape)


@checked_jit(operands=2)
def _index_select(
    checks: Checks, index: Any, x: Array, fill: Any, axis: int, sharding: Any
) -> Array:
    return read_slices(checks, index, x, fill, axis, sharding)


def read_slices(checks: Checks, index: Any, x: Array, fill: Any, axis: int, sharding: Any) -> Array:
    axis = canonical_axis(checks.op, axis, x.ndim)
    indices = index_along(checks.op, index, axis, x.ndim)
    result = read_along(checks, "index", indices, jnp.atleast_1d(x), fill, axis, True, sharding)
    return result.reshape(()) if x.ndim == 0 and result.size == 1 else result


def read_along(
    checks: Checks,
    name: str,
    indices: Any,
    x: Array,
    fill: Any,
    axis: int,
    broadcast: bool,
    sharding: Any,
) -> Array:
    require_sane_size(checks.op, name, picked_shape(x.shape, [axis], indices.shape))
    is_corner = bool(corner_axes(indices.shape, x.shape, axis, broadcast))
    index, options = look_up(checks, name, indices, x.shape[axis], axis, not is_corner)

    def read(index: Array, x: Array, fill: Any) -> Array:
        axes, points = along_axis(index, x.shape, axis, broadcast)
        picked = Gather(axes, **options).apply(points, x)
        if options["in_bounds"]:
            return picked
        return checks.filled(picked, checks.is_inside(index, x.shape[axis]), fill)

    specs = enumerate(zip(spec_of(index), spec_of(x), strict=True))
    whole = [a != axis and (broadcast or n == x.shape[a]) for a, n in enumerate(indices.shape)]
    usual = first_use(*(own or (of_x if whole[a] else None) for a, (own, of_x) in specs))
    return with_result_sharding(read, usual if sharding is None else sharding, index, x, fill)


def look_up(
    checks: Checks, name: str, index: Any, length: int, axis: int, in_kernel: bool
) -> tuple[Array, dict[str, Any]]:
    """An index and its kernel's options. Only a linear kernel of one index checks it itself."""
    if in_kernel:
        return checks.lookup(name, index, length, axis)
    return checks.positions(name, index, length, axis), {"in_bounds": checks.trusts(index)}


def corner_axes(index_shape: Shape, shape: Shape, axis: int, broadcast: bool) -> list[int]:
    """The other axes on which an index that does not broadcast covers only the start."""
    sizes = enumerate(zip(index_shape, shape, strict=True))
    return [a for a, (own, size) in sizes if a != axis and not broadcast and own != size]


def along_axis(
    index: Array, shape: Shape, axis: int, broadcast: bool
) -> tuple[tuple[int, ...], tuple[Array, ...]]:
    """The axes and indices of the points; without `broadcast` they lie in the leading corner."""
    axes = tuple(sorted([axis, *corner_axes(index.shape, shape, axis, broadcast)]))
    return axes, tuple(
        index if a == axis else positions_along(a, len(shape), index.shape[a]) for a in axes
    )


def require_aligned(
    op: str,
    shape: Shape,
    index_shape: Shape,
    axis: int,
    broadcast: bool,
    arr_may_grow: bool,
    names: Names = PADDLE_NAMES,
) -> None:
    shapes = f"{names.indices} has shape {index_shape} and {names.arr} has shape {shape}"
    if len(shape) != len(index_shape):
        raise ValueError(
            f"{op}: {shapes}, but their ranks must be equal; add axes with [..., None]"
        )
    for a, (size, own) in enumerate(zip(shape, index_shape, strict=True)):
        if a == axis or own == size:
            continue
        if broadcast and own != 1 and not (arr_may_grow and size == 1):
            raise ValueError(
                f"{op}: {shapes}, which do not broadcast on axis {a}; make the sizes equal or 1, "
                "or pass broadcast=False to use the leading corner of arr"
            )
        if not broadcast and own > size:
            raise ValueError(
                f"{op}: {shapes}; {names.condition}{names.indices} must not be larger on axis {a}"
            )


def index_along(op: str, index: Any, axis: int, rank: int) -> Any:
    """A list of positions as an index array that lies along `axis`."""
    if index.shape[1:] not in ((), (1,)):
        raise ValueError(
            f"{op}: index must be 0-d, 1-d or of shape (n, 1), got shape {index.shape}; "
            "flatten it and reshape the result"
        )
    return along(axis, max(rank, 1), index)
