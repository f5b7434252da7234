"""Paddle's lookups: of slices, of index tuples, of entries in each row, and of ids."""

from typing import Any

import jax.numpy as jnp
from jax import Array

from grads._rules.indexing.points import Gather
from jaxops import _dtypes
from jaxops._checks.arrays import ArrayInput, as_array, as_index
from jaxops._checks.attributes import canonical_axis, static_int
from jaxops._checks.dispatch import checked_jit
from jaxops._checks.runtime import Checks, index_policy
from jaxops._checks.sharding import first_use, spec_of, with_result_sharding
from jaxops._checks.signature import Arguments, Keywords, form_of, is_integer, public_op
from jaxops._ops.indexing.gather import (
    TORCH_NAMES,
    as_fill_value,
    read_along,
    read_slices,
    take_along,
)
from jaxops._ops.indexing.ids import embedding, one_hot
from jaxops._ops.indexing.tuples import selected_shape, tuple_points

__all__ = ["embedding", "gather", "gather_nd", "index_sample", "one_hot"]


def _has_dim_first(args: Arguments, kwargs: Keywords) -> bool:
    """Whether an axis comes before the index. Two integers are an index and an axis."""
    if len(args) < 2:
        return "dim" in kwargs
    if not is_integer(args[1]):
        return False
    return "index" in kwargs if len(args) == 2 else not (args[2] is None or is_integer(args[2]))


@form_of("gather", _has_dim_first, {"x": "input"})
def _gather_elements(
    input: ArrayInput,
    dim: int,
    index: ArrayInput,
    *,
    mode: str = "raise",
    fill_value: ArrayInput | None = None,
    wrap_negative_indices: bool = True,
    out_sharding: Any = None,
) -> Array:
    op = "gather"
    x = as_array(op, "input", input, _dtypes.MOVABLE)
    return take_along(
        index_policy(op, mode, wrap_negative_indices),
        as_index(op, "index", index),
        x,
        as_fill_value(op, fill_value, x),
        static_int(op, "dim", dim),
        False,
        out_sharding,
        TORCH_NAMES,
    )


@public_op(
    dtypes=_dtypes.MOVABLE,
    refuses={"dim": "use gather(x, index, axis) for slices, or gather(x, dim, index) for elements"},
    trailing=("name", "out"),
    other_form=_gather_elements,
)
def gather(
    x: ArrayInput,
    index: ArrayInput,
    axis: int | None = None,
    *,
    mode: str = "raise",
    fill_value: ArrayInput | None = None,
    wrap_negative_indices: bool = True,
    out_sharding: Any = None,
) -> Array:
    """Pick the slices `index` of `x` along `axis`, which is 0 by default.

    `index` is 1-d or of shape (n, 1), or 0-d, which drops the axis. Unlike in `jnp.take`, an index
    out of range raises. The keywords are those of `take_along_axis`.

    As in Paddle, `gather(input, dim, index)` is PyTorch's op of this name, which picks single
    elements: `take_along_axis(input, index, dim, broadcast=False)`.

    Examples:
        >>> jaxops.gather([[1, 2], [3, 4]], [1, 1]).tolist()
        [[3, 4], [3, 4]]
        >>> jaxops.gather([[1, 2], [3, 4]], 1, [[1], [0]]).tolist()
        [[2], [3]]
    """
    op = "gather"
    x = as_array(op, "x", x, _dtypes.MOVABLE)
    return _gather(
        index_policy(op, mode, wrap_negative_indices),
        as_index(op, "index", index),
        x,
        as_fill_value(op, fill_value, x),
        0 if axis is None else static_int(op, "axis", axis),
        out_sharding,
    )


