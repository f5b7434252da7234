"""The tangents and cotangents that a check uses."""

import jax.numpy as jnp
import numpy as np

from jaxops.testing._layout import Floats, Slot, signed_uniform
from jaxops.testing._problem import Problem

MAX_BASIS = 256  # real coordinates on one side of a Jacobian that is checked entry by entry
MAX_JACOBIAN = 2**20

CONSTANT_ROW = 2
ROW_NAMES = ("random", "random", "constant", "weighted random")


def has_small_jacobian(problem: Problem) -> bool:
    columns = sum(slot.size for slot in problem.inputs)
    return columns <= MAX_BASIS and columns * problem.value.size <= MAX_JACOBIAN


def dense_rows(slot: Slot, weights: Floats, rng: np.random.Generator) -> Floats:
    """Four directions, exact in the slot's dtype and so in every wider one.

    No entry of the two random ones is small, so no wrong entry of the Jacobian can hide. The
    constant one makes sums grow, which shows accumulation in too narrow a dtype. The weighted one
    gives an equal say to entries of very different size.
    """
    rows = signed_uniform(rng, (len(ROW_NAMES), slot.size))
    rows[CONSTANT_ROW] = 0.625
    # Anything smaller could underflow inside a rule.
    smallest = np.sqrt(float(jnp.finfo(slot.dtype).tiny))
    rows[-1] *= np.maximum(weights / weights.max(), smallest)
    return slot.rounded(rows)
