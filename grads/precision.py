"""The rule for half precision: compute in float32, round once."""

from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from jax import Array

from grads.kernel import Target
from grads.xla_traits import WIDENS_BFLOAT16


def widened_dtype(dtype: np.dtype) -> np.dtype:
    """float32 for narrower floats; any other dtype unchanged."""
    is_narrow = jnp.issubdtype(dtype, jnp.floating) and dtype.itemsize < 4
    return np.dtype("float32") if is_narrow else dtype


def move_bits(target: Target, move: Callable[..., Array], x: Array, value: Array) -> Array:
    """`move(x, value)`, which only copies elements, without any detour through float32."""
    if not (WIDENS_BFLOAT16 and target.cpu and x.dtype == jnp.bfloat16):
        return move(x, value)
    return move(x.view("uint16"), value.view("uint16")).view(x.dtype)


def widen(x: Array) -> Array:
    return x.astype(widened_dtype(x.dtype))
