"""Lines a value up with the entries of a subscript and picks the kernel that writes it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate as running

import jax
import jax.numpy as jnp
from jax import Array

from grads._core.points import Shape
from grads._rules.broadcast import broadcast
from grads._rules.indexing.assign import AssignBlock, AssignMasked
from grads._rules.indexing.points import AssignPoints, ScatterAdd
from jaxops._checks.runtime import Checks
from jaxops._checks.shapes import aligned_shape, joint_shape, require_sane_size
from jaxops._ops.indexing.regions import Keep, Picks, Region, Span, mask_positions, region_of
from jaxops._ops.indexing.subscripts import Entry, Mask, Position, Positions, TracedSlice

# Copying a view out and back beats scattering single elements until it is this much too large.
MAX_VIEW_WASTE = 16


@dataclass
class _Plan:
    """Where to write. All index arrays are flattened onto the first of their axes."""

    regions: dict[int, Region]
    array_axes: list[int]
    unique: bool


def write(checks: Checks, entries: Sequence[Entry], x: Array, value: Array, add: bool) -> Array:
    widths = [entry.mask.ndim if isinstance(entry, Mask) else 1 for entry in entries]
    placed = dict(zip(running(widths, initial=0), entries, strict=False))
    arrays = {axis: e for axis, e in placed.items() if isinstance(e, Positions | Mask)}
    masks = {axis: jnp.asarray(e.mask) for axis, e in arrays.items() if isinstance(e, Mask)}
    shapes = {f"entry {a}": e.index.shape for a, e in arrays.items() if isinstance(e, Positions)}
    joint = joint_shape(checks.op, **shapes) or ((1,) if masks else ())

    # Integers are applied first, so they neither show in the selection nor part its arrays.
    shown = [a for a, e in placed.items() if not (isinstance(e, Position) or _is_single(e))]
    slices = [axis for axis in shown if axis not in arrays]
    at = [shown.index(axis) for axis in arrays]
    split = at[0] if at and at[-1] - at[0] == len(at) - 1 else 0
    is_open = bool(masks) and joint[-1] == 1
    sizes = [getattr(placed[axis], "count", None) for axis in slices]
    target = [*sizes[:split], *((*joint[:-1], None) if is_open else joint), *sizes[split:]]
    aligned = aligned_shape(checks.op, "value", value.shape, target)
    end = split + len(joint)
    extents = dict(zip(slices, (*aligned[:split], *aligned[end:]), strict=True))

    regions = {
        axis: region_of(checks, entry, axis, x.shape[axis], extents.get(axis, 1))
        for axis, entry in placed.items()
        if axis not in arrays
    }
    needed = aligned[end - 1] if is_open else joint[-1] if masks else 1
    sole_mask = len(arrays) == len(masks) == 1
    found: dict[int, Array] = {}
    if sole_mask and needed == 1:
        ((axis, mask),) = masks.items()
        regions[axis], joint = Keep(mask), (mask.size,)
    elif masks:
        covered = [axis + k for axis, mask in masks.items() for k in range(mask.ndim)]
        wanted = None if needed == 1 else needed
        positions = mask_positions(checks, list(masks.values()), wanted, broadcasts=not is_open)
        found, joint = dict(zip(covered, positions, strict=True)), (*joint[:-1], positions[0].size)
    for axis, entry in arrays.items():
        if isinstance(entry, Positions):
            found[axis] = checks.positions("index", entry.index, x.shape[axis], axis)
    regions |= {a: Picks(jnp.broadcast_to(p, joint).reshape(-1)) for a, p in found.items()}

    counts = [_shape(regions[axis])[0] for axis in slices]
    selection = (*counts[:split], *joint, *counts[split:])
    require_sane_size(checks.op, "index", selection)
    value = broadcast(value.reshape(aligned), selection)
    if arrays:
        value = value.reshape(*counts[:split], math.prod(joint), *counts[split:])
        value = jnp.moveaxis(value, split, sum(axis < min(arrays) for axis in slices))
    plan = _Plan(dict(sorted(regions.items())), sorted(found), sole_mask or not arrays)
    shape = [(1,) if a in plan.array_axes[1:] else _shape(r) for a, r in plan.regions.items()]
    return _execute(plan, x, value.reshape(sum(shape, ())), add)


def _is_single(entry: Entry) -> bool:
    return isinstance(entry, TracedSlice) and entry.single


def _shape(region: Region) -> Shape:
    if isinstance(region, Span):
        return (region.count,)
    return region.positions.shape if isinstance(region, Picks) else region.mask.shape


def _execute(plan: _Plan, x: Array, value: Array, add: bool) -> Array:
    """Write `value`, which has the rank of `x`, through a view of the spans if that pays."""
    spans = {a: r for a, r in plan.regions.items() if isinstance(r, Span)}
    partial = {a: s for a, s in spans.items() if s.count != x.shape[a] or s.step != 1}
    others = {a: r for a, r in plan.regions.items() if a not in spans}
    if not partial:
        return _write_whole(others, plan, x, value, add)
    if value.size == 0 or _waste(plan, x.shape, value.shape) > MAX_VIEW_WASTE:
        picks = {axis: Picks(span.positions()) for axis, span in partial.items()}
        return _write_whole(others | picks, plan, x, value, add)

    backwards = [axis for axis, span in partial.items() if span.step < 0]
    starts, steps, view_shape = [0] * x.ndim, [1] * x.ndim, list(x.shape)
    for axis, span in partial.items():
        starts[axis] = span.start + (span.count - 1) * min(span.step, 0)
        steps[axis], view_shape[axis] = abs(span.step), span.count
    traced = tuple(jnp.asarray(start, "int32") for start in starts if not isinstance(start, int))
    block = AssignBlock(tuple(s if isinstance(s, int) else None for s in starts), tuple(steps))
    value = jnp.flip(value, backwards)
    if others or add:
        value = _write_whole(others, plan, block.read(traced, x, tuple(view_shape)), value, add)
    return block.apply(traced, x, value)


def _waste(plan: _Plan, shape: Shape, value_shape: Shape) -> float:
    """Elements touched by going through a view, per element written."""
    waste = 1.0
    for axis, region in plan.regions.items():
        if isinstance(region, Span):
            waste *= abs(region.step)
        elif isinstance(region, Picks):
            if any(map(jax.export.is_symbolic_dim, (shape[axis], value_shape[axis]))):
                return math.inf
            waste *= shape[axis] / value_shape[axis]
    return waste


def _write_whole(
    regions: dict[int, Region], plan: _Plan, x: Array, value: Array, add: bool
) -> Array:
    """Write to picks and masks, taking every other axis whole."""

    def placed(array: Array, axis: int) -> Array:
        return array.reshape((1,) * axis + array.shape + (1,) * (x.ndim - axis - array.ndim))

    keep = jnp.ones((1,) * x.ndim, bool)
    picks = {}
    for axis, region in sorted(regions.items()):
        if isinstance(region, Keep):
            keep &= placed(region.mask, axis)
        elif isinstance(region, Picks):
            home = plan.array_axes[0] if axis in plan.array_axes else axis
            picks[axis] = placed(region.positions, home)
    if not picks:
        value = x + value if add else value
        return AssignMasked().apply([keep], x, value) if regions else value
    axes, (first, *rest) = tuple(picks), picks.values()
    indices = jnp.where(keep, first, x.shape[axes[0]]), *rest
    return (ScatterAdd(axes) if add else AssignPoints(axes, unique=plan.unique)).apply(
        indices, x, value
    )
