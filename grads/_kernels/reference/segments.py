"""Kernels over the rows that share an id, made of gathers and scatters.

`points` has one index, the ids. `tables` have a row for each segment, and `rows` one for each id.
"""

from collections.abc import Callable, Sequence

import jax.numpy as jnp
from jax import Array

from grads._core.formulas import if_attained
from grads._core.kernel import vary_together
from grads._core.points import Points, worst
from grads._kernels.reference.dispatch import Dispatch

Formula = Callable[..., Array]


def map_rows(
    run: Dispatch, points: Points, formula: Formula, tables: Sequence[Array], *rows: Array
) -> Array:
    """`formula` of each element, and 0 in a row whose id is out of range."""
    met = [run("gather", points, table) for table in tables]
    return points.where_inside(formula(jnp, *rows, *met), 0)


def sum_rows(
    run: Dispatch, points: Points, formula: Formula, tables: Sequence[Array], *rows: Array
) -> Array:
    """Each segment's sum of `formula`."""
    return run("scatter_sum", points, map_rows(run, points, formula, tables, *rows))


def bound_rows(run: Dispatch, points: Points, rows: Array) -> Array:
    """The maximum of each segment that is not empty and holds no NaN."""
    return extreme_rows(run, points, "max", rows)[0]


def extreme_rows(run: Dispatch, points: Points, reduction: str, rows: Array) -> Sequence[Array]:
    """Each segment's "max" or "min", or 0 if it is empty, and how many entries attain it."""
    (ids,), (axis,) = points.indices, points.axes
    start = jnp.full(points.shape, worst(reduction, rows.dtype))
    _, start, ones = vary_together(rows, start, jnp.ones(ids.shape, "int32"))
    by_id = Points((*ids.shape[:axis], start.shape[axis], *ids.shape[axis + 1 :]), (axis,), [ids])
    is_empty = run("scatter_sum", by_id, ones) == 0
    extremes = run("scatter", points, reduction, start, rows)
    wins = if_attained(jnp, rows, run("gather", points, extremes), 1.0).astype("int32")
    return jnp.where(is_empty, jnp.zeros_like(start), extremes), run("scatter_sum", points, wins)
