"""Assignment to a block: one run of evenly spaced positions on each axis."""

import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial, reduce

import jax.numpy as jnp
from jax import Array, lax

from grads.assign import Assignment
from grads.kernel import Target
from grads.linear import Indices
from grads.points import Shape, positions_along
from grads.precision import move_bits
from grads.repeat import repeat

# From this share of the array on, one fused pass over all of it beats a copy and a partial write.
_LARGE_SHARE = 1 / 4


@dataclass(frozen=True)
class AssignBlock(Assignment):
    """The block lies inside `x`. Its traced starts, marked None, are the kernel's indices."""

    starts: tuple[int | None, ...]
    steps: tuple[int, ...]  # positive

    def forward(self, target: Target, indices: Indices, operands: Sequence[Array]) -> Array:
        x, value = operands
        if self._is_large(x, value.shape):
            return self._write(indices, x, value)
        return move_bits(target, partial(self._write, indices), x, value)

    def _write(self, indices: Indices, x: Array, value: Array) -> Array:
        starts, spans = self._starts(indices), self._spans(value.shape)
        if spans == value.shape:
            return lax.dynamic_update_slice(x, value, starts, allow_negative_indices=False)
        # A select against the repeated value vectorises; a strided scatter does not.
        if not indices and self._is_large(x, value.shape):
            return self._select(x, value, [start or 0 for start in self.starts])
        hull = lax.dynamic_slice(x, starts, spans, allow_negative_indices=False)
        hull = self._select(hull, value, [0] * x.ndim)
        return lax.dynamic_update_slice(x, hull, starts, allow_negative_indices=False)

    def read(self, indices: Indices, x: Array, shape: Shape) -> Array:
        spans = self._spans(shape)
        hull = lax.dynamic_slice(x, self._starts(indices), spans, allow_negative_indices=False)
        return lax.slice(hull, [0] * x.ndim, spans, self.steps)

    def erase(self, indices: Indices, x: Array, shape: Shape) -> Array:
        if not self._is_large(x, shape):
            return super().erase(indices, x, shape)
        inside = self._mask(x.shape, shape, self._starts(indices))
        return jnp.where(inside, jnp.zeros((), x.dtype), x)

    def _starts(self, indices: Indices) -> list[Array]:
        traced = iter(indices)
        return [next(traced) if start is None else jnp.int32(start) for start in self.starts]

    def _spans(self, counts: Shape) -> Shape:
        return tuple((n - 1) * step + 1 for n, step in zip(counts, self.steps, strict=True))

    def _is_large(self, x: Array, counts: Shape) -> bool:
        pairs = zip(self._spans(counts), x.shape, strict=True)
        return math.prod(span / size for span, size in pairs if span != size) >= _LARGE_SHARE

    def _mask(self, shape: Shape, counts: Shape, starts: Sequence[Array | int]) -> Array:
        tests = [jnp.ones([1] * len(shape), bool)]
        for axis, (span, step) in enumerate(zip(self._spans(counts), self.steps, strict=True)):
            if counts[axis] != shape[axis]:
                offset = positions_along(axis, len(shape), shape[axis]) - starts[axis]
                tests.append((offset >= 0) & (offset < span) & (offset % step == 0))
        return reduce(operator.and_, tests)

    def _select(self, x: Array, value: Array, starts: Sequence[int]) -> Array:
        spread, margins = value, []
        for axis, (start, step) in enumerate(zip(starts, self.steps, strict=True)):
            spread = repeat(spread, step, axis)
            before = start - min(start, step - 1)  # any of an element's copies will do
            margins.append((before, x.shape[axis] - before - spread.shape[axis], 0))
        spread = lax.pad(spread, jnp.zeros((), x.dtype), margins)
        return jnp.where(self._mask(x.shape, value.shape, starts), spread, x)
