"""The kernel of inv, det and slogdet, which gets all that is wanted from one factorisation."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import jax
import jax.numpy as jnp
from jax import Array, lax

from grads._core.kernel import Target
from grads._core.powers_of_two import Wide, magnitude
from jaxops._linalg.batch import MatrixKernel, batch_last, is_vectorised
from jaxops._linalg.diagonalise import Diagonalised
from jaxops._linalg.expansion import LARGEST_EXPANDED, Expansion, is_expanded
from jaxops._linalg.exponents import column_drop
from jaxops._linalg.lanes import identity_like
from jaxops._linalg.packed import PackedLU
from jaxops._linalg.unrolled import LARGEST_UNROLLED, UnrolledLU


@dataclass(frozen=True)
class Eliminate(MatrixKernel):
    """The named scalar of each matrix (two for slogdet), then the named matrix."""

    scalar: Literal["det", "slogdet", None] = None
    matrix: Literal["inverse", "inverse_transposed", "cofactor", None] = None

    def run(self, target: Target, *args: Array) -> Sequence[Array]:
        (a,) = args
        if is_expanded(target, LARGEST_EXPANDED, a):
            with jax.enable_x64(True):  # for this kernel's own arithmetic only
                minors = Expansion(a)
                names = filter(None, (self.scalar, self.matrix))
                return jax.tree.leaves([getattr(minors, name)() for name in names])
        if is_vectorised(target, LARGEST_UNROLLED, a):
            results = batch_last(target, self._unrolled, a)
        else:
            factors = PackedLU.of(target, a)
            inverse = [factors.inverse(target, self.matrix != "inverse")] if self.matrix else []
            results = [*factors.determinant(), *inverse]
        determinant, matrices = Wide(*results[:2]), results[2:]
        if self.matrix == "cofactor":
            matrices = [_cofactor(a, determinant, *matrices)]
        if self.scalar == "slogdet":
            return [*determinant.sign_and_log(), *matrices]
        return [determinant.value(), *matrices] if self.scalar else matrices

    def _unrolled(self, a: Array) -> Sequence[Array]:
        factors = UnrolledLU(a)
        if not self.matrix:
            return factors.determinant()
        inverse = factors.inverse(identity_like(a, 0))
        oriented = inverse if self.matrix == "inverse" else inverse.swapaxes(0, 1)
        return [*factors.determinant(), oriented]


def _cofactor(a: Array, determinant: Wide, inverse_transposed: Array) -> Array:
    """det(A) A⁻ᵀ, or where A⁻ᵀ may be out of range, the result of a slower method.

    The product is accurate however near A is to singular: both factors come from one LU, so the
    error in a tiny pivot cancels.
    """
    mantissa, exponent = (x[..., None, None] for x in determinant)

    def is_in_range() -> Array:  # a huge entry of A can make entries of the inverse underflow
        return jnp.isfinite(inverse_transposed) & (column_drop(magnitude(a)) == 0)

    def product() -> Array:  # a quarter of the mantissa is under 1, so this cannot overflow
        return Wide(inverse_transposed * (mantissa / 4), exponent + 2).value()

    def mended() -> Array:
        is_sound = is_in_range().all((-2, -1), keepdims=True)
        return jnp.where(is_sound, product(), Diagonalised.of(a).cofactor())

    return lax.cond(is_in_range().all(), product, mended)
