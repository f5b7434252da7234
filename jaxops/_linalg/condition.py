"""Condition numbers from singular values or from the inverse."""

import jax.numpy as jnp
from jax import Array

from jaxops._linalg import lu_rules, svd_rules
from jaxops._linalg.exponents import times_real, unit_scale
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
    inverse = lu_rules.inv(a)
    is_regular = jnp.isfinite(over_matrix(total, abs(inverse)))
    otherwise = jnp.where(jnp.isfinite(over_matrix(total, abs(a))), jnp.inf, jnp.nan)
    return jnp.where(is_regular, _norm(p, a) * _norm(p, inverse), otherwise)


def _norm(p: float | str, a: Array) -> Array:
    if isinstance(p, str):
        scale = unit_scale(a)
        return frobenius(times_real(a, scale)) / scale[..., 0, 0]
    sums = total(abs(a), -2 if abs(p) == 1 else -1)
    return sums.max(-1) if p > 0 else sums.min(-1)
