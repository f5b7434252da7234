"""What one library made of one call, and the cotangent that every library is given."""

from dataclasses import dataclass, field

import jax.numpy as jnp
import numpy as np

from jaxops import linalg


@dataclass
class Outcome:
    """Arrays are NumPy's. Complex gradients follow JAX's convention."""

    results: list = field(default_factory=list)
    gradients: list = field(default_factory=list)  # one for each float operand
    error: str = ""  # an exception, a crash or a hang
    gradient_error: str = ""  # the same, in the backward pass

    @property
    def died(self):
        return self.error.startswith(("crash", "hang"))


def is_float(array):
    return jnp.issubdtype(array.dtype, jnp.inexact)


def as_list(result):
    return list(result) if isinstance(result, tuple | list) else [result]


def cotangents(results, seed):
    """Random non-zero multiples of 1/64, which every float dtype holds exactly."""
    rng = np.random.default_rng(seed)
    drawn = []
    for result in results:
        shape = (2, *result.shape)
        real, imag = rng.integers(1, 129, shape) * rng.choice([-1, 1], shape) / 64
        drawn.append(
            np.asarray(real + 1j * imag if result.dtype.kind == "c" else real, result.dtype)
        )
    return drawn


def function_of(library, name):
    """The op `name` of jaxops or Paddle, from whichever module has it."""
    if name in linalg.__all__:
        return getattr(library.linalg, name)
    if hasattr(library, name):
        return getattr(library, name)
    return getattr(library.geometric if "segment" in name else library.nn.functional, name)
