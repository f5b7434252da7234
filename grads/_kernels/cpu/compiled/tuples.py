"""Flattens tuples of positions, and checks them in the same pass."""

import numpy as np
from jax import Array, lax

from grads._core.tuples import Grid
from grads._kernels.cpu.compiled import guard, plans
from grads._kernels.cpu.compiled.launch import as_words, launch

MAX_DEPTH = 8
GRID = plans.integers("wraps", sizes=(np.int64, MAX_DEPTH))


def ravel(grid: Grid, tuples: Array) -> Array:
    tuples, depth = as_words(tuples), len(grid.sizes)
    sizes = grid.sizes + (1,) * (MAX_DEPTH - depth)
    failed, flat = launch(
        ("tuples", f"int{8 * tuples.itemsize}", str(depth)),
        plans.encode(GRID, wraps=grid.wraps and tuples.dtype.kind == "i", sizes=sizes),
        [tuples],
        [((), bool), (tuples.shape[:-1], "int32")],
        work=tuples.nbytes // 2,
        gives_verdict=True,
    )

    def name_the_offender() -> None:
        for axis, check in enumerate(grid.checks):
            guard.report(check, tuples[..., axis], partitioned=False, can_raise=True)

    if grid.checks:
        lax.cond(failed, name_the_offender, lambda: None)
    return flat
