"""Logarithms of sums of exponentials, whole or running, whose derivatives take infinities."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.core import ShapedArray

from grads._core.kernel import Target
from grads._core.precision import widen, widened_dtype
from grads._rules.scans import AlongAxis, LinearInLast, like
from grads._rules.softmax import ExpSum, SumExponentials


@dataclass(frozen=True)
class _RunningExpSum(AlongAxis):
    def run(self, target: Target, *args: Array) -> Sequence[Array]:
        return self.scan(target, "exp_sum", *args, results=2)

    def result_types(self, *types: ShapedArray) -> Sequence[Any]:
        return [like(types[0], widened_dtype(types[0].dtype))] * 2


@dataclass(frozen=True)
class _DecayedSum(LinearInLast):
    """Of running peaks and terms: at j, the sum over i <= j of exp(peak[i] - peak[j]) * term[i]."""

    def run(self, target: Target, *args: Array) -> Sequence[Array]:
        return self.scan(target, "decayed_sum", *args, reverse=self.transposed)


@partial(jax.custom_jvp, nondiff_argnums=(0, 1))
def _tail(axis: int, is_running: bool, x: Array, sums: ExpSum) -> Array:
    return sums.tail


@_tail.defjvp
def _tail_jvp(axis: int, is_running: bool, primals: Any, tangents: Any) -> Any:
    x, sums = widen(primals[0]), primals[1]
    # Entries of +inf share the derivative, as equal large ones would; those of -inf get none.
    is_masked = x == -jnp.inf
    powers = jnp.exp(jnp.where(jnp.isinf(x), 0, x - sums.peak))
    terms = powers * jnp.where(is_masked, 0, widen(tangents[0]))
    moved = _DecayedSum(axis)(sums.peak, terms)[0] if is_running else terms.sum(axis, keepdims=True)
    return _tail(axis, is_running, *primals), moved


def _logarithm(axis: int, is_running: bool, x: Array) -> Array:
    kernel = _RunningExpSum(axis) if is_running else SumExponentials((axis,))
    sums = ExpSum(*kernel(lax.stop_gradient(x)))
    return (sums.peak + jnp.log1p(_tail(axis, is_running, x, sums))).astype(x.dtype)


def logsumexp(axis: int, x: Array) -> Array:
    """The axis is kept."""
    return _logarithm(axis, False, x)


def logcumsumexp(axis: int, x: Array) -> Array:
    return _logarithm(axis, True, x)
