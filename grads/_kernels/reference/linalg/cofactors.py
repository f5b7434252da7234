"""Cofactors and their derivatives at any rank, from elimination with complete pivoting.

Row and column operations give X B Y = diag(d) with det X det Y = ±1. Under complete pivoting a
zero pivot means that nothing is left to eliminate, so X and Y stay moderate even when B is
singular. Then det(B + E) = ±det(diag(d) + X E Y), and the derivatives of det at a diagonal
matrix are products of the d with some left out, which exist at any rank.
"""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from grads._core.powers_of_two import ScaledFloat, ldexp, magnitude
from grads._kernels.reference.dispatch import Dispatch
from grads._kernels.reference.linalg import matrices as mx

_State = tuple[Array, Array, Array, Array]
_NO_EXPONENT = -(2**30)  # stands for that of 0


class Diagonalised(NamedTuple):
    """X B Y = diag(pivots), where A = B * 2**shift and B has size 1."""

    run: Dispatch
    x: Array
    y: Array
    pivots: Array
    sign: Array
    shift: Array

    @staticmethod
    def of(run: Dispatch, a: Array, slack: int = 0) -> "Diagonalised":
        """Rows and columns are raised until B's scales together span at most 2**slack."""
        top = _top_exponent(ScaledFloat.of(a), (-2, -1))
        rows = _top_exponent(ScaledFloat.of(a), -1, top)
        columns = _top_exponent(ScaledFloat.of(a, -rows), -2)
        spare = jnp.maximum(slack - (top - rows.min(-2, keepdims=True)), 0)
        shift = jnp.minimum(rows + slack, top) + jnp.minimum(columns + spare, 0)
        identity = mx.identity_like(a)
        start = ldexp(a, -shift), identity, identity, jnp.ones_like(a[..., 0, 0])
        b, x, y_transposed, sign = mx.int32_loop(a.shape[-1], _step, start)
        return Diagonalised(run, x, y_transposed.mT, _diagonal(b), sign, shift)

    def cofactor(self) -> Array:
        """That of diag(d) is diagonal, and holds the products of all pivots but one."""
        weights, top = self._products_without(mx.identity_like(self.x) == 1)
        return self._restored(weights, top)

    def first_derivative(self, e: Array) -> Array:
        """The derivative of the cofactor matrix along E.

        With F = X E Y and p[i, j] the product of all pivots but i and j, the second-order term
        of det(diag(d) + F) is the sum over i < j of p[i, j] (F[i, i] F[j, j] - F[i, j] F[j, i]).
        """
        is_diagonal = mx.identity_like(self.x) == 1
        weights, top = self._products_without(~is_diagonal)
        f, exponent = self._transformed(e)
        diagonal = self.run.matmul(weights, _diagonal(f)[..., None])
        return self._restored(jnp.where(is_diagonal, diagonal, -weights * f.mT), top + exponent)

    def higher_derivative(self, directions: Sequence[Array]) -> Array:
        """The derivative of the cofactor matrix along each of m - 1 directions in turn.

        Its terms leave out m pivots, so only the last and smallest m are unsafe to divide by.
        But det is affine in each pivot: interpolate between the 2**m matrices in which those are
        ±t, for t the first of them. Dividing its rows by its pivots makes each the identity.
        """
        m, index = len(directions) + 1, mx.iota_like(self.pivots, -1)
        lead = self.pivots.shape[-1] - m
        is_last = index >= lead
        divisors = jnp.where(self.pivots == 0, 1, self.pivots)
        first, before = (divisors[..., i, None] for i in (lead, max(lead - 1, 0)))
        t = jnp.where(self.pivots[..., lead, None] == 0, before, first)
        fs, exponents = zip(*map(self._transformed, directions), strict=True)

        def add_corner(corner: Array, result: Array) -> Array:
            signs = (1 - 2 * ((corner >> jnp.maximum(index - lead, 0)) & 1)).astype(t.dtype)
            weight = jnp.where(is_last, (signs + self.pivots / t) / 2, 1).prod(-1)
            rows = jnp.where(is_last, signs, t / divisors)[..., None]
            adjugate = _adjugate_derivative(self.run, [rows * f for f in fs])
            return result + weight[..., None, None] * rows * adjugate.mT

        result = mx.int32_loop(2**m, add_corner, jnp.zeros_like(fs[0]))
        leading = ScaledFloat.of(jnp.where(is_last, 1, self.pivots)).product(-1)
        mantissa, exponent = (x[..., None, None] for x in leading)
        return self._restored(result * mantissa, sum(exponents, exponent))

    def _transformed(self, e: Array) -> ScaledFloat:
        """The change in diag(d) when A changes by E, with one exponent for each matrix."""
        top = _top_exponent(ScaledFloat.of(e, -self.shift), (-2, -1))
        return ScaledFloat(self.run.matmul(self.x, ldexp(e, -self.shift - top), self.y), top)

    def _products_without(self, wanted: Array) -> tuple[Array, Array]:
        """At each wanted [i, j], the product of all pivots but i and j; and a shared exponent."""
        is_zero = self.pivots == 0
        factors = ScaledFloat.of(jnp.where(is_zero, 1, self.pivots))
        mantissa, exponent = (x[..., None, None] for x in factors.product(-1))
        is_pair = mx.identity_like(self.x) == 0

        def left_out(x: Array, neutral: int) -> tuple[Array, Array]:
            return x[..., None], jnp.where(is_pair, x[..., None, :], neutral)

        zeros = is_zero.astype(jnp.int32)
        has_no_zero = jnp.add(*left_out(zeros, 0)) == zeros.sum(-1)[..., None, None]
        mantissa = mantissa / jnp.multiply(*left_out(factors.mantissa, 1))
        mantissa = jnp.where(wanted & has_no_zero, mantissa, 0)
        exponent = exponent - jnp.add(*left_out(factors.exponent, 0))
        top = _top_exponent(ScaledFloat(mantissa, exponent), (-2, -1))
        return ldexp(mantissa, exponent - top), top

    def _restored(self, cofactor: Array, exponent: Array) -> Array:
        """A's cofactor matrix, given that of diag(d) as `cofactor * 2**exponent`."""
        of_b = self.run.matmul(self.x.mT, cofactor, self.y.mT) * self.sign[..., None, None]
        whole_shift = _diagonal(self.shift).sum(-1, dtype=jnp.int32)[..., None, None]
        return ldexp(of_b, exponent + whole_shift - self.shift)


