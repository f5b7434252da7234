"""Checks the entries of a subscript and turns each into a span, picks or a mask on its axes."""

import math
from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from grads._core.integers import INT32_MAX, as_int32, within
from grads._rules.indexing.points import AssignPoints
from grads._rules.indexing.repeat import running_total
from jaxops._checks.runtime import Checks, is_on_host
from jaxops._ops.indexing.subscripts import WRONG_SINGLE, Position, Run, TracedSlice, Window


@dataclass(frozen=True)
class Span:
    """Evenly spaced positions that lie inside their axis."""

    start: Any
    count: int
    step: int = 1

    def positions(self) -> Array:
        return self.start + self.step * lax.iota("int32", self.count)


@dataclass(frozen=True)
class Picks:
    """Positions, in the order of the values; one outside its axis is skipped."""

    positions: Array


@dataclass(frozen=True)
class Keep:
    """A mask, along which the value does not vary."""

    mask: Array


Region = Span | Picks | Keep


def region_of(checks: Checks, entry: Any, axis: int, length: int, extent: int) -> Region:
    """The region of an entry that covers one axis, on which the value has size `extent`."""
    if isinstance(entry, Run):
        return Span(entry.start if entry.shift is None else entry.shift, entry.count, entry.step)
    if isinstance(entry, Position):
        position = checks.positions("index", entry.index, length, axis)
        return Span(position, 1) if checks.trusts(entry.index) else Picks(position[None])
    if isinstance(entry, Window):
        return _window(checks, entry, axis, length)
    return _traced_slice(checks, entry, length, extent)


def _window(checks: Checks, window: Window, axis: int, length: int) -> Region:
    reach = (window.count - 1) * window.step + 1 if window.count else 0
    start = window.start
    if checks.wraps and start.dtype.kind == "i":
        xp: Any = np if is_on_host(start) else jnp
        start = start.astype(xp.promote_types(start.dtype, "int32"))
        start = xp.where((start < 0) & (start >= -length), start + length, start)
    problem = (
        f"index has a window of {reach} at {{value}}, which overhangs axis {axis} of size "
        f'{length}; pass mode="drop" to write only the part inside'
    )
    start, valid = checks.require(start, 0, length - reach, IndexError, problem)
    span = Span(as_int32(start), window.count, window.step)
    if valid is None and reach <= length:
        return span
    positions = span.positions()
    return Picks(positions if valid is None or checks.pads else jnp.where(valid, positions, length))


def _traced_slice(checks: Checks, entry: TracedSlice, length: int, extent: int) -> Region:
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
    if extent == 1 and not entry.single:
        offset = (lax.iota("int32", length) - start) * direction
        return Keep((offset >= 0) & (offset < reach) & (offset % stride == 0))
    count = jnp.where(reach > 0, (reach - 1) // stride + 1, 0)
    problem = WRONG_SINGLE if entry.single else _wrong_count("a slice", extent)
    written = _written(checks, count, extent, problem)
    if checks.trusts(count) and entry.step is None and (extent - 1) * abs(step) < length and extent:
        return Span(start + (written - count), extent, step)
    turn = lax.iota("int32", extent)
    return Picks(jnp.where(turn < written, start + turn * step, length))


def mask_positions(
    checks: Checks, masks: list[Array], needed: int | None, broadcasts: bool
) -> list[Array]:
    """For each axis of the masks, where they are true; a mask with one true entry broadcasts.

    `needed` is the number of positions that the value or the other indices call for, if any.
    With `broadcasts`, other indices call for it, and one position will do as well.
    """
    size = max(mask.size for mask in masks) if needed is None else needed
    ranks = [running_total(mask.reshape(-1)) for mask in masks]
    counts = jnp.stack([rank[-1] if rank.size else jnp.int32(0) for rank in ranks])
    joint = jnp.where(counts.min() == 0, 0, counts.max())
    written = joint
    if len(masks) > 1:
        clash = jnp.where((counts == 1) | (counts == joint), 0, counts).max()
        problem = "the masks in index must select equally many entries, but one selects {value}"
        clash, _ = checks.require(clash, 0, 0, IndexError, problem)
        written = jnp.where(clash == 0, joint, 0)
    if needed is not None:
        written = jnp.where(written == 1, needed, written) if broadcasts else written
        written = _written(checks, written, needed, _wrong_count("a mask", needed))
    live = lax.iota("int32", size) < written
    found = []
    for mask, rank, count in zip(masks, ranks, counts, strict=True):
        slots = jnp.where(mask.reshape(-1), rank - 1, size)
        flat = AssignPoints((0,), unique=True).apply(
            [slots], jnp.zeros(size, "int32"), lax.iota("int32", mask.size)
        )
        flat = jnp.where(count == 1, flat[:1], flat)
        for axis, length in enumerate(mask.shape):
            position = flat // math.prod(mask.shape[axis + 1 :]) % length
            found.append(jnp.where(live, position, length))
    return found


def _written(checks: Checks, count: Array, extent: int, problem: str) -> Array:
    """How many of `extent` values to write when `count` positions are selected."""
    if checks.pads:
        return count
    count, _ = checks.require(count, extent, extent, ValueError, problem)
    return jnp.where(within(count, extent, extent), count, 0)


def _wrong_count(what: str, extent: int) -> str:
    return (
        f"{what} in index selects {{value}} positions, but value or the other indices need "
        f'{extent}; pass mode="drop" to write as many as there are of both'
    )
