"""The normaliser of a softmax, and cross-entropy, with derivatives that store only the logits."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.custom_derivatives import SymbolicZero
from jax.interpreters import ad

from grads._core.kernel import BatchDims, Target, batch_first
from grads._core.precision import widen
from grads._kernels import select
from grads._kernels.reference.softmax import Slope, logit_gradient
from grads._rules.extremes import Reduction
from grads._rules.indexing.points import Gather


class ExpSum(NamedTuple):
    """The exponentials of a row add up to `exp(peak) * (1 + tail)`. Rules hold both constant."""

    peak: Array
    tail: Array


@dataclass(frozen=True)
class SumExponentials(Reduction):
    makes_nan = False  # an ignored row may hold anything

    def run(self, target: Target, *args: Array) -> Sequence[Array]:
        return select.run("exp_sum", target, *self.axes, args[0])


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def _tail(axis: int, x: Array, sums: ExpSum) -> Array:
    """The sum of `exp(x - peak)`, less 1."""
    return sums.tail


@_tail.defjvp
def _tail_jvp(axis: int, primals: Any, tangents: Any) -> Any:
    x, sums = primals
    return _tail(axis, x, sums), (jnp.exp(x - sums.peak) * tangents[0]).sum(axis, keepdims=True)


@jax.custom_jvp
def _expm1_at_zero(x: Array) -> Array:
    return jnp.zeros_like(x)


_expm1_at_zero.defjvps(lambda x_dot, result, x: (1 + result) * x_dot)


def _slope(shifted: Array, tail: Array, wanted: Any, mass: Any, others: Any) -> Array:
    """`mass * softmax - wanted`, where `others` is `mass - wanted`; with no cancellation near 1."""
    share = mass / (1 + tail)
    at_peak = others + share * (_expm1_at_zero(shifted) - tail)
    return jnp.where(shifted == 0, at_peak, share * jnp.exp(shifted) - wanted)


def cross_entropy(x: Array, label: Array, counts: Array, axis: int, smoothing: float) -> Array:
    """The loss of each row that `counts`, and 0 for the others. The axis is kept.

    `label` holds a valid class for each row, or probabilities, which are smoothed already.
    """
    peak, tail = SumExponentials((axis,))(lax.stop_gradient(x))
    sums = ExpSum(jnp.where(counts, peak, 0), jnp.where(counts, tail, 0))
    if label.dtype.kind == "i":
        return _with_class(axis, smoothing, x, jnp.where(counts, label, -1), sums)
    return _with_probabilities(axis, widen(x), label, sums)


def _picked(axis: int, x: Array, label: Array) -> Array:
    return widen(Gather((axis,), in_bounds=True).apply([jnp.maximum(label, 0)], x))


@partial(jax.custom_jvp, nondiff_argnums=(0, 1))
def _with_class(axis: int, smoothing: float, x: Array, label: Array, sums: ExpSum) -> Array:
    gap = sums.peak - _picked(axis, x, label)
    if smoothing:
        mean_gap = (sums.peak - widen(x)).mean(axis, keepdims=True)
        gap = mean_gap if smoothing == 1 else (1 - smoothing) * gap + smoothing * mean_gap
    return jnp.where(label < 0, 0, gap + jnp.log1p(sums.tail))


@_with_class.defjvp
def _with_class_jvp(axis: int, smoothing: float, primals: Any, tangents: Any) -> Any:
    x, label, sums = primals
    tail = _tail(axis, jnp.where(label < 0, -jnp.inf, widen(x)), sums)
    shifted = jnp.where(label < 0, 0, _picked(axis, x, label) - sums.peak)
    spread = jnp.full_like(tail, smoothing) / x.shape[axis]
    at_label = _slope(shifted, tail, 1 - smoothing + spread, 1, smoothing - spread)
    slope = Slope(label, sums.peak, 1 / (1 + tail), spread, at_label)
    return _with_class(axis, smoothing, *primals), _AlongSlope((axis,))(x, *slope, tangents[0])[0]


@dataclass(frozen=True)
class _AlongSlope(Reduction):
    """Takes the logits, their `Slope` and a tangent; or, if `transposed`, a cotangent.

    As a kernel, it keeps the backward pass from storing the softmax.
    """

    transposed: bool = False

    def run(self, target: Target, *args: Array) -> Sequence[Array]:
        if not self.transposed:
            return self._plainly(*args)
        x, *slope, cotangent = args
        return [select.run("logit_gradient", target, *self.axes, Slope(*slope), cotangent, x)]

    def _plainly(self, x: Array, *rest: Array) -> Sequence[Array]:
        (axis,), slope, vector = self.axes, Slope(*rest[:-1]), rest[-1]
        if self.transposed:
            return [logit_gradient(axis, slope, vector, x)]
        moved = (slope.of(axis, x) * widen(vector)).sum(axis, keepdims=True)
        return [jnp.where(slope.label < 0, 0, moved)]

    def batch(self, args: Sequence[Array], dims: BatchDims) -> tuple[Sequence[Array], BatchDims]:
        size, leading = batch_first(args, dims)
        whole = [jnp.broadcast_to(x, (size, *x.shape[1:])) for x in leading]
        return super().batch(whole, (0,) * len(args))

    def jvp(self, args: Sequence[Array], tangents: Sequence[Any]) -> tuple[Any, Any]:
        moving = [k for k, tangent in enumerate(tangents) if not isinstance(tangent, ad.Zero)]

        def of_moving(*given: Array) -> Sequence[Array]:
            replaced = dict(zip(moving, given, strict=True))
            return self._plainly(*(replaced.get(*arg) for arg in enumerate(args)))

        return jax.jvp(of_moving, [args[k] for k in moving], [tangents[k] for k in moving])

    def transpose(self, cotangents: Sequence[Any], args: Sequence[Any]) -> Sequence[Any]:
        other = replace(self, transposed=not self.transposed)
        return [None] * (len(args) - 1) + other(*args[:-1], ad.instantiate_zeros(cotangents[0]))


def _surprise(x: Array, label: Array, peak: Array, tail: Array) -> Array:
    """Minus the log-softmax. A logit of -inf that has no probability costs nothing."""
    return jnp.where((label == 0) & (x == -jnp.inf), 0, peak - x) + jnp.log1p(tail)


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def _with_probabilities(axis: int, x: Array, label: Array, sums: ExpSum) -> Array:
    return (label * _surprise(x, label, *sums)).sum(axis, keepdims=True)


def _with_probabilities_jvp(axis: int, primals: Any, tangents: Any) -> Any:
    x, label, sums = primals
    x_dot, label_dot, _ = tangents
    tail, mass = _tail(axis, x, sums), label.sum(axis, keepdims=True)
    moved = jnp.zeros_like(x)
    if not isinstance(x_dot, SymbolicZero):
        moved += _slope(x - sums.peak, tail, label, mass, mass - label) * x_dot
    if not isinstance(label_dot, SymbolicZero):
        moved += _surprise(x, label, sums.peak, tail) * label_dot
    return _with_probabilities(axis, *primals), moved.sum(axis, keepdims=True)


_with_probabilities.defjvp(_with_probabilities_jvp, symbolic_zeros=True)
