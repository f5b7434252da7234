"""The rule for half precision: compute in float32, round once."""

import jax.numpy as jnp
import numpy as np
from jax import Array


def widened_dtype(dtype: np.dtype) -> np.dtype:
    """float32 for narrower floats; any other dtype unchanged."""
    is_narrow = jnp.issubdtype(dtype, jnp.floating) and dtype.itemsize < 4
    return np.dtype("float32") if is_narrow else dtype


def widen(x: Array) -> Array:
    return x.astype(widened_dtype(x.dtype))
