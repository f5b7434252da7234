"""What the entries of a subscript select, and the plan by which a read or a write gets there."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate as running

import jax
import jax.numpy as jnp
from jax import Array

from grads._core.points import Shape
from grads._rules.indexing.assign import AssignBlock
from jaxops._checks.runtime import Checks
from jaxops._checks.shapes import joint_shape, require_sane_size
from jaxops._ops.indexing.regions import Keep, Picks, Region, Span, mask_positions, region_of
from jaxops._ops.indexing.subscripts import Entry, Mask, Position, Positions, TracedSlice

# Copying a view out and back beats moving single elements until it is this much too large.
MAX_VIEW_WASTE = 16


class Selection:
    """The axes of `x[index]`: those of the slices, and at `split` those of the index arrays."""

    def __init__(self, op: str, entries: Sequence[Entry]) -> None:
        widths = [entry.mask.ndim if isinstance(entry, Mask) else 1 for entry in entries]
        self.entries = placed = dict(zip(running(widths, initial=0), entries, strict=False))
        self.masks = {axis: e.mask for axis, e in placed.items() if isinstance(e, Mask)}
        self.indices = {axis: e.index for axis, e in placed.items() if isinstance(e, Positions)}
        self.arrays = sorted([*self.masks, *self.indices])
        shapes = {f"entry {axis}": index.shape for axis, index in self.indices.items()}
        self.joint = joint_shape(op, **shapes) or ((1,) if self.masks else ())
        # Whether the masks alone decide the length of the last joint axis.
        self.is_open = bool(self.masks) and self.joint[-1] == 1

        # Integers are applied first, so they neither show in the selection nor part its arrays.
        shown = [a for a, e in placed.items() if not (isinstance(e, Position) or _is_single(e))]
        self.slices = [axis for axis in shown if axis not in self.arrays]
        at = [shown.index(axis) for axis in self.arrays]
        self.split = at[0] if at and at[-1] - at[0] == len(at) - 1 else 0
        self.end = self.split + len(self.joint)

    def arranged(self, of_slices: Sequence, of_arrays: Sequence) -> tuple:
        return (*of_slices[: self.split], *of_arrays, *of_slices[self.split :])

    @property
    def shape(self) -> tuple[int | None, ...]:
        """None stands for a length that depends on data."""
        sizes = [getattr(self.entries[axis], "count", None) for axis in self.slices]
        return self.arranged(sizes, (*self.joint[:-1], None) if self.is_open else self.joint)

    def plan(self, checks: Checks, shape: Shape, extents: Shape, reads: bool) -> "Plan":
        """The plan for an `x` of `shape`, and a result or an aligned value of shape `extents`."""
        own = dict(zip(self.slices, (*extents[: self.split], *extents[self.end :]), strict=True))
        regions = {
            axis: region_of(checks, entry, axis, shape[axis], own.get(axis, 1), reads)
            for axis, entry in self.entries.items()
            if axis not in self.arrays
        }
        joint, masks = self.joint, list(self.masks.values())
        needed = extents[self.end - 1] if self.is_open else joint[-1] if masks else 1
        sole_mask = len(self.arrays) == len(masks) == 1
        found: dict[int, Picks] = {}
        if sole_mask and (reads or needed == 1):
            regions[self.arrays[0]], joint = Keep(masks[0]), (needed if reads else masks[0].size,)
        elif masks:
            covered = [axis + k for axis, mask in self.masks.items() for k in range(mask.ndim)]
            wanted = None if needed == 1 and not reads else needed
            picks = mask_positions(checks, masks, wanted, self.is_open, reads)
            found = dict(zip(covered, picks, strict=True))
            joint = (*joint[:-1], picks[0].positions.size)
        for axis, index in self.indices.items():
            found[axis] = Picks(checks.positions("index", index, shape[axis], axis))

        counts = [region_shape(regions[axis])[0] for axis in self.slices]
        require_sane_size(checks.op, "index", selected := self.arranged(counts, joint))
        regions |= {axis: picks.flattened(joint) for axis, picks in found.items()}
        flat = self.arranged(counts, [math.prod(joint)] if self.arrays else [])
        home = sum(axis < self.arrays[0] for axis in self.slices) if self.arrays else 0
        order = [axis for axis in range(len(flat)) if axis != self.split]
        order.insert(home, self.split)
        unique = sole_mask or not self.arrays
        regions = dict(sorted(regions.items()))
        return Plan(regions, sorted(found), unique, selected, flat, order[: len(flat)])


def _is_single(entry: Entry) -> bool:
    return isinstance(entry, TracedSlice) and entry.single


def region_shape(region: Region) -> Shape:
    if isinstance(region, Span):
        return (region.count,)
    return region.positions.shape if isinstance(region, Picks) else region.mask.shape


@dataclass
class View:
    """The block of `x` that the spans cover. It lies in reverse along `backwards`."""

    block: AssignBlock
    traced: tuple[Array, ...]
    shape: Shape
    backwards: list[int]

    def read(self, x: Array) -> Array:
        return self.block.read(self.traced, x, self.shape)


@dataclass
class Plan:
    """Where to read or write. All index arrays are flattened onto the first of their axes."""

    regions: dict[int, Region]
    array_axes: list[int]
    unique: bool
    selected: Shape  # the shape of `x[index]`
    flat: Shape  # the same, with one axis for all of the index arrays'
    order: list[int]  # the axes of `flat` as they lie in `x`

    @property
    def shape(self) -> Shape:
        """The selection at the rank of `x`; under a `Keep`, with the whole of its mask."""
        rest = self.array_axes[1:]
        return sum(((1,) if a in rest else region_shape(r) for a, r in self.regions.items()), ())

    def from_selection(self, value: Array) -> Array:
        return value.reshape(self.flat).transpose(self.order).reshape(self.shape)

    def to_selection(self, picked: Array) -> Array:
        lying = picked.reshape([self.flat[axis] for axis in self.order])
        return jnp.moveaxis(lying, range(lying.ndim), self.order).reshape(self.selected)

    def placed(self, array: Array, axis: int) -> Array:
        """An array of the region on `axis`, at the rank of `x`."""
        home = self.array_axes[0] if axis in self.array_axes else axis
        return array.reshape(
            (1,) * home + array.shape + (1,) * (len(self.shape) - home - array.ndim)
        )

    def route(self, shape: Shape) -> tuple[View | None, Mapping[int, Picks | Keep]]:
        """A view of the spans, if one pays, and the regions that are left within it."""
        spans = {a: r for a, r in self.regions.items() if isinstance(r, Span)}
        partial = {a: s for a, s in spans.items() if s.count != shape[a] or s.step != 1}
        others = {a: r for a, r in self.regions.items() if not isinstance(r, Span)}
        if not partial:
            return None, others
        if 0 in self.shape or self._waste(shape) > MAX_VIEW_WASTE:
            picks = {axis: Picks(span.positions()) for axis, span in partial.items()}
            return None, dict(sorted((others | picks).items()))
        starts, steps, sizes = [0] * len(shape), [1] * len(shape), list(shape)
        for axis, span in partial.items():
            starts[axis] = span.start + (span.count - 1) * min(span.step, 0)
            steps[axis], sizes[axis] = abs(span.step), span.count
        traced = tuple(jnp.asarray(at, "int32") for at in starts if not isinstance(at, int))
        block = AssignBlock(tuple(s if isinstance(s, int) else None for s in starts), tuple(steps))
        backwards = [axis for axis, span in partial.items() if span.step < 0]
        return View(block, traced, tuple(sizes), backwards), others

    def _waste(self, shape: Shape) -> float:
        """Elements touched by going through a view, per element selected."""
        waste = 1.0
        for axis, region in self.regions.items():
            if isinstance(region, Span):
                waste *= abs(region.step)
            elif isinstance(region, Picks):
                if any(map(jax.export.is_symbolic_dim, (shape[axis], self.shape[axis]))):
                    return math.inf
                waste *= shape[axis] / self.shape[axis]
        return waste
