"""Picks the kernels that read the selection of a subscript."""

import operator
from functools import reduce
from typing import Any

import jax.numpy as jnp
from jax import Array

from grads._core.integers import within
from grads._core.points import Shape
from grads._rules.indexing.compaction import compress
from grads._rules.indexing.points import Gather
from jaxops._checks.runtime import Checks
from jaxops._ops.indexing.counts import count_of, fitted
from jaxops._ops.indexing.regions import Keep, Picks
from jaxops._ops.indexing.selection import Plan, Selection


def read(checks: Checks, selection: Selection, shape: Shape, x: Array, fill: Any) -> Array:
    """The selection, padded to `shape`."""
    plan = selection.plan(checks, x.shape, shape, reads=True)
    view, regions = plan.route(x.shape)
    if view is not None:
        x = jnp.flip(view.read(x), view.backwards)
    if picks := {axis: r for axis, r in regions.items() if isinstance(r, Picks)}:
        x = _gather(checks, plan, picks, x, fill)
    for axis, region in regions.items():
        if isinstance(region, Keep):
            size = shape[selection.end - 1]
            fit = fitted(checks, "a mask in index", count_of(region.mask), size)
            x = fit.padded(checks, compress(region.mask, fit.limit, size, x, axis), fill, axis)
    return plan.to_selection(x)


def _gather(checks: Checks, plan: Plan, picks: dict[int, Picks], x: Array, fill: Any) -> Array:
    indices = {axis: plan.placed(p.positions, axis) for axis, p in picks.items()}
    pads = [plan.placed(p.is_padding, a) for a, p in picks.items() if p.is_padding is not None]
    is_trusted = all(map(checks.trusts, indices.values()))
    picked = Gather(tuple(indices), is_trusted and not pads).apply([*indices.values()], x)
    is_padding = reduce(operator.or_, pads, False)
    if not is_trusted:
        inside = [within(index, 0, x.shape[axis] - 1) for axis, index in indices.items()]
        picked = checks.filled(picked, reduce(operator.and_, inside) | is_padding, fill)
    return jnp.where(is_padding, fill, picked) if pads and fill is not None else picked
