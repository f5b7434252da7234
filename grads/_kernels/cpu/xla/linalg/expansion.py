"""Laplace expansion of small float32 matrices, in float64.

In the input's own precision the closed forms cancel badly. In float64 a product of two entries is
exact, so the 2×2 minors are rounded once, nothing leaves the range, and the error stays under
that of float32 elimination up to a condition number of 1e9. With no pivoting, it is one pass.
"""

from collections.abc import Sequence
from functools import cache, reduce
from itertools import product

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from grads._core.powers_of_two import ScaledFloat
from grads._kernels.reference.dispatch import Dispatch
from grads._kernels.reference.linalg.matrices import materialize

_Lines = tuple[int, ...]


def eliminate(run: Dispatch, a: Array, scalar: str | None, matrix: str | None) -> list[Array]:
    with jax.enable_x64(True):  # for this kernel's own arithmetic only
        minors = _Minors(a)
        return [*minors.scalar(scalar), *([minors.matrix(matrix)] if matrix else [])]


def solve(run: Dispatch, a: Array, b: Array, transposed: bool, *factors: Array) -> Array:
    with jax.enable_x64(True):
        return _Minors(a.mT if transposed else a).solve(b)


class _Minors:
    """The minors of a batch of square matrices. Use it with 64-bit types enabled."""

    def __init__(self, a: Array) -> None:
        self._a = a
        self._lines = tuple(range(a.shape[-1]))
        self._minor = cache(self._expand)

    def scalar(self, name: str | None) -> Sequence[Array]:
        if name == "slogdet":
            mantissa, exponent = ScaledFloat.of(materialize(self._determinant()))
            return ScaledFloat(mantissa.astype(jnp.float32), exponent).sign_and_log()
        return [self._determinant().astype(jnp.float32)] if name else []

    def matrix(self, name: str) -> Array:
        scale = None if name == "cofactor" else 1 / self._determinant()
        places = product(self._lines, repeat=2)
        entries = [self._cofactor(*((j, i) if name == "inverse" else (i, j))) for i, j in places]
        entries = entries if scale is None else [entry * scale for entry in entries]
        return jnp.stack([x.astype(jnp.float32) for x in entries], -1).reshape(self._a.shape)

    def solve(self, b: Array) -> Array:
        scale = 1 / self._determinant()[..., None]
        rows = [b[..., j, :].astype(jnp.float64) for j in self._lines]
        x = [
            sum(self._cofactor(j, i)[..., None] * row for j, row in enumerate(rows)) * scale
            for i in self._lines
        ]
        return jnp.stack(x, -2).astype(jnp.float32)

    def _determinant(self) -> Array:
        """0 where it is lost in the rounding of its terms, so that singular matrices give 0."""
        value, size = self._minor(self._lines, self._lines)
        return jnp.where(abs(value) < 2 * np.finfo(np.float64).eps * size, 0, value)

    def _cofactor(self, row: int, column: int) -> Array:
        value, _ = self._minor(_without(self._lines, row), _without(self._lines, column))
        return -value if (row + column) % 2 else value

    def _expand(self, rows: _Lines, columns: _Lines) -> tuple[Array, Array]:
        """A minor, and the size to which its rounding error is proportional."""
        if not rows:
            return (jnp.ones_like(self._a[..., 0, 0], jnp.float64),) * 2
        terms, sizes = [], []
        for place, column in enumerate(columns):
            entry = self._a[..., rows[0], column].astype(jnp.float64)
            minor, size = self._minor(rows[1:], _without(columns, column))
            terms.append(lax.mul(-entry if place % 2 else entry, minor))
            sizes.append(lax.mul(lax.abs(entry), size))
        value = reduce(lax.add, terms)
        return value, lax.abs(value) if len(rows) <= 2 else reduce(lax.add, sizes)


def _without(lines: _Lines, line: int) -> _Lines:
    return tuple(other for other in lines if other != line)
