"""A softmax's sum of exponentials, and the gradient of its cross-entropy with a class."""

from collections.abc import Sequence
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from grads._core.points import positions_along
from grads._core.precision import widen


def exp_sum(axis: int, x: Array) -> Sequence[Array]:
    """`peak` and `tail` such that the sum is `exp(peak) * (1 + tail)`. A NaN shows in the tail."""
    x = widen(x)
    peak = x.max(axis, keepdims=True)
    is_peak = x == peak
    rest = jnp.where(is_peak, 0, jnp.exp(x - peak)).sum(axis, keepdims=True)
    return peak, rest + (is_peak.astype(x.dtype).sum(axis, keepdims=True) - 1)


class Slope(NamedTuple):
    """In each row, `share * exp(x - peak) - offset`, but `at_label` there; 0 if the label is -1."""

    label: Array
    peak: Array
    share: Array
    offset: Array
    at_label: Array

    def of(self, axis: int, x: Array) -> Array:
        is_label = positions_along(axis, x.ndim, x.shape[axis]) == self.label
        shifted = jnp.where(self.label < 0, 0, widen(x) - self.peak)
        others = jnp.where(self.label < 0, 0, self.share * jnp.exp(shifted) - self.offset)
        return jnp.where(is_label, self.at_label, others)


def logit_gradient(axis: int, slope: Slope, cotangent: Array, x: Array) -> Array:
    return (slope.of(axis, x) * jnp.where(slope.label < 0, 0, cotangent)).astype(x.dtype)
