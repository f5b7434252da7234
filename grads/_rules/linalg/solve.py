"""Linear systems, general and triangular."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import jax.numpy as jnp
from jax import Array, lax
from jax.interpreters import ad

from grads._core.kernel import Target
from grads._kernels import select
from grads._kernels.reference.linalg.triangular import Triangle
from grads._rules.linalg.matrices import LinearKernel, Selected, Transposed, matmul
from grads._rules.linalg.undefined import undefined_at


def solve(a: Array, b: Array) -> Array:
    """A⁻¹ b, where each batch axis of `a` has the size of that of `b`, or 1."""
    # Small matrices keep no factors: a loop finds them again sooner than it could read them, and
    # where LAPACK is called instead, XLA merges the two calls.
    factors = [] if select.linalg.is_small(a) else Selected("scaled_lu")(lax.stop_gradient(a))
    return _Solve(False, None)(a, b, *factors)[0]


def solve_triangular(a: Array, b: Array, part: Triangle, transposed: bool = False) -> Array:
    return _Solve(transposed, part)(a, b)[0]


@dataclass(frozen=True)
class _Solve(LinearKernel):
    """A⁻¹ b or A⁻ᵀ b, given A, b and any factors of A; or the same for a triangle of A."""

    transposed: bool
    part: Triangle | None

    def run(self, target: Target, *args: Array) -> Sequence[Array]:
        a, b, *factors = args
        if self.part:
            return [select.run("solve_triangular", target, a, b, self.transposed, self.part)]
        return [select.run("solve", target, a, b, self.transposed, *factors)]

    # A x = b gives A dx = db - dA x.
    def jvp(self, args: Sequence[Array], tangents: Sequence[Any]) -> tuple[Any, Any]:
        (a, _, *factors), (da, db) = args, tangents[:2]
        (x,) = self(*args)
        if not isinstance(da, ad.Zero):
            da = self.part.of(da) if self.part else da
            # An unused solution that is NaN must not spoil the gradient of an A that it shares.
            is_bad = ~jnp.isfinite(x)
            pair = [Transposed(da) if self.transposed else da, jnp.where(is_bad, 0, -x)]
            change = matmul(*(pair[::-1] if self.part and self.part.on_right else pair))
            change = undefined_at(is_bad, change)
            db = change if isinstance(db, ad.Zero) else db + change
        return [x], self(a, ad.instantiate_zeros(db), *factors)

    def transpose(self, cotangents: Sequence[Any], args: Sequence[Any]) -> Sequence[Any]:
        a, _, *factors = args
        adjoint = replace(self, transposed=not self.transposed)
        return [
            None,
            *adjoint(a, ad.instantiate_zeros(cotangents[0]), *factors),
            *(None for _ in factors),
        ]
