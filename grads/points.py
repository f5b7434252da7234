"""Gather and scatter, the one pair under every index op.

`indices[k]` holds positions on axis `axes[k]` of the operand. Index arrays are int32, have the
operand's rank and broadcast with each other; on the other axes they also broadcast with the
operand, as in `take_along_axis`. A position outside its axis reads zero and writes nothing.
"""

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce

import jax.numpy as jnp
from jax import Array, lax

from grads.kernel import Target
from grads.precision import move_bits, widen, widened_dtype
from grads.rows import add_to_few_rows, gather_rows, scatter_rows

Shape = tuple[int, ...]

# Rows that are a multiple of this many bytes long map to few cache sets, which slows writes down
# a column of an array of this size or more.
CROWDED_STRIDE = 2**10
CROWDED_BYTES = 2**20
# From rows of this length on, tracking the rows that are hit costs less than widening them all.
MIN_COMPACT_WIDTH = 16


@dataclass(frozen=True)
class Points:
    """The elements that `indices` pick from an operand of `shape`."""

    target: Target
    shape: Shape
    axes: tuple[int, ...]
    indices: Sequence[Array]
    in_bounds: bool = False  # the caller has made sure that every position is inside its axis

    @property
    def index_shape(self) -> Shape:
        return jnp.broadcast_shapes(*(index.shape for index in self.indices))

    @property
    def picked_shape(self) -> Shape:
        return picked_shape(self.shape, self.axes, self.index_shape)

    @property
    def window_axes(self) -> tuple[int, ...]:
        """The axes that each index takes whole."""
        sizes = enumerate(self.index_shape)
        return tuple(axis for axis, size in sizes if size == 1 and axis not in self.axes)

    def _inside(self) -> Array:
        pairs = zip(self.axes, self.indices, strict=True)
        # As unsigned numbers, negative positions are too large as well.
        inside = [index.astype("uint32") < _uint32(self.shape[axis]) for axis, index in pairs]
        return reduce(operator.and_, inside)

    def gather(self, x: Array) -> Array:
        if 0 in (*self.shape, *self.picked_shape):
            return jnp.zeros_like(x, shape=self.picked_shape)
        if self._by_rows:
            rows, width = self._rows()
            picked = gather_rows(x.reshape(-1, width), rows.reshape(-1))
        else:
            starts, numbers = self._index_tuples()
            windows = self.window_axes
            sizes = [size if axis in windows else 1 for axis, size in enumerate(self.shape)]
            picked = lax.gather(x, starts, lax.GatherDimensionNumbers(*numbers), sizes, mode="clip")
        picked = picked.reshape(self.picked_shape)
        if self.in_bounds:
            return picked
        return jnp.where(self._inside(), picked, jnp.zeros((), x.dtype))

    def assign(self, x: Array, updates: Array) -> Array:
        return move_bits(self.target, partial(self.scatter, lax.scatter), x, updates)

    def add(self, x: Array, updates: Array) -> Array:
        """Half precision is summed in float32 and rounded once."""
        is_half = widened_dtype(x.dtype) != x.dtype
        if is_half and self._by_rows and 0 < updates.size < x.size:
            rows, width = self._rows()
            if width >= MIN_COMPACT_WIDTH:
                added = add_to_few_rows(x.reshape(-1, width), self._masked(rows), updates)
                return added.reshape(x.shape)
        add = lax.scatter_max if x.dtype == bool else lax.scatter_add
        return self.scatter(add, widen(x), widen(updates)).astype(x.dtype)

    def scatter(self, combine: Callable[..., Array], x: Array, updates: Array) -> Array:
        """`x` with `updates` combined into it by `lax.scatter` or one of its reducing kin."""
        if 0 in (*self.shape, *self.picked_shape):
            return x
        if not self._by_rows:
            starts, numbers = self._index_tuples()
            return combine(x, starts, updates, lax.ScatterDimensionNumbers(*numbers), mode="drop")
        if self._is_crowded(x.dtype.itemsize):  # a cache line between rows spreads them out
            spaced = jnp.pad(x, [(0, 0)] * (x.ndim - 1) + [(0, 64 // x.dtype.itemsize)])
            spaced = replace(self, shape=spaced.shape).scatter(combine, spaced, updates)
            return spaced[..., : self.shape[-1]]
        rows, width = self._rows()
        result = scatter_rows(combine, x.reshape(-1, width), self._masked(rows), updates)
        return result.reshape(self.shape)

    def _masked(self, rows: Array) -> Array:
        """The row numbers in a line, with no position outside its axis left to pass for a row."""
        if not self.in_bounds and rows.ndim > 1:
            rows = jnp.where(self._inside().reshape(self.index_shape[: rows.ndim]), rows, -1)
        return rows.reshape(-1)

    def _is_crowded(self, itemsize: int) -> bool:
        """Whether many single elements go to scattered rows that share the same cache sets."""
        size, along_rows = math.prod(self.shape), len(self.shape) - 1 in self.axes
        if along_rows or self.index_shape[-1] == 1 or 2 * math.prod(self.picked_shape) < size:
            return False
        return self.shape[-1] * itemsize % CROWDED_STRIDE == 0 and size * itemsize >= CROWDED_BYTES

    @property
    def _by_rows(self) -> bool:
        return self.target.tuned and math.prod(self.shape) < 2**31

    def _rows(self) -> tuple[Array, int]:
        """One row number per pick, for the operand seen as a matrix; and that matrix's width.

        XLA's CPU back end would otherwise store a tuple of coordinates for every element.
        """
        rank = 1 + max(set(range(len(self.shape))) - set(self.window_axes))
        leading = self.picked_shape[:rank]
        given = dict(zip(self.axes, self.indices, strict=True))
        rows = jnp.zeros(leading, "int32")
        for axis, size in enumerate(self.shape[:rank]):
            stride = math.prod(self.shape[axis + 1 : rank])
            if axis in given:
                rows += given[axis].reshape(given[axis].shape[:rank]) * stride
            elif size > 1:
                rows += lax.broadcasted_iota("int32", leading, axis) * stride
        return rows, math.prod(self.shape[rank:])

    def _index_tuples(self) -> tuple[Array, tuple[tuple[int, ...], ...]]:
        """Start indices and dimension numbers that keep batch axes, so that XLA can shard them."""
        windows = self.window_axes
        others = [axis for axis in range(len(self.shape)) if axis not in windows]
        batch = tuple(axis for axis in others if axis not in self.axes and self.shape[axis] != 1)
        collapsed = tuple(axis for axis in others if axis not in batch)
        starts = jnp.stack(jnp.broadcast_arrays(*self.indices), -1).squeeze(windows)
        return starts, (windows, collapsed, self.axes, batch, tuple(map(others.index, batch)))


def picked_shape(shape: Shape, axes: Sequence[int], index_shape: Shape) -> Shape:
    sizes = enumerate(zip(shape, index_shape, strict=True))
    return tuple(own if own != 1 or axis in axes else size for axis, (size, own) in sizes)


def positions_along(axis: int, rank: int, length: int) -> Array:
    """0 to `length` along one axis of an index array."""
    return lax.broadcasted_iota("int32", [length if a == axis else 1 for a in range(rank)], axis)


def along(axis: int, rank: int, vector: Array) -> Array:
    """A vector as an index array that lies along `axis`."""
    return vector.reshape([vector.size if a == axis else 1 for a in range(rank)])


def _uint32(size: int) -> Array:
    return jnp.asarray(size).astype("uint32")
