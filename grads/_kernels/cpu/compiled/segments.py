"""The segment kernels as calls of one loop over rows of float32."""

import hashlib
import math
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import jax
from jax import Array

from grads._core import formulas
from grads._core.points import Points
from grads._kernels.cpu.compiled import plans
from grads._kernels.cpu.compiled.launch import launch
from grads._kernels.cpu.compiled.points import CACHE_LINE, TILE_BYTES, view_of

Formula = Callable[..., Any]
LANES = (4, 8, 16)  # a row that fits one such vector needs no loop
MOST_STATE_BYTES = 2**25  # of scratch for one thread


def scatter_sum(points: Points, terms: Array) -> Array:
    return sum_rows(points, formulas.itself, (), terms)


def gather_rows(points: Points, table: Array) -> Array:
    return map_rows(points, formulas.itself, (table,))


def map_rows(points: Points, formula: Formula, tables: Sequence[Array], *rows: Array) -> Array:
    return _launch(points, "map", formula, rows, tables, [(points.picked_shape, "float32")])[0]


def sum_rows(points: Points, formula: Formula, tables: Sequence[Array], *rows: Array) -> Array:
    return _launch(points, "sum", formula, rows, tables, [(points.shape, "float32")])[0]


def bound_rows(points: Points, rows: Array) -> Array:
    return _launch(points, "bound", formulas.itself, [rows], (), [(points.shape, "float32")])[0]


def extreme_rows(points: Points, reduction: str, rows: Array) -> Sequence[Array]:
    results = [(points.shape, "float32"), (points.shape, "int32")]
    return _launch(points, reduction, formulas.itself, [rows], (), results)


@cache
def _edition() -> str:
    """The formulas lie outside the folder whose changes renew the disk cache."""
    return hashlib.sha256(Path(formulas.__file__).read_bytes()).hexdigest()[:8]


@jax.enable_x64(True)  # for positions on a huge axis
def _launch(
    points: Points,
    action: str,
    formula: Formula,
    rows: Sequence[Array],
    tables: Sequence[Array],
    results: Sequence[Any],
) -> Sequence[Array]:
    index, check, view = view_of(points)
    width = view["width"]
    lanes = next((str(lanes) for lanes in LANES if width <= lanes), "many")
    work = view["count"] * max(4 * width, CACHE_LINE // 2) * max(len(rows), 1)
    # Small shares keep their running results in the cache. But each reads all the ids.
    state_bytes = 8 * view["length"] * width
    shares = min(state_bytes // TILE_BYTES, 4 * width // CACHE_LINE * 2)
    shares = max(shares, state_bytes // MOST_STATE_BYTES + 1)
    variant = action, formula.__name__, str(len(rows)), lanes, f"int{8 * index.itemsize}"
    return launch(
        ("segments", *variant, _edition()),
        plans.encode(plans.POINTS, **view, least_shares=shares),
        [index, *rows, *tables],
        results,
        check=check,
        work=view["outer"] * work + 4 * math.prod(points.shape),
    )
