"""Ties a hand-written backward rule to a linear op, and keeps forward mode working.

`jax.custom_vjp` alone forbids `jvp`. But a linear function is its own derivative, so here the
JVP applies the same kernel to the tangents, and the transpose of that runs the custom VJP.
The transpose of a transpose is the kernel again, which gives every higher order.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from jax import Array
from jax.interpreters import ad

from grads._core.kernel import (
    BatchDims,
    Kernel,
    Target,
    batch_first,
    is_kept_by_caller,
    vary_together,
)
from grads._core.points import Shape

Indices = tuple[Array, ...]


@dataclass(frozen=True)
class Linear(Kernel):
    """A kernel of indices, then `arity` operands of one dtype; it is linear in the operands."""

    makes_nan = False
    in_situ = True
    arity: ClassVar[int] = 1
    # Whether `batched` takes an operand that the batch shares as a leading axis of 1.
    broadcasts_operand: ClassVar[bool] = False

    def forward(self, target: Target, indices: Indices, operands: Sequence[Array]) -> Array:
        raise NotImplementedError

    def backward(
        self, target: Target, indices: Indices, shapes: Sequence[Shape], cotangent: Array
    ) -> Sequence[Array]:
        """The cotangents of operands of `shapes`."""
        raise NotImplementedError

    def batched(self, size: int) -> "Linear":
        """This kernel over one more leading axis, which has length 1 on a shared index."""
        raise NotImplementedError

    def apply(self, indices: Sequence[Array], *operands: Array) -> Array:
        return self(*indices, *operands)[0]

    def split(self, args: Sequence[Any]) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
        return tuple(args[: -self.arity]), tuple(args[-self.arity :])

    def run(self, target: Target, *args: Array) -> Sequence[Array]:
        return [_with_rule(self, target, *self.split(args))]

    def lower(self, target: Target, context: Any, *values: Any) -> Any:
        is_kept = is_kept_by_caller(values[-self.arity])
        return super().lower(replace(target, operand_is_kept=is_kept), context, *values)

    def jvp(self, args: Sequence[Array], tangents: Sequence[Any]) -> tuple[Any, Any]:
        directions = map(ad.instantiate_zeros, self.split(tangents)[1])
        return self(*args), self(*self.split(args)[0], *directions)

    def transposed(self, shapes: tuple[Shape, ...]) -> "Linear":
        return _Transposed(self, shapes)

    def transpose(self, cotangents: Sequence[Any], args: Sequence[Any]) -> Sequence[Any]:
        indices, operands = self.split(args)
        unknown = [ad.is_undefined_primal(x) for x in operands]
        shapes = tuple(x.aval.shape if ad.is_undefined_primal(x) else x.shape for x in operands)
        pulled = self.transposed(shapes)(*indices, *map(ad.instantiate_zeros, cotangents))
        wanted = [x if needed else None for x, needed in zip(pulled, unknown, strict=True)]
        return [None] * len(indices) + wanted

    def batch(self, args: Sequence[Array], dims: BatchDims) -> tuple[Sequence[Array], BatchDims]:
        size, leading = batch_first(args, dims)
        indices, operands = self.split(leading)
        if not self.broadcasts_operand:
            operands = tuple(jnp.broadcast_to(x, (size, *x.shape[1:])) for x in operands)
        results = self.batched(size)(*indices, *operands)
        return results, (0,) * len(results)


@partial(jax.custom_vjp, nondiff_argnums=(0, 1))
def _with_rule(kernel: Linear, target: Target, indices: Indices, operands: Indices) -> Array:
    return kernel.forward(target, indices, operands)


def _rule_forward(kernel: Linear, target: Target, indices: Indices, operands: Indices) -> Any:
    return kernel.forward(target, indices, operands), (indices, operands)


def _rule_backward(kernel: Linear, target: Target, saved: Any, cotangent: Array) -> Any:
    indices, operands = saved
    return None, tuple(kernel.backward(target, indices, [x.shape for x in operands], cotangent))


_with_rule.defvjp(_rule_forward, _rule_backward)


@dataclass(frozen=True)
class _Transposed(Linear):
    """The custom VJP of `inner` for operands of `shapes`."""

    makes_nan = True
    inner: Linear
    shapes: tuple[Shape, ...]

    def run(self, target: Target, *args: Array) -> Sequence[Array]:
        indices, (cotangent,) = self.split(args)
        zeros = [jnp.zeros(shape, cotangent.dtype) for shape in self.shapes]
        _, *zeros = vary_together(cotangent, *zeros)
        _, pull_back = jax.vjp(partial(self.inner.run, target, *indices), *zeros)
        return pull_back([cotangent])

    def transposed(self, shapes: tuple[Shape, ...]) -> Linear:
        return self.inner

    def batched(self, size: int) -> Linear:
        shapes = tuple((size, *shape) for shape in self.shapes)
        return _Transposed(self.inner.batched(size), shapes)
