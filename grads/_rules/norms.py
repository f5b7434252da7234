"""Norms that neither overflow nor underflow, and whose gradient at 0 is 0."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from grads._core.kernel import Target
from grads._core.powers_of_two import times_real
from grads._kernels import select
from grads._kernels.reference.reductions import Axes, real_inner
from grads._rules.extremes import Reduction
from grads._rules.linalg.undefined import reciprocal, undefined_at


@dataclass(frozen=True)
class _ScaledNorm(Reduction):
    p: float

    def run(self, target: Target, *args: Array) -> Sequence[Array]:
        return select.run("scaled_norm", target, *args, self.axes, self.p)


@partial(jax.custom_jvp, nondiff_argnums=(0, 1))
def norm_and_unit(p: float, axes: Axes, x: Array) -> tuple[Array, Array, Array]:
    """‖x‖ over `axes`, which are kept; then x / ‖x‖ and 1 / ‖x‖, which are 0 where ‖x‖ is.

    The last is not finite if the slice is not.
    """
    size, scale = _ScaledNorm(axes, p)(x)
    inverse = jnp.where(size < jnp.inf, reciprocal(size) * scale, size)
    return size / scale, times_real(x, scale) / jnp.where(size == 0, jnp.inf, size), inverse


@norm_and_unit.defjvp
def _norm_and_unit_jvp(p: float, axes: Axes, primals: Any, tangents: Any) -> tuple[Any, Any]:
    results, (dx,) = norm_and_unit(p, axes, *primals), tangents
    # A slice that is not finite stays out of the products, so that a zero cotangent stays zero.
    is_bad = ~jnp.isfinite(results[2])
    x, unit, inverse = (jnp.where(is_bad, 0, y) for y in (*primals, *results[1:]))
    growth = real_inner(_slope(p, axes, x, unit), dx, axes)
    changes = growth, (dx - unit * growth) * inverse, -(growth * inverse) * inverse
    return results, tuple(undefined_at(is_bad, change) for change in changes)


def _slope(p: float, axes: Axes, x: Array, unit: Array) -> Array:
    if p == 2:
        return unit
    is_flat = (x == 0) | (p == 0) | (unit == 0) & (p != 1)
    x, unit = jnp.where(is_flat, 1, x), jnp.where(is_flat, 1, unit)
    sign = jnp.where(is_flat, 0, x / abs(x) if jnp.iscomplexobj(x) else jnp.sign(x))
    if not math.isinf(p):
        return sign if p == 1 else sign * abs(unit) ** (p - 1)
    size = jnp.where(is_flat, -p, abs(lax.stop_gradient(x)))
    is_tied = size == (jnp.max if p > 0 else jnp.min)(size, axes, keepdims=True)
    return jnp.where(is_tied, sign, 0) / is_tied.sum(axes, size.dtype, keepdims=True)
