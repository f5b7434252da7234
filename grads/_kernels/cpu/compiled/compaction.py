"""Packing the entries that a mask picks, and spreading them out again."""

import math
from typing import Any

import jax.numpy as jnp
from jax import Array

from grads._kernels.cpu.compiled import plans
from grads._kernels.cpu.compiled.launch import carrier, launch
from grads._kernels.cpu.compiled.points import row_pattern

# Spread data of (outer, length, width) and packed data of (outer, size, width). Row `o` goes with
# row `o // mask_repeat % mask_rows` of the mask and of the limits.
COMPACTION = plans.integers(
    "outer",
    "length",
    "size",
    "width",
    "mask_rows",
    "mask_repeat",
    "zeroes",  # where the mask is false, an expanded result is zero,
    "copies",  # or a copy of the last operand; otherwise it is that operand
)


def count_true(mask: Array) -> Array:
    plan = plans.encode(COMPACTION, outer=math.prod(mask.shape[:-1]), length=mask.shape[-1])
    counts = (*mask.shape[:-1], 1), "int32"
    work = mask.size // 4 if mask.size > mask.shape[-1] else 0  # a row is not divided
    return launch(("compaction", "count"), plan, [mask], [counts], work=work)[0]


def true_positions(size: int, limit: Array, mask: Array) -> Array:
    shape = (*jnp.broadcast_shapes(mask.shape, limit.shape)[:-1], size)
    return _launch("locate", mask, limit, size, [], shape, jnp.dtype("int32"))


def compress(mask: Array, limit: Array, size: int, x: Array) -> Array:
    shape = (*x.shape[: mask.ndim - 1], size, *x.shape[mask.ndim :])
    return _launch("compress", mask, limit, size, [x], shape, x.dtype)


def expand(mask: Array, limit: Array, base: Array | None, is_kept: bool, packed: Array) -> Array:
    axis = mask.ndim - 1
    shape = (*packed.shape[:axis], mask.shape[-1], *packed.shape[axis + 1 :])
    data, has_base = ([packed], False) if base is None else ([packed, base], True)
    start = {"zeroes": not has_base, "copies": has_base and is_kept}
    return _launch("expand", mask, limit, packed.shape[axis], data, shape, packed.dtype, **start)


def _launch(
    action: str,
    mask: Array,
    limit: Array,
    size: int,
    data: list[Array],
    shape: tuple[int, ...],
    dtype: Any,
    **start: bool,
) -> Array:
    outer, width, length = shape[: mask.ndim - 1], math.prod(shape[mask.ndim :]), mask.shape[-1]
    joint = jnp.broadcast_shapes(mask.shape[:-1], limit.shape[:-1])
    mask, rows, repeat = row_pattern(jnp.broadcast_to(mask, (*joint, length)), outer)
    limit = row_pattern(jnp.broadcast_to(limit, (*joint, 1)), outer)[0]
    sizes = {"outer": math.prod(outer), "length": length, "size": size, "width": width}
    return launch(
        ("compaction", action, carrier(dtype)),
        plans.encode(COMPACTION, **sizes, mask_rows=rows, mask_repeat=repeat, **start),
        [mask, limit, *data],
        [(shape, dtype)],
        work=sizes["outer"] * (size + length) * width * dtype.itemsize // 2,
        in_place=3 if len(data) == 2 and not start["copies"] else None,
    )[0]
