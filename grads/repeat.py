"""Repetition as linear kernels. The adjoint sums each element's copies."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Self

import jax.numpy as jnp
from jax import Array, lax

from grads.counting import sources_of_counts
from grads.gather import Gather, ScatterAdd
from grads.kernel import Target
from grads.linear import Indices, Linear
from grads.points import along
from grads.precision import widen

# XLA's CPU reductions are slow over a short axis; up to here, adding slices is faster.
MAX_UNROLLED_COPIES = 16


def repeat(x: Array, times: int, axis: int) -> Array:
    before, after = x.shape[: axis + 1], x.shape[axis + 1 :]
    copies = jnp.broadcast_to(jnp.expand_dims(x, axis + 1), (*before, times, *after))
    return copies.reshape(*before[:-1], before[-1] * times, *after)


@dataclass(frozen=True)
class Repeat(Linear):
    """Every element along `axis`, `times` times (at least once)."""

    axis: int
    times: int

    def forward(self, target: Target, indices: Indices, operands: Sequence[Array]) -> Array:
        return repeat(operands[0], self.times, self.axis)

    def backward(
        self, indices: Indices, operands: Sequence[Array], cotangent: Array
    ) -> Sequence[Array]:
        return [repeat_interleave_grad(operands[0], self.times, cotangent, self.axis)]

    def batched(self, size: int) -> Self:
        return replace(self, axis=self.axis + 1)


@dataclass(frozen=True)
class RepeatEach(Linear):
    """The one index holds counts along `axis`; the result is cut or zero-padded to `size`."""

    axis: int
    size: int

    @property
    def broadcasts_operand(self) -> bool:
        return True

    def forward(self, target: Target, indices: Indices, operands: Sequence[Array]) -> Array:
        sources = sources_of_counts(indices[0], self.axis, self.size)
        return Gather((self.axis,)).apply([sources], *operands)

    def backward(
        self, indices: Indices, operands: Sequence[Array], cotangent: Array
    ) -> Sequence[Array]:
        return [repeat_interleave_grad(operands[0], indices[0], cotangent, self.axis)]

    def batched(self, size: int) -> Self:
        return replace(self, axis=self.axis + 1)


def repeat_interleave_grad(x: Array, repeats: int | Array, out_grad: Array, axis: int) -> Array:
    """The cotangent of `x` in `repeat_interleave(x, repeats, axis)`.

    Only the shape of `x` is used. `repeats` is an int or one count per element.

    >>> repeat_interleave_grad(jnp.zeros(2), 2, jnp.array([1.0, 2.0, 3.0, 4.0]), 0).tolist()
    [3.0, 7.0]
    """
    axis %= x.ndim
    if jnp.ndim(repeats):
        counts = jnp.asarray(repeats, "int32")
        counts = counts if counts.ndim == x.ndim else along(axis, x.ndim, counts)
        sources = sources_of_counts(counts, axis, out_grad.shape[axis])
        return ScatterAdd((axis,)).apply([sources], jnp.zeros_like(x, out_grad.dtype), out_grad)
    times = int(repeats)
    copies = widen(out_grad).reshape(*x.shape[: axis + 1], times, *x.shape[axis + 1 :])
    if not 0 < times <= MAX_UNROLLED_COPIES:
        return copies.sum(axis + 1).astype(out_grad.dtype)
    slices = [lax.index_in_dim(copies, k, axis + 1, keepdims=False) for k in range(times)]
    return reduce(operator.add, slices).astype(out_grad.dtype)
