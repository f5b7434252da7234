"""The matrix exponential with its derivatives."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.interpreters import ad

from grads._core.powers_of_two import times_real
from grads._kernels.reference.linalg.matrices import unit_scale
from grads._rules.linalg.matrices import Selected


@jax.custom_jvp
def exponential(a: Array) -> Array:
    return Selected("exponential")(a)[0]


@exponential.defjvp
def _exponential_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    return exponential(*primals), _Derivative("exponential")(*primals, *tangents)[0]


class _Derivative(Selected):
    """The derivative at A along E, which is the upper right block of exp([[A, E], [0, A]])."""

    def jvp(self, args: Sequence[Array], tangents: Sequence[Any]) -> tuple[Any, Any]:
        (a, e), (da, de) = args, tangents
        terms = [] if isinstance(de, ad.Zero) else self(a, de)
        if not isinstance(da, ad.Zero):
            n, zero, scale = a.shape[-1], jnp.zeros_like(a), unit_scale(e)
            joined = jnp.block([[a, times_real(e, scale)], [zero, a]])
            (change,) = self(joined, jnp.block([[da, zero], [zero, da]]))
            terms.append(change[..., :n, n:] / scale)
        return self(*args), [sum(terms[1:], terms[0])]

    def transpose(self, cotangents: Sequence[Any], args: Sequence[Any]) -> Sequence[Any]:
        return [None, *self(args[0].mT, ad.instantiate_zeros(cotangents[0]))]
