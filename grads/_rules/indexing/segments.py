"""The maximum, minimum and softmax of the rows that share an id, with their derivatives.

`ids` is int32, lies along the first axis of `rows` and has its rank. A row whose id is not below
`length` takes no part. Floats are float32 or float64.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.interpreters import ad

from grads._core import formulas
from grads._core.kernel import BatchDims, Kernel, Target, batch_first
from grads._core.points import Points
from grads._kernels import select
from grads._rules.indexing.sums import GatherSums, ScatterSum


@dataclass(frozen=True, kw_only=True)
class _BySegment(Kernel):
    """Takes ids, then rows, then any other arrays."""

    length: int
    axis: int = 0

    def points(self, ids: Array, rows: Array) -> Points:
        shape = (*rows.shape[: self.axis], self.length, *rows.shape[self.axis + 1 :])
        return Points(shape, (self.axis,), [ids])

    def batch(self, args: Sequence[Array], dims: BatchDims) -> tuple[Sequence[Array], BatchDims]:
        size, (ids, *arrays) = batch_first(args, dims)
        arrays = [jnp.broadcast_to(x, (size, *x.shape[1:])) for x in arrays]
        results = replace(self, axis=self.axis + 1)(ids, *arrays)
        return results, (0,) * len(results)


@dataclass(frozen=True)
class _Extremes(_BySegment):
    reduction: str

    def run(self, target: Target, *args: Array) -> Sequence[Array]:
        return select.run("extreme_rows", target, self.points(*args), self.reduction, args[1])


@dataclass(frozen=True)
class _Winners(_BySegment):
    """Linear in the array after the rows and their extremes, whose own derivatives are 0.

    It sums that array over the entries that attain each extreme. Its transpose `spreads`.
    """

    spreads: bool = False

    def run(self, target: Target, *args: Array) -> Sequence[Array]:
        ids, rows, extremes, x = args
        points = self.points(ids, rows)
        if self.spreads:
            call = formulas.if_attained, (extremes, x), rows
            return [select.run("map_rows", target, points, *call)]
        return [select.run("sum_rows", target, points, formulas.attained, (extremes,), rows, x)]

    def jvp(self, args: Sequence[Array], tangents: Sequence[Any]) -> tuple[Any, Any]:
        return self(*args), self(*args[:-1], ad.instantiate_zeros(tangents[-1]))

    def transpose(self, cotangents: Sequence[Any], args: Sequence[Any]) -> Sequence[Any]:
        adjoint = replace(self, spreads=not self.spreads)
        return [None, None, None, *adjoint(*args[:-1], ad.instantiate_zeros(cotangents[0]))]


def extreme(reduction: str, length: int, ids: Array, rows: Array) -> Array:
    """The "max" or "min" of each segment, and 0 for an empty one."""
    if not jnp.issubdtype(rows.dtype, jnp.floating):
        return _Extremes(reduction, length=length)(ids, rows)[0]
    return _with_ties(reduction, length, ids, rows)[0]


@partial(jax.custom_jvp, nondiff_argnums=(0, 1))
def _with_ties(reduction: str, length: int, ids: Array, rows: Array) -> tuple[Array, Array]:
    extremes, ties = _Extremes(reduction, length=length)(ids, rows)
    return extremes, jnp.maximum(ties, 1).astype(rows.dtype)


# The result moves with the mean of the entries that attain it.
@_with_ties.defjvp
def _with_ties_jvp(reduction: str, length: int, primals: Any, tangents: Any) -> Any:
    extremes, ties = _with_ties(reduction, length, *primals)
    (total,) = _Winners(length=length)(*primals, extremes, tangents[1])
    return (extremes, ties), (total / ties, jnp.zeros_like(ties))


@dataclass(frozen=True)
class _Softmax(_BySegment):
    def run(self, target: Target, *args: Array) -> Sequence[Array]:
        points, rows = self.points(*args), args[1]
        tops = select.run("bound_rows", target, points, rows)
        totals = select.run("sum_rows", target, points, formulas.power, (tops,), rows)
        return [select.run("map_rows", target, points, formulas.probability, (tops, totals), rows)]

    def jvp(self, args: Sequence[Array], tangents: Sequence[Any]) -> tuple[Any, Any]:
        results, slope = self(*args), _SoftmaxSlope(length=self.length, axis=self.axis)
        return results, slope(args[0], *results, ad.instantiate_zeros(tangents[1]))


@dataclass(frozen=True)
class _SoftmaxSlope(_BySegment):
    """y (t - sum(y t)) of a softmax y and a direction t, in which it is its own transpose."""

    def run(self, target: Target, *args: Array) -> Sequence[Array]:
        points, rows = self.points(*args[:2]), args[1:]
        means = select.run("sum_rows", target, points, formulas.weighted, (), *rows)
        call = formulas.weighted_deviation, (means,), *rows
        return [select.run("map_rows", target, points, *call)]

    def jvp(self, args: Sequence[Array], tangents: Sequence[Any]) -> tuple[Any, Any]:
        (ids, y, t), (y_dot, t_dot) = args, map(ad.instantiate_zeros, tangents[1:])
        zeros, axes = jnp.zeros(self.points(ids, y).shape, y.dtype), (self.axis,)

        def summed(x: Array) -> Array:
            return GatherSums(axes).apply([ids], ScatterSum(axes).apply([ids], zeros, x))

        t = jnp.where(y == 0, 0, t)
        through_y = y_dot * (t - summed(y * t)) - y * summed(y_dot * t)
        return self(*args), [self(ids, y, t_dot)[0] + through_y]

    def transpose(self, cotangents: Sequence[Any], args: Sequence[Any]) -> Sequence[Any]:
        return [None, None, *self(*args[:2], ad.instantiate_zeros(cotangents[0]))]


def softmax(length: int, ids: Array, rows: Array) -> Array:
    """It is 0 for rows that take no part, and in a segment of all -inf."""
    return _Softmax(length=length)(ids, rows)[0]
