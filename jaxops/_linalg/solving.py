"""The kernel of solve, with its derivative."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.interpreters import ad

from grads._core.kernel import Target
from jaxops._linalg.batch import (
    MERGED_BYTES,
    MatrixKernel,
    OperatorKernel,
    batch_last,
    is_vectorised,
    is_within,
)
from jaxops._linalg.expansion import LARGEST_SOLVED, Expansion, is_expanded
from jaxops._linalg.exponents import with_headroom
from jaxops._linalg.matmul import matmul
from jaxops._linalg.packed import PackedLU
from jaxops._linalg.unrolled import LARGEST_UNROLLED, UnrolledLU


def solve(a: Array, b: Array) -> Array:
    """A⁻¹ b, where each batch axis of `a` has the size of that of `b`, or 1."""
    # Small matrices keep no factors, whose form is not known until lowering. The solves of the
    # value and of its derivative each spell out the same elimination, and XLA merges the copies.
    kept = [] if is_within(LARGEST_UNROLLED, a) else _Factor()(lax.stop_gradient(a))
    return _Solve(transposed=False)(a, b, *kept)[0]


@dataclass(frozen=True)
class _Factor(MatrixKernel):
    def run(self, target: Target, *args: Array) -> Sequence[Array]:
        return PackedLU.of(target, *args)


@dataclass(frozen=True)
class _Solve(OperatorKernel):
    """A⁻¹ b or A⁻ᵀ b, given A, b and any factors of A."""

    transposed: bool

    def run(self, target: Target, *args: Array) -> Sequence[Array]:
        a, b, *kept = args
        if is_expanded(target, LARGEST_SOLVED, a):
            with jax.enable_x64(True):  # for this kernel's own arithmetic only
                return [Expansion(a.mT if self.transposed else a).solve(b)]
        shared = [axis for axis in range(a.ndim - 2) if a.shape[axis] != b.shape[axis]]
        if shared and not (target.cpu and target.partitioned):  # merged axes would be gathered
            return [self._as_columns(target, shared, a, b, kept)]
        if is_vectorised(target, LARGEST_UNROLLED, a) and not shared:
            return batch_last(target, self._unrolled, a, b, piece_bytes=MERGED_BYTES)
        factors = PackedLU(*kept) if kept else PackedLU.of(target, a)
        method = factors.solve_transposed if self.transposed else factors.solve
        return [with_headroom(partial(method, target), b, -2)]

    def _unrolled(self, a: Array, b: Array) -> Sequence[Array]:
        factors = UnrolledLU(a)
        return [with_headroom(factors.solve_transposed if self.transposed else factors.solve, b, 0)]

    def _as_columns(
        self, target: Target, shared: list[int], a: Array, b: Array, kept: list[Array]
    ) -> Array:
        """Batch axes along which only b varies become more columns for the same factors."""
        last = range(-len(shared), 0)
        columns = jnp.moveaxis(b, shared, last)
        a, *kept = (x.squeeze(shared) for x in (a, *kept))
        (x,) = self.run(target, a, lax.collapse(columns, a.ndim - 1), *kept)
        return jnp.moveaxis(x.reshape(columns.shape), last, shared)

    # A x = b gives A dx = db - dA x.
    def jvp(self, args: Sequence[Array], tangents: Sequence[Any]) -> tuple[Any, Any]:
        (a, _, *kept), (da, db) = args, tangents[:2]
        (x,) = self(*args)
        if not isinstance(da, ad.Zero):
            change = matmul(da.mT if self.transposed else da, -x)
            db = change if isinstance(db, ad.Zero) else db + change
        return [x], self(a, ad.instantiate_zeros(db), *kept)

    def transpose(self, cotangents: Sequence[Any], args: Sequence[Any]) -> Sequence[Any]:
        a, _, *kept = args
        (b,) = _Solve(not self.transposed)(a, ad.instantiate_zeros(cotangents[0]), *kept)
        return [None, b, *(None for _ in kept)]
