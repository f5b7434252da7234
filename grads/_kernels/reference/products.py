"""A product that stays in range on the way, and its derivative by each factor."""

import jax.numpy as jnp
from jax import Array

from grads._core.powers_of_two import ScaledFloat, ldexp
from grads._core.precision import widen
from grads._core.scan_steps import Scan
from grads._kernels.reference.dispatch import Dispatch


def as_scaled(mantissa: Array, exponent: Array) -> ScaledFloat:
    """From a scan's pair of floats. Beyond the bound, every result is 0 or infinite."""
    return ScaledFloat(mantissa, jnp.clip(exponent, -(2**29), 2**29).astype("int32"))


def product(run: Dispatch, axis: int, x: Array) -> ScaledFloat:
    """The axis is kept."""
    _, *before = run("scan", Scan("product", axis, results=3), x)
    last = (*[slice(None)] * axis, slice(-1, None))
    return as_scaled(*(field[last] for field in before)).times(ScaledFloat.of(widen(x[last])))


def other_factors(run: Dispatch, axis: int, total: ScaledFloat, weight: Array, x: Array) -> Array:
    """`weight` times the product of all factors but each one. A weight of 0 gives 0."""
    before, after = (
        as_scaled(*run("scan", Scan("product", axis, reverse, results=3), x)[1:])
        for reverse in (False, True)
    )
    return jnp.where(weight == 0, 0, ldexp(*before.times(after).times(ScaledFloat.of(weight))))
