"""Turns an array of index tuples, as `gather_nd` takes, into the points of a kernel."""

import math
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.export import is_symbolic_dim

from grads._core.points import Shape, picked_shape
from grads._core.tuples import Grid
from grads._rules.guard import Guard, PoisonIf
from grads._rules.indexing.tuples import Ravel
from jaxops._checks.runtime import Checks, is_on_host
from jaxops._checks.shapes import MAX_AXIS_LENGTH, require_sane_size


class TuplePoints(NamedTuple):
    """Points in a view of the array with leading axes of 1, so that the index keeps its axes."""

    view: Shape
    axes: tuple[int, ...]
    indices: list[Array]
    options: dict[str, Any]
    failure: tuple[Guard, Array] | None = None

    def finish(self, checks: Checks, result: Array) -> Array:
        """As `Checks.finish`, for the check of the tuples too."""
        if self.failure:
            guard, failed = self.failure
            (result,) = PoisonIf(guard)(failed, result)
        return checks.finish(result)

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
    if depth == 0:  # each tuple selects the whole array
        return points_in_front([jnp.zeros(batch, "int32")], (1, *shape), {"in_bounds": True})
    sizes = shape[:depth]
    looked_up = [checks.lookup("index", index[..., a], n, a) for a, n in enumerate(sizes)]
    columns, options = [column for column, _ in looked_up], looked_up[0][1]
    if depth == 1 or (options["in_bounds"] and "check" not in options):
        return points_in_front(columns, shape, options)
    pending = tuple(own["check"] for _, own in looked_up if "check" in own)
    if any(map(is_symbolic_dim, sizes)) or not 0 < math.prod(sizes) <= MAX_AXIS_LENGTH:
        columns = [checks.positions("index", index[..., a], n, a) for a, n in enumerate(sizes)]
        return points_in_front(columns, shape, {"in_bounds": options["in_bounds"]})
    # A kernel checks only a single index, so one pass makes that of the tuples, and checks them.
    ravel = Ravel(Grid(sizes, checks.wraps, pending))
    flat, failed = ravel(jnp.asarray(index))
    at = points_in_front([flat], (math.prod(sizes), *shape[depth:]), {"in_bounds": bool(pending)})
    return at._replace(failure=(ravel.weakest_guard, failed)) if pending else at


def points_in_front(columns: list[Array], shape: Shape, options: dict[str, Any]) -> TuplePoints:
    """`columns`, which have one shape, as positions on the first axes of an array of `shape`."""
    batch = columns[0].shape or (1,)
    first = len(batch) - 1
    indices = [column.reshape(batch + (1,) * (len(shape) - 1)) for column in columns]
    axes = tuple(range(first, first + len(columns)))
    return TuplePoints((1,) * first + shape, axes, indices, options)
