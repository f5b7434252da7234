"""Broadcasting whose adjoint sums in float32."""

import jax.numpy as jnp
from jax import Array

from grads._core.precision import widen


def broadcast(x: Array, shape: tuple[int, ...]) -> Array:
    if x.shape == shape:
        return x
    return jnp.broadcast_to(widen(x), shape).astype(x.dtype)