@public_op(dtypes=_dtypes.MOVABLE)
def gather_nd(
    x: ArrayInput,
    index: ArrayInput,
    *,
    mode: str = "raise",
    fill_value: ArrayInput | None = None,
    wrap_negative_indices: bool = True,
    out_sharding: Any = None,
) -> Array:
    """Read `x` at the tuples of positions that lie along the last axis of `index`.

    Tuples of k positions address the first k axes, so the result has the shape
    `index.shape[:-1] + x.shape[k:]`. Unlike in `x[*jnp.moveaxis(index, -1, 0)]`, a position out
    of range raises. The keywords are those of `take_along_axis`.

    Examples:
        >>> jaxops.gather_nd([[1, 2], [3, 4]], [[1, 0], [0, 1]]).tolist()
        [3, 2]
    """
    op = "gather_nd"
    x = as_array(op, "x", x, _dtypes.MOVABLE)
    return _gather_nd(
        index_policy(op, mode, wrap_negative_indices),
        as_index(op, "index", index),
        x,
        as_fill_value(op, fill_value, x),
        out_sharding,
    )


@public_op(dtypes=_dtypes.MOVABLE)
def index_sample(
    x: ArrayInput,
    index: ArrayInput,
    *,
    mode: str = "raise",
    fill_value: ArrayInput | None = None,
    wrap_negative_indices: bool = True,
    out_sharding: Any = None,
) -> Array:
    """Read each row of the matrix `x` at the positions in the same row of `index`.

    Unlike in `jnp.take_along_axis`, nothing broadcasts and an index out of range raises. The
    keywords are those of `take_along_axis`.

    Examples:
        >>> jaxops.index_sample([[1, 2, 3], [4, 5, 6]], [[2, 2], [0, 1]]).tolist()
        [[3, 3], [4, 5]]
    """
    op = "index_sample"
    x = as_array(op, "x", x, _dtypes.MOVABLE)
    return _index_sample(
        index_policy(op, mode, wrap_negative_indices),
        as_index(op, "index", index),
        x,
        as_fill_value(op, fill_value, x),
        out_sharding,
    )


@checked_jit(operands=2)
def _gather(checks: Checks, index: Any, x: Array, fill: Any, axis: int, sharding: Any) -> Array:
    if index.ndim or not x.ndim:
        return read_slices(checks, index, x, fill, axis, sharding)
    axis = canonical_axis(checks.op, axis, x.ndim)
    picked = read_slices(checks, index, x, fill, axis, None).squeeze(axis)
    return picked if sharding is None else with_result_sharding(jnp.asarray, sharding, picked)


@checked_jit(operands=2)
def _gather_nd(checks: Checks, index: Any, x: Array, fill: Any, sharding: Any) -> Array:
    shape, depth = selected_shape(checks.op, index.shape, x.shape), index.shape[-1]

    def read(index: Any, x: Array, fill: Any) -> Array:
        at = tuple_points(checks, index, x.shape)
        picked = Gather(at.axes, **at.options).apply(at.indices, x.reshape(at.view))
        if not at.options["in_bounds"]:
            is_inside = [checks.is_inside(index[..., a], x.shape[a]) for a in range(depth)]
            valid = jnp.asarray(is_inside).all(0) if depth else jnp.ones(index.shape[:-1], bool)
            picked = checks.filled(picked, valid.reshape(at.indices[0].shape), fill)
        return at.finish(checks, picked.reshape(shape))

    usual = first_use(*spec_of(index)[:-1], *spec_of(x)[depth:])
    return with_result_sharding(read, usual if sharding is None else sharding, index, x, fill)


@checked_jit(operands=2)
def _index_sample(checks: Checks, index: Any, x: Array, fill: Any, sharding: Any) -> Array:
    if x.ndim != 2 or index.ndim != 2 or index.shape[0] != x.shape[0]:
        raise ValueError(
            f"{checks.op}: x and index must be matrices with equally many rows, got shapes "
            f"{x.shape} and {index.shape}; take_along_axis takes any rank, and broadcasts"
        )
    return read_along(checks, "index", index, x, fill, 1, True, sharding)