def cofactor_derivative(run: Dispatch, a: Array, *directions: Array) -> Array:
    """The derivative of A's cofactor matrix along each of the directions in turn."""
    if mx.is_within(len(directions), a):  # more than the degree of a cofactor
        return jnp.zeros_like(directions[0])
    # Raising a row magnifies the rounding of terms that take it twice and should cancel, so only
    # rows and columns that could underflow are raised.
    info = jnp.finfo(a.dtype)
    form = Diagonalised.of(run, a, slack=-info.minexp - info.nmant - 2)
    if len(directions) == 1:
        return form.first_derivative(*directions)
    return form.higher_derivative(directions)


def _adjugate_derivative(run: Dispatch, directions: Sequence[Array]) -> Array:
    """The mixed derivative of adj M at M = I, from adj(M) M = det(M) I and d det = tr(adj dM)."""

    @cache
    def along(chosen: frozenset[int]) -> Array:
        terms = [
            run.matmul(along(chosen - {i}), directions[i]) if len(chosen) > 1 else directions[i]
            for i in sorted(chosen)
        ]
        trace = _diagonal(terms[0]).sum(-1)[..., None, None]
        return trace * mx.identity_like(terms[0]) - sum(terms)

    return along(frozenset(range(len(directions))))


def _diagonal(a: Array) -> Array:
    return jnp.where(mx.iota_like(a, -2) == mx.iota_like(a, -1), a, 0).sum(-1, dtype=a.dtype)


def _top_exponent(x: ScaledFloat, axis: int | tuple[int, int], default: Array | int = 0) -> Array:
    """The largest exponent of the entries that are not 0; `default` if all are."""
    top = jnp.where(x.mantissa == 0, _NO_EXPONENT, x.exponent).max(axis, keepdims=True)
    return jnp.where(top == _NO_EXPONENT, default, top)


def _step(k: Array, state: _State) -> _State:
    """Bring the largest entry left to [k, k], and clear the rest of its row and column."""
    b, x, y_transposed, sign = state
    sizes = jnp.where((mx.iota_like(b, -2) >= k) & (mx.iota_like(b, -1) >= k), magnitude(b), -1)
    sizes = jnp.where(jnp.isnan(sizes), jnp.inf, sizes)  # in JAX 0.10, `max` can skip NaN
    row = lax.argmax(sizes.max(-1), b.ndim - 2, jnp.int32)
    column = lax.argmax(_exchanged(sizes, k, row)[..., k, :], b.ndim - 2, jnp.int32)
    b = _exchanged(_exchanged(b, k, row).mT, k, column).mT
    x, y_transposed = _exchanged(x, k, row), _exchanged(y_transposed, k, column)

    def cleared(by: Array, z: Array) -> Array:
        ratios = mx.multipliers(by[..., k, None], by[..., k, k, None, None])
        return jnp.where(mx.iota_like(z, -2) > k, z - ratios * z[..., k, None, :], z)

    sign = jnp.where((row == k) == (column == k), sign, -sign)
    return cleared(b, b), cleared(b, x), cleared(b.mT, y_transposed), sign


def _exchanged(a: Array, k: Array, row: Array) -> Array:
    index, row = mx.iota_like(a[..., :1], -2), row[..., None, None]
    order = jnp.where(index == k, row, jnp.where(index == row, k, index))
    return jnp.take_along_axis(a, order, axis=-2, mode="promise_in_bounds")
