"""Writing a block in place, and its adjoint."""

import math
from collections.abc import Sequence
from itertools import accumulate
from operator import mul

import jax
import jax.numpy as jnp
from jax import Array

from grads._core.points import Block, Shape
from grads._kernels.cpu.compiled import plans
from grads._kernels.cpu.compiled.launch import carrier, launch


def write_block(block: Block, x: Array, value: Array) -> Array:
    return _launch("assign", block, [x, value], [x.shape])[0]


def block_adjoint(block: Block, cotangent: Array) -> Sequence[Array]:
    return _launch("extract", block, [cotangent], [cotangent.shape, block.shape])


def fits(block: Block, x: Array, *rest: Array) -> bool:
    return 0 not in block.shape and len(_axes(block, x.shape)) <= plans.MAX_BLOCK_RANK


def _strides(shape: Shape) -> list[int]:
    return list(accumulate(shape[:0:-1], mul, initial=1))[::-1]


def _axes(block: Block, shape: Shape) -> list[tuple[int, int]]:
    """The count and stride of each axis, once those that continue each other are merged."""
    axes: list[tuple[int, int]] = []
    for count, stride in zip(block.shape, map(mul, block.steps, _strides(shape)), strict=True):
        if axes and axes[-1][1] == count * stride:
            axes[-1] = axes[-1][0] * count, stride
        elif count > 1:
            axes.append((count, stride))
    return axes


def _launch(
    action: str, block: Block, operands: Sequence[Array], shapes: Sequence[Shape]
) -> Sequence[Array]:
    x = operands[0]
    axes = _axes(block, x.shape)
    counts, strides = zip(*[(1, x.size)] * (plans.MAX_BLOCK_RANK - len(axes)), *axes, strict=True)
    reach = 1 + sum((count - 1) * stride for count, stride in axes)
    with jax.enable_x64(True):  # offsets have 64 bits
        starts = [jnp.asarray(start).astype("int64") for start in block.starts]
        return launch(
            ("block", action, carrier(x.dtype)),
            plans.encode(
                plans.BLOCK, reach=reach, copies=block.is_kept, counts=counts, strides=strides
            ),
            [sum(map(mul, starts, _strides(x.shape))), *operands],
            [(shape, x.dtype) for shape in shapes],
            work=2 * math.prod(counts) * min(strides[-1] * x.itemsize, 64)
            + block.is_kept * x.nbytes,
            in_place=None if block.is_kept else 1,
        )
