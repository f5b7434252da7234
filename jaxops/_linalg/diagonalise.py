"""Cofactors and their derivative at any rank, from elimination with complete pivoting.

Row and column operations give X B Y = diag(d) with det X det Y = ±1. Under complete pivoting a
zero pivot means that nothing is left to eliminate, so X and Y stay moderate even when B is
singular. Then det(B + E) = ±det(diag(d) + X E Y), and the derivatives of det at a diagonal
matrix are products of the d with some left out, which exist at any rank.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxops._linalg.exponents import Wide, magnitude, multipliers
from jaxops._linalg.lanes import identity_like, positions, repeat
from jaxops._linalg.matmul import matmul

_State = tuple[Array, Array, Array, Array]
_NO_EXPONENT = -(2**30)  # stands for that of 0


class Diagonalised(NamedTuple):
    """X B Y = diag(pivots), where A = B * 2**shift and B's rows and columns have size 1."""

    x: Array
    y: Array
    pivots: Array
    sign: Array
    shift: Array

    @staticmethod
    def of(a: Array) -> "Diagonalised":
        rows = _top_exponent(Wide.of(a), -1)
        shift = rows + _top_exponent(Wide.of(a, -rows), -2)
        identity = identity_like(a)
        start = Wide(a, -shift).value(), identity, identity, jnp.ones_like(a[..., 0, 0])
        b, x, y_transposed, sign = repeat(a.shape[-1], _step, start)
        return Diagonalised(x, y_transposed.mT, _diagonal(b), sign, shift)

    def cofactor(self) -> Array:
        """That of diag(d) is diagonal, and holds the products of all pivots but one."""
        weights, top = self._products_without(identity_like(self.x) == 1)
        return self._restored(weights, top)

    def cofactor_tangent(self, e: Array) -> Array:
        """The derivative of the cofactor matrix along E.

        With F = X E Y and p[i, j] the product of all pivots but i and j, the second-order term
        of det(diag(d) + F) is the sum over i < j of p[i, j] (F[i, i] F[j, j] - F[i, j] F[j, i]).
        """
        is_diagonal = identity_like(self.x) == 1
        weights, top = self._products_without(~is_diagonal)
        f = matmul(self.x, Wide(e, -self.shift).value(), self.y)
        diagonal = matmul(weights, _diagonal(f)[..., None])
        return self._restored(jnp.where(is_diagonal, diagonal, -weights * f.mT), top)

    def _products_without(self, wanted: Array) -> tuple[Array, Array]:
        """At each wanted [i, j], the product of all pivots but i and j; and a shared exponent."""
        is_zero = self.pivots == 0
        factors = Wide.of(jnp.where(is_zero, 1, self.pivots))
        mantissa, exponent = (x[..., None, None] for x in factors.product(-1))
        is_pair = identity_like(self.x) == 0

        def left_out(x: Array, neutral: int) -> tuple[Array, Array]:
            return x[..., None], jnp.where(is_pair, x[..., None, :], neutral)

        zeros = is_zero.astype(jnp.int32)
        has_no_zero = jnp.add(*left_out(zeros, 0)) == zeros.sum(-1)[..., None, None]
        mantissa = mantissa / jnp.multiply(*left_out(factors.mantissa, 1))
        mantissa = jnp.where(wanted & has_no_zero, mantissa, 0)
        exponent = exponent - jnp.add(*left_out(factors.exponent, 0))
        top = _top_exponent(Wide(mantissa, exponent), (-2, -1))
        return Wide(mantissa, exponent - top).value(), top

    def _restored(self, cofactor: Array, exponent: Array) -> Array:
        """A's cofactor matrix, given that of diag(d) as `cofactor * 2**exponent`."""
        of_b = matmul(self.x.mT, cofactor, self.y.mT) * self.sign[..., None, None]
        whole_shift = _diagonal(self.shift).sum(-1, dtype=jnp.int32)[..., None, None]
        return Wide(of_b, exponent + whole_shift - self.shift).value()


def _diagonal(a: Array) -> Array:
    return jnp.where(positions(a, -2) == positions(a, -1), a, 0).sum(-1, dtype=a.dtype)


def _top_exponent(x: Wide, axis: int | tuple[int, int]) -> Array:
    """The largest exponent of the entries that are not 0; 0 if all are."""
    top = jnp.where(x.mantissa == 0, _NO_EXPONENT, x.exponent).max(axis, keepdims=True)
    return jnp.where(top == _NO_EXPONENT, 0, top)


def _step(k: Array, state: _State) -> _State:
    """Bring the largest entry left to [k, k], and clear the rest of its row and column."""
    b, x, y_transposed, sign = state
    sizes = jnp.where((positions(b, -2) >= k) & (positions(b, -1) >= k), magnitude(b), -1)
    row = lax.argmax(sizes.max(-1), b.ndim - 2, jnp.int32)
    column = lax.argmax(_exchanged(sizes, k, row)[..., k, :], b.ndim - 2, jnp.int32)
    b = _exchanged(_exchanged(b, k, row).mT, k, column).mT
    x, y_transposed = _exchanged(x, k, row), _exchanged(y_transposed, k, column)

    def cleared(by: Array, z: Array) -> Array:
        ratios = multipliers(by[..., k, None], by[..., k, k, None, None])
        return jnp.where(positions(z, -2) > k, z - ratios * z[..., k, None, :], z)

    sign = jnp.where((row == k) == (column == k), sign, -sign)
    return cleared(b, b), cleared(b, x), cleared(b.mT, y_transposed), sign


def _exchanged(a: Array, k: Array, row: Array) -> Array:
    index, row = positions(a[..., :1], -2), row[..., None, None]
    order = jnp.where(index == k, row, jnp.where(index == row, k, index))
    return jnp.take_along_axis(a, order, axis=-2, mode="promise_in_bounds")
