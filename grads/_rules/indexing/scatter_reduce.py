"""Scatters that are not linear, with their derivatives."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from grads._core.kernel import BatchDims, Kernel, Target, batch_first, vary_together
from grads._core.linear import Indices
from grads._core.points import Points, worst
from grads._kernels import select
from grads._rules.indexing.points import AssignPoints, Gather, ScatterAdd


@dataclass(frozen=True)
class _ScatterReduce(Kernel):
    """Takes indices, `x` and `updates` like `ScatterAdd`, for "max", "min" or "mul"."""

    axes: tuple[int, ...]
    reduction: str

    def run(self, target: Target, *args: Array) -> Sequence[Array]:
        *indices, x, updates = args
        points = Points(x.shape, self.axes, indices)
        return [select.run("scatter", target, points, self.reduction, x, updates)]

    def batch(self, args: Sequence[Array], dims: BatchDims) -> tuple[Sequence[Array], BatchDims]:
        size, leading = batch_first(args, dims)
        operands = [jnp.broadcast_to(x, (size, *x.shape[1:])) for x in leading[-2:]]
        batched = replace(self, axes=tuple(axis + 1 for axis in self.axes))
        return batched(*leading[:-2], *operands), (0,)


@partial(jax.custom_jvp, nondiff_argnums=(0, 1))
def scatter_extreme(
    reduction: str, axes: tuple[int, ...], indices: Indices, x: Array, updates: Array, own: Array
) -> Array:
    """The "max" or "min" of each element's updates and, where `own` is true, of the element."""
    start = jnp.where(own, x, worst(reduction, x.dtype))
    return _ScatterReduce(axes, reduction)(*indices, start, updates)[0]


# The result moves with the mean of the entries that attain it.
@scatter_extreme.defjvp
def _scatter_extreme_jvp(reduction: str, axes: tuple[int, ...], primals: Any, tangents: Any) -> Any:
    indices, x, updates, own = primals
    _, x_dot, updates_dot, _ = tangents
    result = scatter_extreme(reduction, axes, *primals)
    if not jnp.issubdtype(x.dtype, jnp.floating):
        return result, x_dot
    x_wins = own & ((x == result) | jnp.isnan(x))
    wins = (updates == Gather(axes).apply(indices, result)) | jnp.isnan(updates)
    add = partial(ScatterAdd(axes).apply, indices)
    winners = add(x_wins.astype(x.dtype), wins.astype(x.dtype))
    return result, add(jnp.where(x_wins, x_dot, 0), jnp.where(wins, updates_dot, 0)) / winners


@partial(jax.custom_jvp, nondiff_argnums=(0, 1))
def scatter_product(
    axis: int, axes: tuple[int, ...], indices: Indices, x: Array, updates: Array
) -> Array:
    """Each element times its updates. Only updates that differ along `axis` may collide."""
    return _ScatterReduce(axes, "mul")(*indices, x, updates)[0]


# A factor's derivative is the product of the factors before it times that of those after it.
# Nothing is divided, so zeros and infinities need no special case, at any order.
@scatter_product.defjvp
def _scatter_product_jvp(axis: int, axes: tuple[int, ...], primals: Any, tangents: Any) -> Any:
    indices, x, updates = primals
    _, x_dot, updates_dot = tangents
    result = scatter_product(axis, axes, *primals)
    if not jnp.issubdtype(x.dtype, jnp.inexact):
        return result, x_dot
    running = partial(_running_products, axis, axes, indices, updates)
    _, before = running(x, reverse=False)
    of_updates, after = running(jnp.ones_like(x), reverse=True)
    return result, ScatterAdd(axes).apply(
        indices, x_dot * of_updates, updates_dot * (before * after)
    )


def _running_products(
    axis: int, axes: tuple[int, ...], indices: Indices, updates: Array, start: Array, reverse: bool
) -> tuple[Array, Array]:
    """Multiply the updates in one at a time; return the end state and what each update met."""

    def in_turns(array: Array) -> Array:
        shape = (*array.shape[:axis], updates.shape[axis], *array.shape[axis + 1 :])
        return jnp.expand_dims(jnp.moveaxis(jnp.broadcast_to(array, shape), axis, 0), axis + 1)

    def multiply(state: Array, turn: Sequence[Array]) -> tuple[Array, Array]:
        *where, factor = turn
        met = Gather(axes).apply(where, state)
        return AssignPoints(axes, unique=True).apply(where, state, met * factor), met

    start, *turns = vary_together(start, *map(in_turns, (*indices, updates)))
    end, met = lax.scan(multiply, start, turns, reverse=reverse)
    return end, jnp.moveaxis(met.squeeze(axis + 1), 0, axis)
