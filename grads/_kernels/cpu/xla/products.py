"""A product's derivative in one pass, where it may divide."""

import jax.numpy as jnp
from jax import Array, lax

from grads._core.powers_of_two import ScaledFloat, ldexp
from grads._core.precision import widen
from grads._kernels.reference import products
from grads._kernels.reference.dispatch import Dispatch


def other_factors(run: Dispatch, axis: int, total: ScaledFloat, weight: Array, x: Array) -> Array:
    mantissa, exponent = total.times(ScaledFloat.of(weight))
    exponent = jnp.where(mantissa == 0, 0, exponent)
    # With half the exponent on each side of the division, no step leaves the range needlessly.
    head = ldexp(mantissa, exponent >> 1)
    rest = ldexp(jnp.ones_like(mantissa), exponent - (exponent >> 1))
    return lax.cond(
        (jnp.isfinite(total.mantissa) & (total.mantissa != 0)).all(),
        lambda: (head / widen(x) * rest).astype(x.dtype),
        lambda: products.other_factors(run, axis, total, weight, x).astype(x.dtype),
    )
