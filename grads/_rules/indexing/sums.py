"""A scatter whose sums do not drift with their length, and the gather whose adjoint it is."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from grads._core.kernel import Target
from grads._core.linear import Indices
from grads._core.points import Shape
from grads._core.precision import widen
from grads._rules.indexing.points import Gather, ScatterAdd


@dataclass(frozen=True)
class ScatterSum(ScatterAdd):
    """For integers, float32 and float64, along one axis."""

    def forward(self, target: Target, indices: Indices, operands: Sequence[Array]) -> Array:
        x, terms = operands
        return x + self.at("scatter_sum", target, x.shape, indices, terms)

    def backward(
        self, target: Target, indices: Indices, shapes: Sequence[Shape], cotangent: Array
    ) -> Sequence[Array]:
        return cotangent, self.at("gather_rows", target, shapes[0], indices, cotangent)


@dataclass(frozen=True)
class GatherSums(Gather):
    """A gather whose adjoint is a `ScatterSum`."""

    def backward(
        self, target: Target, indices: Indices, shapes: Sequence[Shape], cotangent: Array
    ) -> Sequence[Array]:
        return [self.at("scatter_sum", target, shapes[0], indices, cotangent)]


def row_sums(ids: Array, rows: Array, length: int, **options: Any) -> Array:
    """The sum of the rows with each id, in float32 at least. `options` are those of `AtPoints`."""
    if rows.dtype.kind == "c":
        return lax.complex(*(row_sums(ids, x, length, **options) for x in (rows.real, rows.imag)))
    rows = widen(rows)
    zeros = jnp.zeros((length, *rows.shape[1:]), rows.dtype)
    return ScatterSum((0,), **options).apply([ids], zeros, rows)
