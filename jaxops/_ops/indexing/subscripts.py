"""Reads a Python subscript into entries whose values are data, so new values need no compiling."""

from dataclasses import dataclass, field
from typing import Any

import jax
import numpy as np
from jax.core import Tracer
from jax.tree_util import register_dataclass

from grads._core.integers import INT32_MAX
from grads._core.points import Shape
from jaxops import _dtypes
from jaxops._checks.arrays import as_index
from jaxops._checks.attributes import static_size

WRONG_SINGLE = "each of decrease_axes must select one position, but one selects {value}"
_STATIC = {"static": True}
_DynamicSlice: Any = type(jax.ds(0, 1))


@register_dataclass
@dataclass(frozen=True)
class Run:
    """A slice with known bounds. A contiguous one starts at `shift`, a strided one at `start`."""

    shift: Any
    start: int = field(metadata=_STATIC)
    count: int = field(metadata=_STATIC)
    step: int = field(metadata=_STATIC)


@register_dataclass
@dataclass(frozen=True)
class Position:
    """An integer. Its axis is not part of the selection."""

    index: Any


@register_dataclass
@dataclass(frozen=True)
class Window:
    """A `jax.ds`."""

    start: Any
    count: int = field(metadata=_STATIC)
    step: int = field(metadata=_STATIC)


@register_dataclass
@dataclass(frozen=True)
class TracedSlice:
    """A slice whose length is known only at run time."""

    start: Any
    stop: Any
    step: Any  # None if it is `known_step`
    known_step: int = field(metadata=_STATIC)
    single: bool = field(metadata=_STATIC)
    count: int | None = field(default=None, metadata=_STATIC)  # to which a read of it is padded

    @property
    def is_traced(self) -> bool:
        """False if the bounds are known, as they may be on an axis of symbolic length."""
        return any(isinstance(x, Tracer) for x in (self.start, self.stop, self.step))


@register_dataclass
@dataclass(frozen=True)
class Positions:
    """An array of integers."""

    index: Any


@register_dataclass
@dataclass(frozen=True)
class Mask:
    """An array of bools, which covers as many axes as it has."""

    mask: Any


@dataclass(frozen=True)
class Single:
    """In a subscript: a slice that must hold one position and, like an integer, drops its axis."""

    bounds: slice


Entry = Run | Position | Window | TracedSlice | Positions | Mask


def parse(
    op: str, name: str, subscript: Any, shape: Shape, leaves_open: bool = False
) -> tuple[list[Entry], tuple[int, ...]]:
    """Entries that cover every axis, and the new axes to give the array first.

    With `leaves_open`, every slice that has a bound or a step is a `TracedSlice`.
    """
    given = subscript if isinstance(subscript, tuple) else (subscript,)
    items = [_normalised(op, name, item) for item in given]
    spare = len(shape) - sum(map(_axes_taken, items))
    if spare < 0:
        raise IndexError(
            f"{op}: {name} covers {len(shape) - spare} axes, but x has shape {shape}; "
            "give at most one entry for each axis"
        )
    dots = [at for at, item in enumerate(items) if item is ...] or [len(items)]
    if len(dots) > 1:
        raise IndexError(f"{op}: {name} may hold one ellipsis (...), got {len(dots)}")
    items[dots[0] : dots[0] + 1] = [slice(None)] * spare

    entries: list[Entry] = []
    new_axes: list[int] = []
    axis = 0
    for item in items:
        if _axes_taken(item) == 0:  # None or one bool
            new_axes.append(axis + len(new_axes))
            entries.append(Run(None, 0, 1, 1) if item is None else Mask(item.mask.reshape(1)))
            continue
        if isinstance(item, Mask) and item.mask.shape != shape[axis : axis + item.mask.ndim]:
            raise IndexError(
                f"{op}: a mask in {name} has shape {item.mask.shape}, but the axes of x that it "
                f"covers have shape {shape[axis : axis + item.mask.ndim]}; make them equal"
            )
        is_slice = isinstance(item, slice | Single)
        entries.append(_slice_entry(op, name, item, shape[axis], leaves_open) if is_slice else item)
        axis += _axes_taken(item)
    return entries, tuple(new_axes)


def _axes_taken(item: Any) -> int:
    if isinstance(item, Mask):
        return item.mask.ndim
    return 0 if item is None or item is ... else 1


def _normalised(op: str, name: str, item: Any) -> Any:
    if item is None or item is ... or isinstance(item, slice | Single):
        return item
    if isinstance(item, _DynamicSlice):
        size = static_size(op, "the size of a jax.ds", item.size)
        return Window(_one_integer(op, name, item.start), size, item.stride)
    index = as_index(op, name, item, _dtypes.BOOL + _dtypes.INTEGER)
    if index.dtype == bool:
        return Mask(index)
    return Positions(index) if index.ndim else Position(index)


def _one_integer(op: str, name: str, value: Any) -> Any:
    index = as_index(op, f"a slice bound in {name}", value)
    if index.size != 1:
        raise TypeError(f"{op}: a slice bound in {name} must be one integer, got {index.shape}")
    return index.reshape(())


def _slice_entry(op: str, name: str, item: slice | Single, length: int, leaves_open: bool) -> Entry:
    single = isinstance(item, Single)
    bounds = item.bounds if isinstance(item, Single) else item
    start, stop, step = (_bound(op, name, x) for x in (bounds.start, bounds.stop, bounds.step))
    step = 1 if step is None else step
    if isinstance(step, Tracer):
        return TracedSlice(start, stop, step, 0, single)
    if step == 0:
        raise ValueError(f"{op}: a slice in {name} has step 0; use a positive or negative step")
    if start is None and stop is None and step == 1 and not single:
        return Run(None, 0, length, 1)
    entry = TracedSlice(start, stop, None, step, single)
    if leaves_open or entry.is_traced or jax.export.is_symbolic_dim(length):
        return entry
    picked = range(length)[start:stop:step]
    if single:
        if len(picked) != 1:
            raise ValueError(f"{op}: {WRONG_SINGLE.format(value=len(picked))}")
        return Position(np.asarray(picked.start, "int32"))
    if len(picked) > 1 and step != 1:
        return Run(None, picked.start, len(picked), step)
    return Run(picked.start if 0 < len(picked) < length else None, 0, len(picked), 1)


def _bound(op: str, name: str, value: Any) -> Any:
    if value is None:
        return None
    if isinstance(value, Tracer) or not isinstance(value, int | np.integer):
        value = _one_integer(op, name, value)
    # No axis is longer than this, so by Python's rules a larger bound means the same.
    return value if isinstance(value, Tracer) else max(-INT32_MAX, min(int(value), INT32_MAX))
