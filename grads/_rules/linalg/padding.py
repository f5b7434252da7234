"""The rule that a matrix whose cotangent is all zero gets a gradient of zero, whatever it holds.

A token joins the two ends of an op's tangent. Forward it does nothing. Transposed, it tells the
input's end which matrices had a cotangent, and the gradient of the others is cleared.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.custom_derivatives import SymbolicZero
from jax.interpreters import ad

from grads._core.kernel import Target
from grads._kernels import select
from grads._rules.linalg.matrices import MatrixKernel


def ignoring_unused(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function`, of matrices and further arrays with their batch axes, under the rule."""
    guarded = jax.custom_jvp(lambda *args: function(*args))  # it would fill in defaults

    def rule(primals: Sequence[Array], tangents: Sequence[Any]) -> Any:
        # Under `vmap` this makes a shared operand's tangent one for each matrix, to clear apart.
        batch = lax.stop_gradient(primals[0])[..., :0, :0]
        moving = [k for k, dx in enumerate(tangents) if not isinstance(dx, SymbolicZero)]
        opened, tokens = zip(*(_Open()(batch, tangents[k]) for k in moving), strict=True)
        token = reduce(jnp.add, tokens)

        def of_moving(*args: Array) -> Any:
            given = dict(zip(moving, args, strict=True))
            return function(*(given.get(k, x) for k, x in enumerate(primals)))

        def closed(dy: Array) -> Array:
            return _Close()(dy, jnp.broadcast_to(token, dy.shape[: token.ndim]))[0]

        results, changes = jax.jvp(of_moving, tuple(primals[k] for k in moving), opened)
        return results, jax.tree.map(closed, changes)

    guarded.defjvp(rule, symbolic_zeros=True)
    return guarded


def _is_zero(x: Any) -> bool:
    return isinstance(x, ad.Zero)


@dataclass(frozen=True)
class _Gate(MatrixKernel):
    makes_nan = False


class _Open(_Gate):
    """Given empty matrices and a tangent: the tangent, and a token."""

    varies_together = False  # a tangent keeps the type of its primal

    def run(self, target: Target, *args: Array) -> Sequence[Array]:
        batch, tangent = args
        return [tangent, jnp.zeros_like(tangent, "float32", tangent.shape[: batch.ndim - 2])]

    def jvp(self, args: Sequence[Array], tangents: Sequence[Any]) -> tuple[Any, Any]:
        return self(*args), self(args[0], ad.instantiate_zeros(tangents[1]))

    def transpose(self, cotangents: Sequence[Any], args: Sequence[Any]) -> Sequence[Any]:
        return [None, cotangents[0] if any(map(_is_zero, cotangents)) else _Clear()(*cotangents)[0]]


class _Close(_Gate):
    """Given a tangent and a token: the tangent."""

    def run(self, target: Target, *args: Array) -> Sequence[Array]:
        return args[:1]

    def jvp(self, args: Sequence[Array], tangents: Sequence[Any]) -> tuple[Any, Any]:
        return self(*args), self(*map(ad.instantiate_zeros, tangents))

    def transpose(self, cotangents: Sequence[Any], args: Sequence[Any]) -> Sequence[Any]:
        (cotangent,), token = cotangents, args[1]
        if _is_zero(cotangent) or not ad.is_undefined_primal(args[0]):
            return [None, None]
        if not ad.is_undefined_primal(token):
            return [cotangent, None]
        return [cotangent, *_IsUsed(cotangent.ndim - token.aval.ndim)(cotangent)]


@dataclass(frozen=True)
class _IsUsed(_Gate):
    """1 for each matrix whose cotangent, of this rank, is not all zero."""

    rank: int

    def run(self, target: Target, *args: Array) -> Sequence[Array]:
        return [select.run("is_nonzero", target, self.rank, *args)]

    # Not a derivative: a matrix is also in use if only its cotangent's tangent is not zero.
    def jvp(self, args: Sequence[Array], tangents: Sequence[Any]) -> tuple[Any, Any]:
        return self(*args), self(*tangents)

    def transpose(self, cotangents: Sequence[Any], args: Sequence[Any]) -> Sequence[Any]:
        return [None]


class _Clear(_Gate):
    """A gradient, with zeros for the matrices that none of the further operands says are used."""

    def run(self, target: Target, *args: Array) -> Sequence[Array]:
        return [select.run("clear_unused", target, reduce(lax.add, args[1:]), args[0])]

    def jvp(self, args: Sequence[Array], tangents: Sequence[Any]) -> tuple[Any, Any]:
        uses = [*args[1:], *(x for x in tangents[1:] if not _is_zero(x))]
        return self(*args), self(ad.instantiate_zeros(tangents[0]), *uses)

    def transpose(self, cotangents: Sequence[Any], args: Sequence[Any]) -> Sequence[Any]:
        return [
            cotangents[0] if ad.is_undefined_primal(args[0]) else None,
            *(None for _ in args[1:]),
        ]
