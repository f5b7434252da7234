"""The matrix exponential: halve A until it is small, sum Taylor's series, and square back.

The result is held as D + E, where D is diagonal and starts as I. Adding the two would round away
the small entries of a matrix that its large ones had halved many times. An entry of D moves into
E once that has grown beside it, so that a decaying exponential keeps its digits too.
"""

import math
from functools import reduce

import jax
import jax.numpy as jnp
from jax import Array, lax

from grads._core.powers_of_two import exponent_of, ldexp, magnitude
from grads._kernels.reference.dispatch import Dispatch
from grads._kernels.reference.linalg import matrices as mx

LARGEST_NORM = 1 / 2
DEGREES = {32: 9, 64: 15}  # by a float's bits: at that norm, the derivative's series has converged
SHRUNK = 2.0**-20  # keeps the sum of a row in range


def exponential(run: Dispatch, a: Array, *direction: Array) -> Array:
    """exp(A), or its derivative along a direction."""
    norm = (magnitude(a) * SHRUNK).sum(-1, keepdims=True).max(-2, keepdims=True)
    halvings = jnp.maximum(exponent_of(norm) + 1 - int(math.log2(LARGEST_NORM * SHRUNK)), 0)
    halvings = jnp.where(jnp.isfinite(norm), halvings, 0)
    small = [ldexp(a, -halvings), *direction]
    is_diagonal = mx.iota_like(a, -2) == mx.iota_like(a, -1)

    def multiply(left: list[Array], right: list[Array]) -> list[Array]:
        """Each is a matrix, and then its derivative if one is wanted."""
        slopes = zip(left[1:], right[1:], strict=True)
        changes = [run.matmul(dx, right[0]) + run.matmul(left[0], dy) for dx, dy in slopes]
        return [run.matmul(left[0], right[0]), *changes]

    # Horner's rule in A³, after Paterson and Stockmeyer.
    powers = [small, multiply(small, small)]
    powers.append(multiply(powers[1], small))

    def terms_after(k: int) -> list[Array]:
        weights = [1 / math.factorial(k + step) for step in (1, 2, 3)]
        return [reduce(jnp.add, map(jnp.multiply, weights, xs)) for xs in zip(*powers, strict=True)]

    last = DEGREES[jnp.finfo(a.dtype).bits] - 3
    e = terms_after(last)
    for k in reversed(range(0, last, 3)):
        e = jax.tree.map(jnp.add, terms_after(k), multiply(powers[2], e))

    def square(state: tuple[Array, Array, list[Array]]) -> tuple[Array, Array, list[Array]]:
        due, ones, e = state
        first, *slope = (x * (ones + ones.mT) + y for x, y in zip(e, multiply(e, e), strict=True))
        # The direction is halved only now, so its own scale does not matter.
        squares = [first, *(x / 2 for x in slope)]
        first, *slope = (jnp.where(due > 0, *pair) for pair in zip(squares, e, strict=True))
        moved = jnp.where(magnitude(jnp.diagonal(first, 0, -2, -1))[..., None] > 0.5, ones, 0)
        return due - 1, ones - moved, [first + jnp.where(is_diagonal, moved, 0), *slope]

    start = halvings, jnp.ones_like(norm * a.real[..., :1]), e
    _, ones, e = lax.while_loop(lambda state: (state[0] > 0).any(), square, start)
    return e[1] if direction else e[0] + jnp.where(is_diagonal, ones, 0)
