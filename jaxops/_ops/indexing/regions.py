"""Checks the entries of a subscript and turns each into a span, picks or a mask on its axes."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from grads._core.integers import INT32_MAX, as_int32, within
from grads._core.points import Shape
from grads._rules.indexing.compaction import true_positions
from jaxops._checks.runtime import Checks, is_on_host
from jaxops._ops.indexing.counts import count_of, fitted
from jaxops._ops.indexing.subscripts import WRONG_SINGLE, Position, Run, TracedSlice, Window


@dataclass(frozen=True)
class Span:
    """Evenly spaced positions that lie inside their axis."""

    start: Any
    count: int
    step: int = 1

    def positions(self) -> Array:
        return self.start + self.step * lax.iota("int32", self.count)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Picks:
    """Positions, in the order of the values; one outside its axis is skipped."""

    positions: Array
    is_padding: Array | None = None  # which of them only bring a read up to its `size`

    def flattened(self, shape: Shape) -> "Picks":
        return jax.tree.map(lambda array: jnp.broadcast_to(array, shape).reshape(-1), self)


@dataclass(frozen=True)
class Keep:
    """A mask that needs no positions: it is read by packing, or written with one value."""

    mask: Any


Region = Span | Picks | Keep


def region_of(
    checks: Checks, entry: Any, axis: int, length: int, extent: int, reads: bool
) -> Region:
    """The region of an entry that covers one axis, on which the selection has size `extent`."""
    if isinstance(entry, Run):
        return Span(entry.start if entry.shift is None else entry.shift, entry.count, entry.step)
    if isinstance(entry, Position):
        position = checks.positions("index", entry.index, length, axis)
        return Span(position, 1) if checks.trusts(entry.index) else Picks(position[None])
    if isinstance(entry, Window):
        return _window(checks, entry, axis, length, "read" if reads else "write")
    return _traced_slice(checks, entry, length, extent, reads)


def _window(checks: Checks, window: Window, axis: int, length: int, verb: str) -> Region:
    reach = (window.count - 1) * window.step + 1 if window.count else 0
    start = window.start
    if checks.wraps and start.dtype.kind == "i":
        xp: Any = np if is_on_host(start) else jnp
        start = start.astype(xp.promote_types(start.dtype, "int32"))
        start = xp.where((start < 0) & (start >= -length), start + length, start)
    problem = (
        f"index has a window of {reach} at {{value}}, which overhangs axis {axis} of size "
        f'{length}; pass mode="drop" to {verb} only the part inside'
    )
    start, valid = checks.require(start, 0, length - reach, IndexError, problem)
    span = Span(as_int32(start), window.count, window.step)
    if valid is None and reach <= length:
        return span
    positions = span.positions()
    return Picks(positions if valid is None or checks.pads else jnp.where(valid, positions, length))


def _traced_slice(
    checks: Checks, entry: TracedSlice, length: int, extent: int, reads: bool
) -> Region:
    step: Any = entry.known_step
    if entry.step is not None:
        step = as_int32(entry.step)
        problem = "a slice in index has step {value}; use a positive or negative step"
        size, _ = checks.require(jnp.abs(step), 1, INT32_MAX, ValueError, problem)
        step = jnp.sign(step) * size
    direction, stride = jnp.sign(step), jnp.maximum(jnp.abs(step), 1)
    first, last = jnp.where(step < 0, length - 1, 0), jnp.where(step < 0, -1, length)

    def resolved(bound: Any, default: Array) -> Array:
        if bound is None:
            return default.astype("int32")
        bound = as_int32(jnp.asarray(bound))
        bound = jnp.where(bound < 0, bound + length, bound)
        return jnp.clip(bound, jnp.minimum(first, last), jnp.maximum(first, last))

    start = resolved(entry.start, first)
    reach = (resolved(entry.stop, last) - start) * direction
    if not reads and extent == 1 and not entry.single:
        offset = (lax.iota("int32", length) - start) * direction
        return Keep((offset >= 0) & (offset < reach) & (offset % stride == 0))
    count = jnp.where(reach > 0, (reach - 1) // stride + 1, 0)
    turn = lax.iota("int32", extent)
    if reads:
        taken = fitted(checks, "a slice in index", count, extent).limit
        return Picks(jnp.where(turn < taken, start + turn * step, length), turn >= count)
    problem = WRONG_SINGLE if entry.single else _wrong_count("a slice", extent)
    written = _written(checks, count, extent, problem)
    if checks.trusts(count) and entry.step is None and (extent - 1) * abs(step) < length and extent:
        return Span(start + (written - count), extent, step)
    return Picks(jnp.where(turn < written, start + turn * step, length))


def mask_positions(
    checks: Checks, masks: list[Array], needed: int | None, is_open: bool, reads: bool
) -> list[Picks]:
    """For each axis of the masks, where they are true; a mask with one true entry broadcasts.

    `needed` is the number of positions that are called for, if any. Unless `is_open`, other indices
    call for it, and one position will do as well. An open read is padded to it.
    """
    size = max(mask.size for mask in masks) if needed is None else needed
    counts = jnp.stack([jnp.asarray(count_of(mask), "int32") for mask in masks])
    joint = jnp.where(counts.min() == 0, 0, counts.max())
    written, turn, is_padding = joint, lax.iota("int32", size), None
    if len(masks) > 1:
        clash = jnp.where((counts == 1) | (counts == joint), 0, counts).max()
        problem = "the masks in index must select equally many entries, but one selects {value}"
        clash, _ = checks.require(clash, 0, 0, IndexError, problem)
        written = jnp.where(clash == 0, joint, 0)
    if reads and is_open:
        written, is_padding = fitted(checks, "a mask in index", written, size).limit, turn >= joint
    elif needed is not None:
        written = written if is_open else jnp.where(written == 1, needed, written)
        written = _written(checks, written, needed, _wrong_count("a mask", needed))
    found = []
    for mask, count in zip(masks, counts, strict=True):
        flat = true_positions(mask, count, size)
        places = unravelled(jnp.where(count == 1, flat[:1], flat), mask.shape)
        for place, length in zip(places, mask.shape, strict=True):
            found.append(Picks(jnp.where(turn < written, place, length), is_padding))
    return found


def unravelled(flat: Array, shape: Shape) -> list[Array]:
    """The position on each axis. Unlike `jnp.unravel_index`, it spends nothing on bad ones."""
    places = []
    for length in reversed(shape[1:]):
        divisor = jnp.maximum(jnp.asarray(length, flat.dtype), 1)
        places.append(lax.rem(flat, divisor))
        flat = lax.div(flat, divisor)
    return [flat, *reversed(places)]


def _written(checks: Checks, count: Array, extent: int, problem: str) -> Array:
    """How many of `extent` values to write when `count` positions are selected."""
    if checks.pads:
        return count
    count, _ = checks.require(count, extent, extent, ValueError, problem)
    return jnp.where(within(count, extent, extent), count, 0)


def _wrong_count(what: str, extent: int) -> str:
    return (
        f"{what} in index selects {{value}} positions, but value or the other indices need "
        f'{extent}; pass mode="drop" to use as many as there are of both'
    )
