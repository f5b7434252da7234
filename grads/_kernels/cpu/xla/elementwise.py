"""sin, cos and rsqrt for the releases of XLA whose own are not vectorised."""

import math

import jax
import jax.numpy as jnp
from jax import Array, lax

# 1 / 2π in pieces of 28 bits and a remainder. A float32 times a piece is exact in float64.
_TURNS_PER_RADIAN_BITS = 0x28BE60DB9391054A7F09D5F47D4D377036D8A5664F10E4107F9458EA  # × 2**224
_PIECES = (
    *((_TURNS_PER_RADIAN_BITS >> 196 - 28 * k) % 2**28 / 2 ** (28 * (k + 1)) for k in range(5)),
    _TURNS_PER_RADIAN_BITS % 2**84 / 2**224,
)
# (sin(r) - r) / r³ as a polynomial in r² for |r| <= π/2, highest power first.
_SINE_TAIL = (2.60529071e-06, -0.000198093507, 0.00833306218, -0.166666594)


def sinusoid(x: Array, cosine: bool) -> Array:
    """sin or cos of float32, with no branch for huge arguments."""
    with jax.enable_x64(True):  # for this kernel's own arithmetic only
        wide = x.astype("float64")
        turns = jnp.zeros_like(wide)
        for piece in _PIECES:
            turns += wide * piece
            turns -= lax.round(turns, lax.RoundingMethod.TO_NEAREST_EVEN)
        if cosine:
            folded = 0.25 - abs(turns)
        else:
            folded = jnp.maximum(jnp.minimum(turns, 0.5 - turns), -0.5 - turns)
        angle = (folded * (2 * math.pi)).astype("float32")
    square = angle * angle
    tail = jnp.full_like(square, _SINE_TAIL[0])
    for coefficient in _SINE_TAIL[1:]:
        tail = tail * square + coefficient
    value = lax.clamp(jnp.float32(-1), angle + angle * square * tail, jnp.float32(1))
    return jnp.where(abs(x) < 2**-12, 1 if cosine else x, value)


def rsqrt(x: Array) -> Array:
    # The select changes no root; it keeps XLA from turning this back into its scalar rsqrt.
    # A maximum would too, but loses NaN when XLA fuses it into a sum.
    return 1 / jnp.where(x == 0, x, lax.sqrt(x))
