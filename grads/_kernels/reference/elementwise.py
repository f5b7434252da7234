"""sin and cos."""

import jax.numpy as jnp
from jax import Array, lax

# Up to here cosh and sinh fit float32. From half of it on, both are exp / 2 even in float64.
_MAX_PLAIN_EXPONENT = 80


def sinusoid(x: Array, cosine: bool) -> Array:
    if x.dtype.kind == "c":
        return _of_complex(x.real, x.imag, cosine)
    return lax.cos(x) if cosine else lax.sin(x)


def _of_complex(a: Array, b: Array, cosine: bool) -> Array:
    """sin(a + bi) = sin a cosh b + i cos a sinh b, and cos likewise.

    cosh b and sinh b overflow before these products do, so large ones come as two factors.
    """
    is_large = abs(b) > _MAX_PLAIN_EXPONENT
    b = jnp.where(is_large, b / 2, b)
    up, down = lax.expm1(b), lax.expm1(-b)
    cosh, sinh = (up + down) / 2 + 1, (up - down) / 2
    rest = jnp.where(is_large, jnp.maximum(up, down), 1)

    def product(circular: Array, hyperbolic: Array) -> Array:
        zero = circular * jnp.sign(hyperbolic)
        return jnp.where(circular == 0, zero, circular * hyperbolic * rest)

    real, imag = (lax.cos(a), -lax.sin(a)) if cosine else (lax.sin(a), lax.cos(a))
    return lax.complex(product(real, cosh), product(imag, sinh))
