"""f(A) for a Hermitian A, with derivatives that do not go through its eigenvectors.

In the basis of A = V W Vᴴ, entry [i, j] of f(W + P) is the sum over paths i, k, ..., j of
f[w[i], w[k], ..., w[j]] P[i, k] ... P[., j]. Each derivative is taken of that series at P = 0, cut
off at the derivative's own order.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.interpreters import ad

from grads._core.divided_differences import divided_difference
from grads._core.kernel import BatchDims, Kernel, Target
from grads._kernels.reference.linalg import matrices as mx
from grads._rules.linalg.eigh import eigh
from grads._rules.linalg.matrices import H, matmul


def hermitian_function(f: Callable[..., Array], a: Array, *parameters: Array) -> Array:
    """`f(value, *parameters)` gives a scalar of `a`'s dtype. Parameters have the batch axes too."""

    def series(order: int, *args: Array) -> Array:
        function = partial(_series, f, order)
        for _ in range(a.ndim - 2):
            function = jax.vmap(function)
        return function(*args)

    return _Derived(series)(mx.hermitian(a), *eigh(lax.stop_gradient(a)), *parameters)[0]


def _series(f: Any, order: int, a: Array, w: Array, v: Array, *parameters: Array) -> Array:
    def coefficients(length: int) -> Array:
        of_points = partial(divided_difference, lambda x: f(x, *parameters), abs(w).max())
        return jnp.vectorize(of_points)(*jnp.meshgrid(*[w] * (length + 1), indexing="ij"))

    result = matmul(v * coefficients(0)[None], H(v))
    if order == 0:
        return result
    paths = p = matmul(H(v), a - lax.stop_gradient(a), v)
    total = coefficients(1) * p
    for length in range(2, order + 1):
        paths = paths[..., None] * jnp.expand_dims(p, range(length - 1))
        total += (coefficients(length) * paths).sum(range(1, length))
    return result + matmul(v, total, H(v))


@dataclass(frozen=True)
class _Derived(Kernel):
    """`function(order, A, ...)`: some transform of the series, with `order` derivatives in A."""

    varies_together = False  # `f` was traced with its parameters as they are
    function: Callable[..., Any]
    order: int = 0

    def run(self, target: Target, *args: Array) -> Sequence[Array]:
        return jax.tree.leaves(self.function(self.order, *args))

    def batch(self, args: Sequence[Array], dims: BatchDims) -> tuple[Sequence[Array], BatchDims]:
        def mapped(order: int, *args: Array) -> Any:
            return jax.vmap(partial(self.function, order), dims)(*args)

        results = replace(self, function=mapped)(*args)
        return results, (0,) * len(results)

    def _of(self, order: int, args: Sequence[Any], places: Sequence[int]) -> Callable[..., Any]:
        """The function of the arguments in these places."""

        def of_some(*values: Array) -> list[Array]:
            given = dict(zip(places, values, strict=True))
            return jax.tree.leaves(self.function(order, *(given.get(*x) for x in enumerate(args))))

        return of_some

    def jvp(self, args: Sequence[Array], tangents: Sequence[Any]) -> tuple[Any, Any]:
        def term(places: list[int]) -> list[Array]:
            def tangent(order: int, *given: Array) -> Any:
                primals, directions = [given[k] for k in places], list(given[count:])
                return jax.jvp(self._of(order, given[:count], places), primals, directions)[1]

            kernel = _Derived(tangent, self.order + (0 in places))
            return kernel(*args, *(tangents[k] for k in places))

        count = len(args)
        moving = [k for k, dx in enumerate(tangents) if not isinstance(dx, ad.Zero)]
        of_a: list[int] = [k for k in moving if k == 0]
        of_others = [k for k in moving if k != 0]
        terms = [term(places) for places in (of_a, of_others) if places]
        return self(*args), [sum(rest, first) for first, *rest in zip(*terms, strict=True)]

    def transpose(self, cotangents: Sequence[Any], args: Sequence[Any]) -> Sequence[Any]:
        types = {k: x.aval for k, x in enumerate(args) if ad.is_undefined_primal(x)}
        known = [k for k in range(len(args)) if k not in types]

        def transposed(order: int, *given: Array) -> Any:
            values = dict(zip(known, given, strict=False))
            linear = self._of(order, [*map(values.get, range(len(known) + len(types)))], [*types])
            return jax.linear_transpose(linear, *types.values())(list(given[len(known) :]))

        operands = [*(args[k] for k in known), *map(ad.instantiate_zeros, cotangents)]
        results = dict(zip(types, replace(self, function=transposed)(*operands), strict=True))
        return [*map(results.get, range(len(args)))]
