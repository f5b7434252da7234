"""Turns an array of index tuples, as `gather_nd` takes, into the points of a kernel."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from grads._core.points import Shape, as_positions, picked_shape
from jaxops._checks.runtime import Checks, is_on_host
from jaxops._checks.shapes import require_sane_size


class TuplePoints(NamedTuple):
    """Points in a view of the array with leading axes of 1, so that the index keeps its axes."""

    view: Shape
    axes: tuple[int, ...]
    indices: list[Array]
    options: dict[str, Any]

    @property
    def picked_shape(self) -> Shape:
        return picked_shape(self.view, self.axes, self.indices[0].shape)


def selected_shape(op: str, index_shape: Shape, shape: Shape) -> Shape:
    """The shape of what an array of tuples selects from one of `shape`."""
    if not index_shape or index_shape[-1] > len(shape):
        raise ValueError(
            f"{op}: index has shape {index_shape}, but its last axis must hold tuples of at most "
            f"{len(shape)} positions, as the array has shape {shape}; "
            "for single positions, use index[..., None]"
        )
    selected = (*index_shape[:-1], *shape[index_shape[-1] :])
    require_sane_size(op, "index", selected)
    return selected


def tuple_points(checks: Checks, index: Any, shape: Shape) -> TuplePoints:
    """The checked points of `index` in an array of `shape`."""
    *batch, depth = index.shape
    index = np.asarray(index) if is_on_host(index) else index
    options: dict[str, Any] = {"in_bounds": checks.trusts(index)}
    if depth == 0:  # each tuple selects the whole array
        return points_in_front([jnp.zeros(batch, "int32")], (1, *shape), options)
    if depth == 1:
        column, options = checks.lookup("index", index[..., 0], shape[0], 0)
        return points_in_front([column], shape, options)
    if is_on_host(index) or not checks.trusts(index) or 0 in index.shape:
        columns = [checks.positions("index", index[..., a], shape[a], a) for a in range(depth)]
        return points_in_front(columns, shape, options)
    # One pass finds the ends of every column, and only those are checked.
    ends, columns = jnp.stack([index.min(range(len(batch))), index.max(range(len(batch)))]), []
    for axis, length in enumerate(shape[:depth]):
        checked = checks.positions("index", ends[:, axis], length, axis)
        # This is 0, but XLA cannot know, so the result waits for the check.
        change = (checked - as_positions(ends[:, axis], length, checks.wraps)).sum(dtype="int32")
        position = as_positions(index[..., axis], length, checks.wraps)
        columns.append(jnp.clip(position + change, 0, length - 1))
    return points_in_front(columns, shape, options)


def points_in_front(columns: list[Array], shape: Shape, options: dict[str, Any]) -> TuplePoints:
    """`columns`, which have one shape, as positions on the first axes of an array of `shape`."""
    batch = columns[0].shape or (1,)
    first = len(batch) - 1
    indices = [column.reshape(batch + (1,) * (len(shape) - 1)) for column in columns]
    axes = tuple(range(first, first + len(columns)))
    return TuplePoints((1,) * first + shape, axes, indices, options)
