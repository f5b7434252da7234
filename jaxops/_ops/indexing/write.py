"""Lines a value up with the entries of a subscript and picks the kernel that writes it."""

from collections.abc import Mapping, Sequence

import jax.numpy as jnp
from jax import Array

from grads._rules.broadcast import broadcast
from grads._rules.indexing.assign import AssignMasked
from grads._rules.indexing.points import AssignPoints, ScatterAdd
from jaxops._checks.runtime import Checks
from jaxops._checks.shapes import aligned_shape
from jaxops._ops.indexing.regions import Keep, Picks
from jaxops._ops.indexing.selection import Plan, Selection
from jaxops._ops.indexing.subscripts import Entry


def write(checks: Checks, entries: Sequence[Entry], x: Array, value: Array, add: bool) -> Array:
    selection = Selection(checks.op, entries)
    aligned = aligned_shape(checks.op, "value", value.shape, selection.shape)
    plan = selection.plan(checks, x.shape, aligned, reads=False)
    value = plan.from_selection(broadcast(value.reshape(aligned), plan.selected))
    view, regions = plan.route(x.shape)
    if view is None:
        return _write_whole(regions, plan, x, value, add)
    value = jnp.flip(value, view.backwards)
    if regions or add:
        value = _write_whole(regions, plan, view.read(x), value, add)
    return view.block.apply(view.traced, x, value)


def _write_whole(
    regions: Mapping[int, Picks | Keep], plan: Plan, x: Array, value: Array, add: bool
) -> Array:
    """Write to picks and masks, taking every other axis whole."""
    keep = jnp.ones((1,) * x.ndim, bool)
    picks = {}
    for axis, region in regions.items():
        if isinstance(region, Keep):
            keep &= plan.placed(region.mask, axis)
        else:
            picks[axis] = plan.placed(region.positions, axis)
    if not picks:
        value = x + value if add else value
        return AssignMasked().apply([keep], x, value) if regions else value
    axes, (first, *rest) = tuple(picks), picks.values()
    indices = jnp.where(keep, first, x.shape[axes[0]]), *rest
    return (ScatterAdd(axes) if add else AssignPoints(axes, unique=plan.unique)).apply(
        indices, x, value
    )
