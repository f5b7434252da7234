"""Tuples of positions as one checked index."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from grads._core.kernel import BatchDims, Kernel, Target
from grads._core.tuples import Grid
from grads._kernels import select
from grads._rules.guard import Guard


@dataclass(frozen=True)
class Ravel(Kernel):
    """Gives each tuple's position, or -1, and whether a check failed and stopped nothing."""

    makes_nan = False
    in_situ = True
    grid: Grid

    def run(self, target: Target, *args: Array) -> Sequence[Array]:
        (tuples,), grid = args, self.grid
        failed = jnp.zeros_like(tuples, bool, ())
        tuned = select.choose("ravel", target, grid, tuples)
        if grid.checks and not (tuned and tuned.checks_indices):
            checked = [Guard(c).run(target, tuples[..., a]) for a, c in enumerate(grid.checks)]
            tuples = jnp.stack([column for column, _ in checked], -1)
            failed = jnp.stack([flag for _, flag in checked]).any()
        return select.run("ravel", target, grid, tuples), failed

    @property
    def weakest_guard(self) -> Guard:
        """That of the shortest axis, which is the least certain to stop the program."""
        return Guard(min(self.grid.checks, key=lambda check: check.high))

    def result_types(self, *types: Any) -> Sequence[Any]:
        shapes = jax.make_jaxpr(lambda t: (t.max(-1).astype("int32"), (t > 0).any()))
        return shapes(*types).out_avals

    def batch(self, args: Sequence[Array], dims: BatchDims) -> tuple[Sequence[Array], BatchDims]:
        grid = replace(self.grid, checks=tuple(check.batched() for check in self.grid.checks))
        return Ravel(grid)(jnp.moveaxis(args[0], dims[0] or 0, 0)), (0, None)
