"""From counts and masks to positions."""

from collections.abc import Sequence
from dataclasses import dataclass

import jax.numpy as jnp
from jax import Array, lax

from grads.gather import ScatterAdd
from grads.kernel import BatchDims, Kernel, Target

INT32_MAX = 2**31 - 1


@dataclass(frozen=True)
class RunningTotal(Kernel):
    """Cumulative sums of int32 counts along the last axis; they stop at `INT32_MAX`."""

    def run(self, target: Target, *args: Array) -> Sequence[Array]:
        counts = args[0].astype("uint32")

        def add(total: Array, count: Array) -> Array:
            return lax.min(total + count, jnp.uint32(INT32_MAX))

        if counts.size == 0:
            return args
        if not target.tuned:
            # The first total past the limit has not wrapped yet, so it marks all that follow.
            totals = lax.cumsum(counts, counts.ndim - 1)
            past = lax.cummax(totals, counts.ndim - 1) > INT32_MAX
            return [jnp.where(past, INT32_MAX, totals).astype("int32")]

        # XLA compiles a scalar loop into one tight kernel, several times faster than its cumsum.
        def along_row(row: Array) -> Array:
            return lax.scan(lambda total, n: (add(total, n),) * 2, jnp.zeros_like(row[0]), row)[1]

        rows = counts.reshape(-1, counts.shape[-1])
        return [lax.map(along_row, rows).reshape(counts.shape).astype("int32")]

    def batch(self, args: Sequence[Array], dims: BatchDims) -> tuple[Sequence[Array], BatchDims]:
        return self(jnp.moveaxis(args[0], dims[0] or 0, 0)), (0,)


def running_total(counts: Array) -> Array:
    return RunningTotal()(counts.astype("int32"))[0]


def sources_of_counts(counts: Array, size: int) -> Array:
    """Position `i`, `counts[i]` times, cut to `size` or padded with `len(counts)`.

    The source of a slot is the number of runs that end at or before it.
    """
    ends = running_total(counts)
    ending_here = ScatterAdd((0,)).apply([ends], jnp.zeros(size, "int32"), jnp.ones_like(ends))
    return running_total(ending_here)
