"""Which elements of an array a gather or a scatter touches.

`indices[k]` holds positions on axis `axes[k]` of the operand. Index arrays have the operand's rank
and broadcast with each other; on the other axes they also broadcast with the operand, as in
`take_along_axis`. A position outside its axis reads zero and writes nothing.
"""

import operator
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from grads._core.check import Check
from grads._core.integers import as_int32

Shape = tuple[int, ...]


@dataclass(frozen=True)
class Points:
    """The elements that `indices` pick from an operand of `shape`."""

    shape: Shape
    axes: tuple[int, ...]
    indices: Sequence[Array]
    in_bounds: bool = False  # the caller has made sure that every position is inside its axis
    unique: bool = False  # the caller knows that no element is picked twice
    wraps: bool = False  # a negative index counts from the end
    check: Check | None = None  # on the one index, if there is only one
    is_kept: bool = False  # a write cannot be in place, so it may as well copy as it goes

    def normalised(self) -> "Points":
        """With int32 positions from the front and no check, which is what jax.numpy takes."""
        pairs = zip(self.axes, self.indices, strict=True)
        indices = [as_positions(index, self.shape[axis], self.wraps) for axis, index in pairs]
        return replace(self, indices=indices, wraps=False, check=None)

    @property
    def index_shape(self) -> Shape:
        return jnp.broadcast_shapes(*(index.shape for index in self.indices))

    @property
    def picked_shape(self) -> Shape:
        return picked_shape(self.shape, self.axes, self.index_shape)

    @property
    def is_empty(self) -> bool:
        return 0 in (*self.shape, *self.picked_shape)

    @property
    def window_axes(self) -> tuple[int, ...]:
        """The axes that each index takes whole."""
        sizes = enumerate(self.index_shape)
        return tuple(axis for axis, size in sizes if size == 1 and axis not in self.axes)

    def where_inside(self, values: Array, other: Any) -> Array:
        """`values`, which broadcast with the indices, and `other` for a position out of range."""
        if self.in_bounds:
            return values
        pairs = zip(self.axes, self.indices, strict=True)
        # As unsigned numbers, negative positions are too large as well.
        inside = [
            i.astype("uint32") < jnp.asarray(self.shape[a]).astype("uint32") for a, i in pairs
        ]
        return jnp.where(reduce(operator.and_, inside), values, jnp.asarray(other, values.dtype))


def reduction_for(reduction: str, dtype: np.dtype) -> str:
    """The reduction that a scatter runs on `dtype`: a sum of bools is OR, and a product AND."""
    on_bools = {"add": "max", "mul": "min"}
    return on_bools.get(reduction, reduction) if dtype.kind == "b" else reduction


def worst(reduction: str, dtype: np.dtype) -> Array:
    """The value that changes no "max", or no "min"."""
    least: float
    most: float
    if jnp.issubdtype(dtype, jnp.integer):
        least, most = jnp.iinfo(dtype).min, jnp.iinfo(dtype).max
    else:
        least, most = (False, True) if dtype.kind == "b" else (-jnp.inf, jnp.inf)
    return jnp.array(least if reduction == "max" else most, dtype)


def as_positions(index: Array, length: int, wraps: bool) -> Array:
    """`index` in int32 and counted from the front. What is out of range stays so."""
    position = as_int32(index)
    if wraps and jnp.issubdtype(index.dtype, jnp.signedinteger):
        return jnp.where(position < 0, position + length, position)
    return position


def picked_shape(shape: Shape, axes: Sequence[int], index_shape: Shape) -> Shape:
    sizes = enumerate(zip(shape, index_shape, strict=True))
    return tuple(own if own != 1 or axis in axes else size for axis, (size, own) in sizes)


def positions_along(axis: int, rank: int, length: int) -> Array:
    """0 to `length` along one axis of an index array."""
    return lax.broadcasted_iota("int32", [length if a == axis else 1 for a in range(rank)], axis)


def along(axis: int, rank: int, vector: Array) -> Array:
    """A vector as an index array that lies along `axis`."""
    return vector.reshape([vector.size if a == axis else 1 for a in range(rank)])


@dataclass(frozen=True)
class Block:
    """On each axis, `shape` positions from `starts` in positive `steps`, all inside the operand."""

    starts: Sequence[Array | int]
    steps: Sequence[int]
    shape: Shape
    is_kept: bool = False  # as in `Points`

    @property
    def spans(self) -> Shape:
        return tuple((n - 1) * step + 1 for n, step in zip(self.shape, self.steps, strict=True))
