"""Exact scaling by powers of two, which keeps squares and long products in range."""

import math
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax


def magnitude(x: Array) -> Array:
    """A cheap measure of size that cannot overflow: the larger of |real| and |imaginary|."""
    return lax.max(lax.abs(x.real), lax.abs(x.imag)) if jnp.iscomplexobj(x) else lax.abs(x)


def exponent_of(x: Array) -> Array:
    """floor(log2 |x|), clipped so that 2 to that power and its reciprocal are normal numbers."""
    info = jnp.finfo(x.dtype)
    bits = lax.bitcast_convert_type(magnitude(x), np.dtype(f"int{info.bits}"))
    return _clipped((bits >> info.nmant).astype(jnp.int32) + (info.minexp - 1), x.dtype)


def power_of_two(exponent: Array, dtype: np.dtype) -> Array:
    """2**exponent, for an exponent in the range of `exponent_of`."""
    info = jnp.finfo(dtype)
    biased = (exponent - (info.minexp - 1)).astype(np.dtype(f"int{info.bits}"))
    return lax.bitcast_convert_type(biased << info.nmant, info.dtype)


def times_real(x: Array, factor: Array) -> Array:
    """`x * factor`, where a complex product would make NaN of an infinite part."""
    return lax.complex(x.real * factor, x.imag * factor) if jnp.iscomplexobj(x) else x * factor


def _clipped(exponent: Array, dtype: np.dtype) -> Array:
    least = np.int32(jnp.finfo(dtype).minexp)
    return lax.clamp(least, exponent, -least)


class ScaledFloat(NamedTuple):
    """The number mantissa * 2**exponent, whose range is all but unlimited."""

    mantissa: Array
    exponent: Array

    @staticmethod
    def of(x: Array, exponent: Array | int = 0) -> "ScaledFloat":
        own = exponent_of(x)
        return ScaledFloat(times_real(x, power_of_two(-own, x.dtype)), own + exponent)

    def times(self, other: "ScaledFloat") -> "ScaledFloat":
        return ScaledFloat.of(self.mantissa * other.mantissa, self.exponent + other.exponent)

    def product(self, axis: int) -> "ScaledFloat":
        one = ScaledFloat(jnp.ones((), self.mantissa.dtype), jnp.zeros((), jnp.int32))
        return lax.reduce(self, one, ScaledFloat.times, (axis % self.mantissa.ndim,))

    def sign_and_log(self) -> tuple[Array, Array]:
        """x / |x| and log |x|, or 0 and -inf for 0. Both have the mantissa's dtype."""
        size = abs(self.mantissa)
        logarithm = jnp.log(size) + self.exponent.astype(size.dtype) * math.log(2)
        return jnp.sign(self.mantissa), logarithm.astype(self.mantissa.dtype)


def ldexp(x: Array, exponent: Array) -> Array:
    """The float nearest x * 2**exponent. Three steps span the range, whatever the size of x."""
    for _ in range(3):
        step = _clipped(exponent, x.dtype)
        x, exponent = times_real(x, power_of_two(step, x.dtype)), exponent - step
    return x


def unit_factor(size: Array) -> Array:
    """The power of two that brings `size` near 1."""
    return power_of_two(-exponent_of(size), size.dtype)
