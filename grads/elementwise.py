"""sin, cos and rsqrt with their derivatives, in forms that XLA vectorises and fuses on CPU."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jax import Array, lax

from grads.kernel import Kernel, Target
from grads.precision import widen
from grads.xla_traits import SCALAR_MATH

# 1 / 2π in pieces of 28 bits and a remainder. A float32 times a piece is exact in float64.
_TURNS_PER_RADIAN_BITS = 0x28BE60DB9391054A7F09D5F47D4D377036D8A5664F10E4107F9458EA  # × 2**224
_PIECES = (
    *((_TURNS_PER_RADIAN_BITS >> 196 - 28 * k) % 2**28 / 2 ** (28 * (k + 1)) for k in range(5)),
    _TURNS_PER_RADIAN_BITS % 2**84 / 2**224,
)
# (sin(r) - r) / r³ as a polynomial in r² for |r| <= π/2, highest power first.
_SINE_TAIL = (2.60529071e-06, -0.000198093507, 0.00833306218, -0.166666594)
# Up to here cosh and sinh fit float32. From half of it on, both are exp / 2 even in float64.
_MAX_PLAIN_EXPONENT = 80


@dataclass(frozen=True)
class _Wave(Kernel):
    """sin or cos of float32, with no branch for huge arguments."""

    cosine: bool

    def run(self, target: Target, *args: Array) -> Sequence[Array]:
        (x,) = args
        if not (target.cpu and SCALAR_MATH):
            return [lax.cos(x) if self.cosine else lax.sin(x)]
        with jax.enable_x64(True):  # for this kernel's own arithmetic only
            wide = x.astype("float64")
            turns = jnp.zeros_like(wide)
            for piece in _PIECES:
                turns += wide * piece
                turns -= lax.round(turns, lax.RoundingMethod.TO_NEAREST_EVEN)
            if self.cosine:
                folded = 0.25 - abs(turns)
            else:
                folded = jnp.maximum(jnp.minimum(turns, 0.5 - turns), -0.5 - turns)
            angle = (folded * (2 * math.pi)).astype("float32")
        square = angle * angle
        tail = jnp.full_like(square, _SINE_TAIL[0])
        for coefficient in _SINE_TAIL[1:]:
            tail = tail * square + coefficient
        wave = lax.clamp(jnp.float32(-1), angle + angle * square * tail, jnp.float32(1))
        return [jnp.where(abs(x) < 2**-12, 1 if self.cosine else x, wave)]


@dataclass(frozen=True)
class _ComplexSinCos(Kernel):
    """sin(a + bi) = sin a cosh b + i cos a sinh b, and cos likewise.

    cosh b and sinh b overflow before these products do, so large ones come as two factors.
    """

    cosine: bool

    def run(self, target: Target, *args: Array) -> Sequence[Array]:
        a, b = args[0].real, args[0].imag
        is_large = abs(b) > _MAX_PLAIN_EXPONENT
        b = jnp.where(is_large, b / 2, b)
        up, down = lax.expm1(b), lax.expm1(-b)
        cosh, sinh = (up + down) / 2 + 1, (up - down) / 2
        rest = jnp.where(is_large, jnp.maximum(up, down), 1)

        def product(circular: Array, hyperbolic: Array) -> Array:
            return jnp.where(
                circular == 0, circular * jnp.sign(hyperbolic), circular * hyperbolic * rest
            )

        real, imag = (cos(a), -sin(a)) if self.cosine else (sin(a), cos(a))
        return [lax.complex(product(real, cosh), product(imag, sinh))]


def _wave(x: Array, cosine: bool) -> Array:
    if x.dtype.kind == "c":
        return _ComplexSinCos(cosine)(x)[0]
    wide = widen(x)
    if wide.dtype != "float32":
        return lax.cos(x) if cosine else lax.sin(x)
    return _Wave(cosine)(wide)[0].astype(x.dtype)


@jax.custom_jvp
def sin(x: Array) -> Array:
    return _wave(x, cosine=False)


@jax.custom_jvp
def cos(x: Array) -> Array:
    return _wave(x, cosine=True)


def sin_grad(x: Array, out_grad: Array) -> Array:
    """The cotangent of `x` in `sin(x)`.

    >>> sin_grad(jnp.zeros(1), jnp.array([3.0])).tolist()
    [3.0]
    """
    return out_grad * cos(x)


def cos_grad(x: Array, out_grad: Array) -> Array:
    """The cotangent of `x` in `cos(x)`.

    >>> cos_grad(jnp.array([np.pi / 2]), jnp.array([3.0])).tolist()
    [-3.0]
    """
    return out_grad * -sin(x)


# An elementwise derivative is its own transpose, so one function serves both modes.
sin.defjvps(lambda tangent, _, x: sin_grad(x, tangent))
cos.defjvps(lambda tangent, _, x: cos_grad(x, tangent))


@dataclass(frozen=True)
class _Rsqrt(Kernel):
    def run(self, target: Target, *args: Array) -> Sequence[Array]:
        (x,) = args
        if not (target.cpu and SCALAR_MATH) or x.dtype.kind == "c":
            return [lax.rsqrt(x)]
        # The select changes no root; it keeps XLA from turning this back into its scalar rsqrt.
        # A maximum would too, but loses NaN when XLA fuses it into a sum.
        return [1 / jnp.where(x == 0, x, lax.sqrt(x))]


@jax.custom_jvp
def rsqrt(x: Array) -> Array:
    return _Rsqrt()(widen(x))[0].astype(x.dtype)


def rsqrt_grad(out: Array, out_grad: Array) -> Array:
    """The cotangent of `x`, given `out = rsqrt(x)`.

    >>> rsqrt_grad(jnp.array([0.5]), jnp.array([1.0])).tolist()
    [-0.0625]
    """
    root = widen(out)
    return (widen(out_grad) * (-0.5 * root * root * root)).astype(out_grad.dtype)


rsqrt.defjvps(lambda tangent, out, x: rsqrt_grad(out, tangent))
