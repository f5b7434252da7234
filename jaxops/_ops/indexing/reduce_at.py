"""The reductions of `put_along_axis` that are more than one scatter."""

from functools import partial

import jax.numpy as jnp
from jax import Array

from grads._core.linear import Indices
from grads._rules.indexing.means import floored_mean
from grads._rules.indexing.points import ScatterAdd
from grads._rules.indexing.scatter_reduce import scatter_extreme, scatter_product


def reduce_at(
    reduce: str,
    include_self: bool,
    axis: int,
    axes: tuple[int, ...],
    points: Indices,
    x: Array,
    updates: Array,
) -> Array:
    add = partial(ScatterAdd(axes).apply, points)
    own = jnp.ones((), bool)
    if reduce == "mean" or not include_self:
        index_shape = jnp.broadcast_shapes(*(index.shape for index in points))
        table = [x.shape[a] if a in axes else size for a, size in enumerate(index_shape)]
        hits = add(jnp.zeros(table, "int32"), jnp.ones(index_shape, "int32"))
        own = own if include_self else hits == 0
    if reduce in ("amax", "amin"):
        return scatter_extreme(reduce[1:], axes, points, x, updates, own)
    if reduce in ("mul", "multiply"):
        return scatter_product(axis, axes, points, jnp.where(own, x, jnp.ones_like(x)), updates)
    start = jnp.where(own, x, jnp.zeros_like(x))
    if reduce == "add":
        return add(start, updates)
    count = jnp.broadcast_to(hits + own.astype("int32"), x.shape)
    if jnp.issubdtype(x.dtype, jnp.inexact):
        return jnp.where(hits == 0, x, add(start, updates) / count.astype(x.dtype))
    terms = [term.astype("uint8") if x.dtype == bool else term for term in (x, updates)]
    most = updates.shape[axis] + 1
    return floored_mean(lambda x, rest: add(jnp.where(own, x, 0), rest), terms, count, most)[0]
