"""Packing the entries that a mask picks, and spreading them out again.

A mask has shape (*rows, length), and its `limit` (*rows, 1): only that many of a row's true entries
count. The data has shape (*outer, length, *inner), to whose start the mask broadcasts.
"""

import jax.numpy as jnp
from jax import Array, lax

from grads._core.kernel import vary_together
from grads._core.points import Points, positions_along
from grads._kernels.reference.points import gather, scatter


def count_true(mask: Array) -> Array:
    return mask.sum(-1, "int32", keepdims=True)


def true_positions(size: int, limit: Array, mask: Array) -> Array:
    """Where the first `size` true entries of each row are, and then zeros."""
    return jnp.maximum(_sources(mask, limit, size), 0)


def compress(mask: Array, limit: Array, size: int, x: Array) -> Array:
    """The first `size` picked entries of `x`, and then zeros."""
    return gather(_points(_sources(mask, limit, size), x), x)


def expand(mask: Array, limit: Array, base: Array | None, is_kept: bool, packed: Array) -> Array:
    """The entries of `packed`, and then zeros, where the mask is true; `base` or zero elsewhere."""
    spread = gather(_points(_slots(mask, limit), packed), packed)
    return spread if base is None else jnp.where(with_inner_axes(mask, base), spread, base)


def with_inner_axes(index: Array, data: Array) -> Array:
    return jnp.expand_dims(index, range(index.ndim, data.ndim))


def _points(index: Array, data: Array) -> Points:
    return Points(data.shape, (index.ndim - 1,), [with_inner_axes(index, data)])


def _slots(mask: Array, limit: Array) -> Array:
    """Each entry's place among the packed ones, or -1."""
    ranks = lax.cumsum(mask.astype("int32"), mask.ndim - 1)
    return jnp.where(mask & (ranks <= limit), ranks - 1, -1)


def _sources(mask: Array, limit: Array, size: int) -> Array:
    """Each packed entry's place in the mask, or -1."""
    slots, axis = _slots(mask, limit), mask.ndim - 1
    places = jnp.broadcast_to(positions_along(axis, mask.ndim, mask.shape[-1]), slots.shape)
    slots, places, none = vary_together(
        slots, places, jnp.full((*slots.shape[:-1], size), -1, "int32")
    )
    return scatter(Points(none.shape, (axis,), [slots], unique=True), "assign", none, places)
