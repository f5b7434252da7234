"""Condition numbers from singular values or from the inverse."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
from jax import Array

from grads._core.kernel import Target
from grads._core.powers_of_two import times_real
from jaxops._linalg import lu_rules, svd_rules
from jaxops._linalg.batch import MatrixKernel
from jaxops._linalg.elimination import Eliminate
from jaxops._linalg.exponents import unit_scale
from jaxops._linalg.lanes import frobenius, over_matrix, total


def number(p: float | str, a: Array) -> Array:
    """‖A‖ ‖A⁻¹‖, which does not depend on the scale of A, so it is found at scale 1."""
    a = times_real(a, unit_scale(a))
    if p in (2, -2, "nuc"):
        s = svd_rules.svdvals(a)
        is_singular = s[..., -1] == 0
        if p == -2:
            return s[..., -1] / jnp.where(s[..., 0] == 0, 1, s[..., 0])
        s = jnp.where(is_singular[..., None], 1, s)
        value = s[..., 0] / s[..., -1] if p == 2 else s.sum(-1) * (1 / s).sum(-1)
        return jnp.where(is_singular, jnp.inf, value)
    (inverse,) = _InverseOrZero()(a)
    # This sum decides what is NaN, which the `max` or `min` of a norm can skip in JAX 0.10.
    size = over_matrix(total, _absolute(inverse))
    is_regular = size > 0
    a, inverse = (jnp.where(is_regular[..., None, None], x, 1) for x in (a, inverse))
    return jnp.where(is_regular, _norm(p, a) * _norm(p, inverse), size + jnp.inf)


@dataclass(frozen=True)
class _InverseOrZero(MatrixKernel):
    """The inverse, or zeros for a singular matrix, whose NaNs would set off `jax.debug_nans`."""

    def run(self, target: Target, *args: Array) -> Sequence[Array]:
        (inverse,) = Eliminate(matrix="inverse").run(target, *args)
        is_finite, is_regular = (jnp.isfinite(over_matrix(total, abs(x))) for x in (*args, inverse))
        return [jnp.where((is_finite & ~is_regular)[..., None, None], 0, inverse)]

    def jvp(self, args: Sequence[Array], tangents: Sequence[Any]) -> tuple[Any, Any]:
        (inverse,) = self(*args)
        return [inverse], [lu_rules.inverse_tangent(inverse, *tangents)]


def _absolute(a: Array) -> Array:
    """|a|, with a derivative of 0 at 0, where JAX's is 1."""
    return jnp.where(a == 0, 0, abs(a))


def _norm(p: float | str, a: Array) -> Array:
    if isinstance(p, str):
        scale = unit_scale(a)
        return frobenius(times_real(a, scale)) / scale[..., 0, 0]
    sums = total(_absolute(a), -2 if abs(p) == 1 else -1)
    return sums.max(-1) if p > 0 else sums.min(-1)
