"""The rule for half precision: compute in float32, round once."""

import jax.numpy as jnp
import numpy as np
from jax import Array


def widened_dtype(dtype: np.dtype) -> np.dtype:
    """float32 for float16 and bfloat16; any other dtype unchanged."""
    return np.dtype("float32") if dtype in (jnp.float16, jnp.bfloat16) else dtype


def widen(x: Array) -> Array:
    return x.astype(widened_dtype(x.dtype))
