"""Derivatives that do not exist are NaN, but only for a loss that depends on them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.interpreters import ad

from grads._core.kernel import Target
from grads._rules.linalg.matrices import MatrixKernel


def is_repeated(values: Array) -> Array:
    """Which of the sorted values equal a neighbour."""
    ties, others = values[..., 1:] == values[..., :-1], [(0, 0)] * (values.ndim - 1)
    return jnp.pad(ties, [*others, (1, 0)]) | jnp.pad(ties, [*others, (0, 1)])


@jax.custom_jvp
def kink_marker(s: Array, is_kink: Array) -> Array:
    """Ones, as a factor of ds that makes second derivatives NaN where `is_kink`.

    `_Undefined` lets a zero cotangent pass, but a loss that is stationary in s has one too, and
    its Hessian would come out finite and wrong.
    """
    return jnp.ones_like(s)


@kink_marker.defjvp
def _kink_marker_jvp(primals: tuple[Array, Array], tangents: Any) -> tuple[Array, Array]:
    s, is_kink = primals
    slope = undefined_at(is_kink[..., None, :], jnp.zeros_like(s)[..., None, :])[..., 0, :]
    return kink_marker(s, is_kink), slope * tangents[0]


def reciprocal(x: Array) -> Array:
    """1 / x, or 0 at 0."""
    return jnp.where(x == 0, 0, 1 / jnp.where(x == 0, 1, x))


def undefined_at(places: Array, tangent: Array) -> Array:
    return _Undefined(transposed=False)(places, tangent)[0]


@dataclass(frozen=True)
class _Undefined(MatrixKernel):
    """Make NaN of the tangents in some places, and of their cotangents unless those are 0.

    A product with NaN would also spoil a loss that does not depend on these places.
    """

    transposed: bool

    def run(self, target: Target, *args: Array) -> Sequence[Array]:
        is_undefined, x = args
        return [jnp.where(is_undefined & (x != 0) if self.transposed else is_undefined, jnp.nan, x)]

    def jvp(self, args: Sequence[Array], tangents: Sequence[Any]) -> tuple[Any, Any]:
        return self(*args), self(args[0], ad.instantiate_zeros(tangents[1]))

    def transpose(self, cotangents: Sequence[Any], args: Sequence[Any]) -> Sequence[Any]:
        if isinstance(cotangents[0], ad.Zero):
            return [None, None]
        return [None, *_Undefined(not self.transposed)(args[0], cotangents[0])]
