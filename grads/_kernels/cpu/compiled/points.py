"""Gather and scatter as calls of one loop on an (outer, axis, inner) view."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from grads._core.check import Check
from grads._core.points import Points, Shape, positions_along, reduction_for
from grads._kernels.cpu.compiled import guard, plans
from grads._kernels.cpu.compiled.launch import as_words, carrier, launch

# Short rows are grouped into tiles of this many bytes, which stay in the first-level cache.
GROUP_BYTES = 2**15
# A tile of the table that is visited at random should stay in the second-level cache.
TILE_BYTES = 2**19
CACHE_LINE = 64
# A part of a list must be worth a thread, and long beside the table that it needs.
FEWEST_IN_PART, PICKS_PER_PLACE, MOST_PARTS = 2**15, 4, 4
# The formats that a loop widens as it works, each with the bytes of a widened element.
WIDENED_BYTES = {"float16": 4, "bfloat16": 4, "long_float32": 8, "long_float64": 16}


def gather(points: Points, x: Array) -> Array:
    return _launch(points, "gather", carrier(x.dtype), [x], [points.picked_shape])[0]


def gather_adjoint(points: Points, cotangent: Array) -> Array:
    return _reduce(points, "add", None, cotangent)


def scatter(points: Points, reduction: str, x: Array, updates: Array) -> Array:
    return _reduce(points, reduction, x, updates)


def scatter_sum(points: Points, terms: Array) -> Array:
    dtype, size = terms.dtype, math.prod(points.shape)
    name = f"long_{dtype}" if dtype.kind == "f" else carrier(dtype)
    action = "compensated_add" if name == "long_float64" else "add"
    # Threads cannot share a small table, so each part of a long list of scalars gets its own.
    parts = min(terms.size // max(PICKS_PER_PLACE * size, FEWEST_IN_PART), MOST_PARTS)
    if parts < 2 or size != points.shape[points.axes[0]]:
        return _launch(points, action, name, [terms], [points.shape], zeroes=True)[0]
    (sums,) = _launch(points, action, name, [terms], [(parts, *points.shape)], True, parts)
    return sums.sum(0, dtype)


def assign_adjoint(points: Points, cotangent: Array) -> Sequence[Array]:
    shapes = [points.shape, points.picked_shape]
    return _launch(points, "extract", carrier(cotangent.dtype), [cotangent], shapes)


def _reduce(points: Points, reduction: str, x: Array | None, updates: Array) -> Array:
    """`x` is None for zeros, which each tile then writes just before it adds to them."""
    dtype, operands = updates.dtype, [updates] if x is None else [x, updates]
    reduction = reduction_for(reduction, dtype)
    # Sums and products of integers have the same bits whether they are signed or not.
    wraps_around = dtype.kind == "i" and reduction in ("add", "mul")
    name = (
        carrier(dtype) if reduction == "assign" or dtype.kind == "b" or wraps_around else dtype.name
    )
    if name.startswith("float8"):
        wide = _reduce(points, reduction, x if x is None else x.astype("f4"), updates.astype("f4"))
        return wide.astype(dtype)
    return _launch(points, reduction, name, operands, [points.shape], zeroes=x is None)[0]


@jax.enable_x64(True)  # for positions on a huge axis
def _launch(
    points: Points,
    action: str,
    dtype_name: str,
    operands: Sequence[Array],
    shapes: Sequence[Shape],
    zeroes: bool = False,
    parts: int = 1,
) -> Sequence[Array]:
    dtype = operands[0].dtype
    index, check, view = view_of(points)
    if parts > 1:
        view |= {"outer": parts, "index_rows": parts, "count": -(-view["count"] // parts)}
        view |= {"is_split": True}
    widens, itemsize = dtype_name in WIDENED_BYTES, WIDENED_BYTES.get(dtype_name, dtype.itemsize)
    writes_operand = action != "gather" and not zeroes
    copies = writes_operand and points.is_kept
    tiling, work = _tiling(view, itemsize, action == "gather", zeroes or copies, widens)
    return launch(
        ("points", action, dtype_name, f"int{8 * index.itemsize}"),
        plans.encode(plans.POINTS, **view, **tiling, zeroes=zeroes, copies=copies),
        [index, *operands],
        [(shape, dtype) for shape in shapes],
        in_place=1 if writes_operand and not copies else None,
        check=check,
        work=work,
    )


def view_of(points: Points) -> tuple[Array, Check | None, dict[str, int]]:
    """One index, its check and the sizes of `plans.POINTS`. Usual calls keep their own index."""
    shape, picked, index_shape = points.shape, points.picked_shape, points.index_shape
    # Axes along which picks can meet in one element become the one indexed axis.
    merged = [a for a in range(len(shape)) if a in points.axes or shape[a] != picked[a]]
    first, end = merged[0], merged[-1] + 1
    varying = [a for a in range(end, len(shape)) if index_shape[a] != 1]
    if varying and index_shape[end:] != shape[end:]:  # lanes and rows do not mix
        end = varying[-1] + 1
    length, count = math.prod(shape[first:end]), math.prod(picked[first:end])
    index, check = as_words(points.indices[0]), points.check
    wrap = length if points.wraps and index.dtype.kind == "i" else 0
    if (
        len(points.axes) > 1
        or length != shape[points.axes[0]]
        or index_shape[first:end] != picked[first:end]
    ):
        if check:
            guard.report(check, index, partitioned=False, can_raise=True)
        index, check, wrap = _flat_index(points, first, end), None, 0
    if length >= 2**31 and index.itemsize == 4:  # the loop needs the length to fit the index
        index = index.astype("int64")
    index, rows, repeat = row_pattern(index, shape[:first])
    inner = math.prod(shape[end:])
    lanes = inner if math.prod(index_shape[end:]) > 1 else 1
    sizes = {"outer": math.prod(shape[:first]), "length": length, "count": count, "wrap": wrap}
    sizes |= {"lanes": lanes, "width": inner // lanes, "index_rows": rows, "index_repeat": repeat}
    return index, check, sizes


def row_pattern(index: Array, outer: Shape) -> tuple[Array, int, int]:
    """`index`, its number of rows, and for how many rows of `outer` on end each one serves."""
    varying = [axis for axis in range(len(outer)) if index.shape[axis] != 1]
    first, end = (varying[0], varying[-1] + 1) if varying else (0, 0)
    index = jnp.broadcast_to(index, (*index.shape[:first], *outer[first:end], *index.shape[end:]))
    return index, math.prod(outer[first:end]), math.prod(outer[end:])


def _flat_index(points: Points, first: int, end: int) -> Array:
    """Positions in axes `first` to `end` taken as one; -1 for a point that is out of range."""
    points, shape = replace(points.normalised(), in_bounds=False), points.shape
    given = dict(zip(points.axes, points.indices, strict=True))
    flat = jnp.zeros((1,) * len(shape), "int32" if math.prod(shape[first:end]) < 2**31 else "int64")
    for axis in range(first, end):
        own = given.get(axis, positions_along(axis, len(shape), shape[axis]))
        flat = flat * shape[axis] + own.astype(flat.dtype)
    return points.where_inside(flat, -1)


def _tiling(
    view: dict[str, int], itemsize: int, gathers: bool, fills: bool, widens: bool
) -> tuple[dict[str, Any], int]:
    """How to cut a call up, and its work. `fills` says that it writes the whole table."""
    outer, length, count, lanes = (view[name] for name in ("outer", "length", "count", "lanes"))
    row_bytes = lanes * view["width"] * itemsize
    table_bytes, picked_bytes = length * row_bytes, count * row_bytes
    # A pick at random costs about as much as streaming half a cache line.
    slab_work = count * max(row_bytes, lanes * CACHE_LINE // 2) + table_bytes * (fills or widens)
    strip, packs, least_shares = lanes, False, 1
    if lanes > 1 and table_bytes > TILE_BYTES and 4 * count >= length:
        # A strip of a wide table maps to few cache sets, so it is copied out.
        per_line = CACHE_LINE // itemsize
        strip = min(max(TILE_BYTES // (length * CACHE_LINE), 1) * per_line, lanes)
        packs = strip < lanes and length * strip * itemsize <= 8 * TILE_BYTES
        strip = strip if packs else lanes
    elif lanes == 1 and (widens or (fills and view["width"] > 1)):
        # A small share is still in the cache after it is filled. But each reads the whole index.
        least_shares = min(table_bytes // TILE_BYTES, slab_work // (count * 2 * CACHE_LINE))
    group = max(GROUP_BYTES // max(table_bytes, picked_bytes), 1)
    tiling = {"group": group, "strip": strip, "packs": packs, "least_shares": max(least_shares, 1)}
    # Sorting scalars out by owner costs more than to write them, while the cache holds the table.
    if (
        not gathers
        and row_bytes == lanes * itemsize
        and table_bytes < min(16 * count * lanes, 2**23)
    ):
        tiling["fewest_worthwhile"] = 4
    return tiling, outer * slab_work
