"""The dtype families that ops accept, by name and in the order that tables show them."""

import jax.numpy as jnp
import numpy as np

BOOL = ("bool",)
INTEGER = ("int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64")
FLOAT = ("float16", "bfloat16", "float32", "float64")
COMPLEX = ("complex64", "complex128")
INEXACT = FLOAT + COMPLEX
NUMBER = INTEGER + INEXACT
REAL = BOOL + INTEGER + FLOAT
ALL = BOOL + NUMBER
# For ops that only move data. "key" stands for every kind of PRNG key.
STORAGE = ("int4", "uint4", *(name for name in dir(jnp) if name.startswith("float8_")), "key")
MOVABLE = ALL + STORAGE


def inexact_dtype(dtype: np.dtype) -> np.dtype:
    """The dtype of a result that cannot be an integer: as in jax.numpy, 64 bits keep 64 bits."""
    if jnp.issubdtype(dtype, jnp.inexact):
        return dtype
    return np.dtype("float64" if dtype.itemsize == 8 else "float32")
