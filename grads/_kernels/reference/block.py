"""Reading and writing a block."""

from dataclasses import replace

import jax.numpy as jnp
from jax import Array, lax

from grads._core.points import Block, Shape, positions_along
from grads._kernels.reference.repeat import repeat


def read_block(block: Block, x: Array) -> Array:
    return lax.slice(_hull(block, x), [0] * x.ndim, block.spans, block.steps)


def write_block(block: Block, x: Array, value: Array) -> Array:
    if block.spans != block.shape:
        value = select_block(replace(block, starts=[0] * x.ndim), _hull(block, x), value)
    return lax.dynamic_update_slice(x, value, _starts(block), allow_negative_indices=False)


def block_adjoint(block: Block, cotangent: Array) -> tuple[Array, Array]:
    """The cotangents of `x` and `value` in `write_block`."""
    picked = read_block(block, cotangent)
    return write_block(block, cotangent, jnp.zeros_like(picked)), picked


def select_block(block: Block, x: Array, value: Array) -> Array:
    """`write_block` at static starts, as a select against the repeated value: no scatter."""
    margins = []
    for axis, (start, step) in enumerate(zip(map(int, block.starts), block.steps, strict=True)):
        value = repeat(value, step, axis)
        before = start - min(start, step - 1)  # any of an element's copies will do
        margins.append((before, x.shape[axis] - before - value.shape[axis], 0))
    return jnp.where(block_mask(block, x.shape), lax.pad(value, jnp.zeros((), x.dtype), margins), x)


def block_mask(block: Block, shape: Shape) -> Array:
    mask = jnp.ones([1] * len(shape), bool)
    for axis, (span, step) in enumerate(zip(block.spans, block.steps, strict=True)):
        if block.shape[axis] != shape[axis]:
            offset = positions_along(axis, len(shape), shape[axis]) - block.starts[axis]
            mask &= (offset >= 0) & (offset < span) & (offset % step == 0)
    return mask


def _starts(block: Block) -> list[Array]:
    return [jnp.asarray(start, "int32") for start in block.starts]


def _hull(block: Block, x: Array) -> Array:
    """The smallest contiguous block that holds it."""
    return lax.dynamic_slice(x, _starts(block), block.spans, allow_negative_indices=False)
