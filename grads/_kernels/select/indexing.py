"""The table's entries for gathers, scatters, blocks and repeats."""

import math
from typing import Any

from jax import Array

from grads._core.jax_traits import (
    WIDENS_BFLOAT16,
)
from grads._core.kernel import Target
from grads._core.points import Block, Points
from grads._kernels.cpu.compiled import block as compiled_block
from grads._kernels.cpu.compiled import guard as compiled_guard
from grads._kernels.cpu.compiled import points as compiled_points
from grads._kernels.cpu.compiled import runs as compiled_runs
from grads._kernels.cpu.compiled import segments as compiled_segments
from grads._kernels.cpu.compiled import tuples as compiled_tuples
from grads._kernels.cpu.xla import counting as xla_counting
from grads._kernels.cpu.xla import rows as xla_rows
from grads._kernels.reference import block, guard, points, repeat, tuples
from grads._kernels.select.choices import (
    Choices,
    Function,
    Tuned,
    always,
    can_call,
    compiled,
)

# A compiled call fuses with nothing, so XLA keeps reads and block writes of fewer elements,
FEWEST_COMPILED = 2**12
# and reads of so small a share of an array that fusion spares computing the rest.
SPARSEST_COMPILED = 1 / 64
# XLA knows the width of a row when it compiles, which makes it the faster on narrower ones.
NARROWEST_COMPILED = 16
# Up to this many copies, adding slices beats a reduction.
MAX_UNROLLED_COPIES = 16


def _at_points(function: Function, pays: Function = always) -> Tuned:
    tuned = compiled(function, pays, takes=lambda at, *rest: not at.is_empty)
    return tuned._replace(checks_indices=True)


def _gather(at: Points, x: Array) -> Array:
    return (compiled_segments.gather_rows if _fits_a_vector(at, x) else compiled_points.gather)(
        at, x
    )


def _is_narrow_row(at: Points) -> bool:
    after = max(at.axes) + 1
    return 1 < math.prod(at.shape[after:]) < NARROWEST_COMPILED and set(at.index_shape[after:]) == {
        1
    }


def _fits_a_vector(at: Points, x: Array) -> bool:
    """The loop over segments moves such a row with one instruction."""
    return x.dtype == "float32" and _is_narrow_row(at)


def _gather_pays(target: Target, at: Points, x: Array) -> bool:
    is_many = math.prod(at.picked_shape) >= max(FEWEST_COMPILED, x.size * SPARSEST_COMPILED)
    return is_many and (_fits_a_vector(at, x) or not _is_narrow_row(at))


def _adjoint_pays(target: Target, at: Points, cotangent: Array) -> bool:
    if points.reads_once_per_row(at):  # it needs no sums, so no float32 copy of every zero either
        return cotangent.dtype.itemsize > 2
    # XLA scatters straight into another gradient of the same table, such as a tied embedding's.
    return (
        cotangent.dtype.itemsize <= 2 or cotangent.size >= math.prod(at.shape) * SPARSEST_COMPILED
    )


def _block_pays(target: Target, at: Block, x: Array, *rest: Any) -> bool:
    return math.prod(at.spans) >= FEWEST_COMPILED or (WIDENS_BFLOAT16 and x.dtype == "bfloat16")


TABLE = {
    "gather": Choices(
        points.gather,
        _at_points(_gather, _gather_pays),
        Tuned(
            "xla", xla_rows.gather, lambda t, at, x: t.tuned and not at.is_empty and x.size < 2**31
        ),
    ),
    "gather_adjoint": Choices(
        points.gather_adjoint, _at_points(compiled_points.gather_adjoint, _adjoint_pays)
    ),
    # XLA's scatter fuses with nothing either, so the compiled one takes every size.
    "scatter": Choices(points.scatter, _at_points(compiled_points.scatter)),
    "assign_adjoint": Choices(points.assign_adjoint, _at_points(compiled_points.assign_adjoint)),
    "ravel": Choices(
        tuples.ravel,
        compiled(
            compiled_tuples.ravel,
            takes=lambda grid, _: len(grid.sizes) <= compiled_tuples.MAX_DEPTH,
        )._replace(checks_indices=True),
    ),
    "write_block": Choices(
        block.write_block,
        compiled(compiled_block.write_block, _block_pays, takes=compiled_block.fits),
    ),
    "block_adjoint": Choices(
        block.block_adjoint,
        compiled(compiled_block.block_adjoint, _block_pays, takes=compiled_block.fits),
    ),
    "repeat_each": Choices(
        repeat.repeat_each,
        compiled(
            compiled_runs.repeat_each, takes=lambda counts, _, size, x: counts.size * size > 0
        ),
    ),
    "sum_runs": Choices(
        repeat.sum_runs, compiled(compiled_runs.sum_runs, takes=lambda counts, *_: counts.size > 0)
    ),
    "report": Choices(
        guard.report, Tuned("compiled", compiled_guard.report, lambda t, *call: can_call(t))
    ),
    "sum_copies": Choices(
        repeat.sum_copies,
        Tuned(
            "xla",
            xla_counting.sum_copies,
            lambda t, copies, times, axis: t.cpu and times <= MAX_UNROLLED_COPIES,
        ),
    ),
}
