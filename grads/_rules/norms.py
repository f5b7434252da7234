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


@partial(jax.custom_jvp, nondiff_argnums=(0, 1, 2))
def norm_and_unit(p: float, axes: Axes, least: float, x: Array) -> tuple[Array, Array, Array]:
    """‖x‖ over `axes`, which are kept; then x and 1 over max(‖x‖, least), or 0 where that is 0.

    The last is not finite if the slice is not.
    """
    size, scale = _ScaledNorm(axes, p)(x)
    divisor = jnp.maximum(size, least * scale)
    inverse = jnp.where(size / scale < least, 1 / (least or 1), reciprocal(size) * scale)
    unit = times_real(x, scale) / jnp.where(divisor == 0, jnp.inf, divisor)
    return size / scale, unit, jnp.where(size < jnp.inf, inverse, size)


@norm_and_unit.defjvp
def _norm_and_unit_jvp(p: float, axes: Axes, least: float, primals: Any, tangents: Any) -> Any:
    norm, unit, inverse = results = norm_and_unit(p, axes, least, *primals)
    slope, (dx,) = _slope(p, axes, primals[0], unit), tangents
    # A slice that is not finite stays out of the product, so that a zero cotangent stays zero.
    is_bad = ~jnp.isfinite(inverse)
    growth = undefined_at(is_bad, real_inner(jnp.where(is_bad, 0, slope), dx, axes))
    relative = jnp.where(norm < least, 0, real_inner(slope, dx, axes)) * inverse
    return results, (growth, dx * inverse - unit * relative, -relative * inverse)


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
