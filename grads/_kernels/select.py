"""The one table that says which implementation of a kernel takes which call."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any, NamedTuple

import jax
from jax import Array, lax

from grads._core.jax_traits import (
    LAPACK_CAN_DEADLOCK,
    REDUCE_DROPS_NAN,
    SCALAR_MATH,
    WIDENS_BFLOAT16,
)
from grads._core.kernel import FORCED, Target
from grads._core.points import Block, Points
from grads._kernels.cpu.compiled import block as compiled_block
from grads._kernels.cpu.compiled import guard as compiled_guard
from grads._kernels.cpu.compiled import launch
from grads._kernels.cpu.compiled import points as compiled_points
from grads._kernels.cpu.compiled import runs as compiled_runs
from grads._kernels.cpu.xla import counting as xla_counting
from grads._kernels.cpu.xla import elementwise as xla_elementwise
from grads._kernels.cpu.xla import ranges as xla_ranges
from grads._kernels.cpu.xla import reductions as xla_reductions
from grads._kernels.cpu.xla import rows as xla_rows
from grads._kernels.cpu.xla.linalg import batch, expansion, jacobi, looped, unrolled
from grads._kernels.reference import block, elementwise, guard, points, ranges, reductions, repeat
from grads._kernels.reference.linalg import lu, matrices, svd
from grads._kernels.reference.linalg.matrices import Dispatch, is_within

Function = Callable[..., Any]

# A compiled call fuses with nothing, so XLA keeps reads and block writes of fewer elements,
FEWEST_COMPILED = 2**12
# and reads of so small a share of an array that fusion spares computing the rest.
SPARSEST_COMPILED = 1 / 64
# XLA knows the width of a row when it compiles, which makes it the faster on narrower ones.
NARROWEST_COMPILED = 16
# A variadic reduce is vectorised only along rows, and only pays on rows of some length.
MIN_VECTOR_ROW = 32
# Up to this many copies, adding slices beats a reduction.
MAX_UNROLLED_COPIES = 16
# Fewer matrices than this do not fill a vector register.
FEWEST_VECTORISED = 16
# The largest matrices for each method. Beyond 3×3 Cramer's rule has a small error but not a small
# residual, and the compile time of unrolled code grows with every row.
LARGEST_EXPANDED, LARGEST_SOLVED = 4, 3
LARGEST_UNROLLED, LARGEST_SUMMED, LARGEST_LOOPED = 12, 12, 20
LONGEST_JACOBI, MOST_JACOBI_BYTES = 32, 384
# With more right-hand sides than this, LAPACK's substitution is the faster at any size.
MOST_LOOPED_COLUMNS = 4
# Beyond this size, scaling slows the transposition for LAPACK by more than a branch costs.
LARGEST_ALWAYS_SCALED = 128


def _always(*call: Any) -> bool:
    return True


class Tuned(NamedTuple):
    """An implementation beside the reference. `takes` and `pays` get the target and the call."""

    name: str
    function: Function
    takes: Callable[..., bool]  # it gives the right result
    pays: Callable[..., bool] = _always  # and is the fastest; not asked if it is forced
    required: bool = False  # the reference is unsafe on what this takes, whatever is forced
    checks_indices: bool = False  # it takes `Points` that are not normalised


class Choices:
    """A kernel's implementations. The first tuned one that takes a call and pays gets it."""

    def __init__(self, reference: Function, *tuned: Tuned) -> None:
        self.reference, self.tuned = reference, tuned


class Composite(Choices):
    """A kernel made of others. Its implementations get a `Dispatch` before the call's arguments."""


def _on_whole_cpu_arrays(target: Target, *call: Any) -> bool:
    return target.tuned


def _can_call(target: Target) -> bool:
    """A compiled call cannot be exported, as the process that loads it may lack the kernel."""
    return target.cpu and not target.exported and launch.is_available()


def _compiled(function: Function, pays: Function = _always, takes: Function = _always) -> Tuned:
    """A compiled kernel whose last argument is its data. XLA cannot partition it."""

    def takes_call(target: Target, *call: Any) -> bool:
        is_plain = call[-1].size > 0 and launch.is_addressable(call[-1].dtype)
        return target.tuned and is_plain and takes(*call) and _can_call(target)

    return Tuned("compiled", function, takes_call, pays)


def _at_points(function: Function, pays: Function = _always) -> Tuned:
    tuned = _compiled(function, pays, takes=lambda at, *rest: not at.is_empty)
    return tuned._replace(checks_indices=True)


def _gather_pays(target: Target, at: Points, x: Array) -> bool:
    picks, width = math.prod(at.picked_shape), math.prod(at.shape[max(at.axes) + 1 :])
    is_narrow_row = 1 < width < NARROWEST_COMPILED and at.index_shape[-1] == 1
    return picks >= max(FEWEST_COMPILED, x.size * SPARSEST_COMPILED) and not is_narrow_row


def _adjoint_pays(target: Target, at: Points, cotangent: Array) -> bool:
    """One read per row needs no sums, and the loop would round a float32 copy of every zero."""
    return cotangent.dtype.itemsize > 2 or not points.reads_once_per_row(at)


def _block_pays(target: Target, at: Block, x: Array, *rest: Any) -> bool:
    return math.prod(at.spans) >= FEWEST_COMPILED or (WIDENS_BFLOAT16 and x.dtype == "bfloat16")


def _is_long_row(target: Target, x: Array, axes: tuple[int, ...], *rest: Any) -> bool:
    along_rows = axes == tuple(range(x.ndim - len(axes), x.ndim))
    return along_rows and math.prod(x.shape[axis] for axis in axes) >= MIN_VECTOR_ROW


def may_unroll(a: Array) -> bool:
    return is_within(LARGEST_UNROLLED, a)


def is_small_product(a: Array, b: Array) -> bool:
    return is_within(LARGEST_SUMMED, a) and is_within(LARGEST_SUMMED, b) and not _is_shared(a, b)


def _is_shared(a: Array, b: Array) -> bool:
    return a.shape[:-2] != b.shape[:-2]


def _is_many(target: Target, a: Array, *rest: Any, least: int = FEWEST_VECTORISED) -> bool:
    """Whether the batch holds `least` matrices. One of unknown size is taken to."""
    count = batch.batch_size(a)
    return jax.export.is_symbolic_dim(count) or count >= least


def _on_cpu_matrices(target: Target, a: Array, *rest: Any) -> bool:
    return target.cpu and not any(map(jax.export.is_symbolic_dim, a.shape[-2:]))


def _expands_up_to(size: int) -> Callable[..., bool]:
    return lambda t, a, *_: t.cpu and a.dtype == "float32" and is_within(size, a)


def _can_deadlock(target: Target, *call: Any) -> bool:
    return LAPACK_CAN_DEADLOCK and target.cpu and _is_many(target, call[-1], least=2)


def _beats_lapack(target: Target, a: Array, is_small: bool) -> bool:
    """Many small matrices do, and a sharded batch, which feeding LAPACK in pieces would gather."""
    return (is_small and _is_many(target, a)) or (target.partitioned and _can_deadlock(target, a))


def _looped_pays(target: Target, a: Array, b: Array | None = None, *rest: Any) -> bool:
    """The loop is bound by memory traffic, and loses to LAPACK on wider entries."""
    is_narrow = b is None or (isinstance(b.shape[-1], int) and b.shape[-1] <= MOST_LOOPED_COLUMNS)
    is_small = is_narrow and a.dtype == "float32" and is_within(LARGEST_LOOPED, a)
    return _beats_lapack(target, a, is_small) or (b is not None and _is_shared(a, b))


def _jacobi_pays(target: Target, a: Array, *rest: Any) -> bool:
    size = math.prod(a.shape[-2:]) * a.dtype.itemsize
    return _beats_lapack(target, a, is_within(LONGEST_JACOBI, a) and size <= MOST_JACOBI_BYTES)


TABLE = {
    "gather": Choices(
        points.gather,
        _at_points(compiled_points.gather, _gather_pays),
        Tuned(
            "xla", xla_rows.gather, lambda t, at, x: t.tuned and not at.is_empty and x.size < 2**31
        ),
    ),
    # XLA's scatter fuses with nothing either, so the compiled one takes every size.
    "gather_adjoint": Choices(
        points.gather_adjoint, _at_points(compiled_points.gather_adjoint, _adjoint_pays)
    ),
    "scatter": Choices(points.scatter, _at_points(compiled_points.scatter)),
    "assign_adjoint": Choices(points.assign_adjoint, _at_points(compiled_points.assign_adjoint)),
    "write_block": Choices(
        block.write_block,
        _compiled(compiled_block.write_block, _block_pays, takes=compiled_block.fits),
    ),
    "block_adjoint": Choices(
        block.block_adjoint,
        _compiled(compiled_block.block_adjoint, _block_pays, takes=compiled_block.fits),
    ),
    "repeat_each": Choices(
        repeat.repeat_each,
        _compiled(
            compiled_runs.repeat_each, takes=lambda counts, _, size, x: counts.size * size > 0
        ),
    ),
    "sum_runs": Choices(
        repeat.sum_runs, _compiled(compiled_runs.sum_runs, takes=lambda counts, *_: counts.size > 0)
    ),
    "report": Choices(
        guard.report, Tuned("compiled", compiled_guard.report, lambda t, *call: _can_call(t))
    ),
    "sum_copies": Choices(
        repeat.sum_copies,
        Tuned(
            "xla",
            xla_counting.sum_copies,
            lambda t, copies, times, axis: t.cpu and times <= MAX_UNROLLED_COPIES,
        ),
    ),
    "running_total": Choices(
        repeat.running_total,
        Tuned("xla", xla_counting.running_total, lambda t, counts: t.tuned and counts.size > 0),
    ),
    "extreme": Choices(
        reductions.extreme,
        # A max or min across devices skips NaN in every release.
        Tuned(
            "xla",
            reductions.native_extreme,
            lambda t, x, *_: not (t.partitioned or (t.cpu and REDUCE_DROPS_NAN)),
        ),
    ),
    "count_ties": Choices(
        reductions.count_ties,
        Tuned(
            "xla",
            xla_reductions.count_ties,
            lambda t, x, *_: t.tuned and x.size < 2**31,
            _is_long_row,
        ),
    ),
    "moments": Choices(
        reductions.moments, Tuned("xla", xla_reductions.moments, _on_whole_cpu_arrays)
    ),
    "sinusoid": Choices(
        elementwise.sinusoid,
        Tuned(
            "xla",
            xla_elementwise.sinusoid,
            lambda t, x, cosine: t.cpu and x.dtype == "float32",
            lambda *call: SCALAR_MATH,
        ),
    ),
    "rsqrt": Choices(
        lax.rsqrt,
        Tuned(
            "xla",
            xla_elementwise.rsqrt,
            lambda t, x: t.cpu and x.dtype.kind != "c",
            lambda *call: SCALAR_MATH,
        ),
    ),
    "spaced_floats": Choices(
        ranges.spaced_floats,
        Tuned("xla", xla_ranges.spaced_floats, lambda t, *call: t.cpu and call[-1] == "float32"),
    ),
    "spaced_integers": Choices(
        ranges.spaced_integers,
        Tuned(
            "xla",
            partial(ranges.spaced_integers, guess_in="float64"),
            lambda t, *call: t.cpu,
            lambda t, start, stop, count: count - 1 > ranges.MAX_FLOAT32_FACTOR,
        ),
    ),
    "matmul": Choices(
        matrices.matmul,
        Tuned("xla", batch.matmul, lambda t, a, b: t.cpu and is_small_product(a, b), _is_many),
    ),
    "library_call": Composite(
        matrices.library_call, Tuned("xla", batch.lapack_in_pieces, _can_deadlock, required=True)
    ),
    "eliminate": Composite(
        lu.eliminate,
        Tuned("expansion", expansion.eliminate, _expands_up_to(LARGEST_EXPANDED)),
        Tuned("unrolled", unrolled.eliminate, lambda t, a, *_: t.cpu and may_unroll(a), _is_many),
    ),
    "solve": Composite(
        lu.solve,
        Tuned("expansion", expansion.solve, _expands_up_to(LARGEST_SOLVED)),
        Tuned(
            "unrolled",
            unrolled.solve,
            lambda t, a, b, *_: t.cpu and may_unroll(a) and not _is_shared(a, b),
            _is_many,
        ),
        # The loop broadcasts a shared matrix. The reference merges axes, which would gather them.
        Tuned(
            "looped",
            lu.solve_packed,
            lambda t, a, b, *_: _on_cpu_matrices(t, a) and _is_shared(a, b),
            lambda t, *call: t.partitioned,
        ),
    ),
    "scaled_lu": Composite(lu.scaled_lu),
    "lu": Composite(lu.factor, Tuned("looped", looped.factor, _on_cpu_matrices, _looped_pays)),
    "substitute": Composite(
        lu.substitute, Tuned("looped", looped.substitute, _on_cpu_matrices, _looped_pays)
    ),
    "pivot_order": Choices(lu.pivot_order, Tuned("xla", looped.pivot_order, lambda t, *_: t.cpu)),
    "equilibrate": Choices(
        matrices.equilibrate,
        Tuned(
            "xla",
            looped.equilibrate_if_needed,
            _on_whole_cpu_arrays,
            lambda t, a, *_: not is_within(LARGEST_ALWAYS_SCALED, a),
        ),
    ),
    "svd": Composite(svd.svd, Tuned("jacobi", jacobi.svd, _on_cpu_matrices, _jacobi_pays)),
    "pinv": Composite(
        svd.pinv,
        Tuned(
            "xla",
            svd.pinv_if_full_rank,
            lambda t, a, *_: a.shape[-2] == a.shape[-1] or t.cpu,
            lambda t, a, *_: a.shape[-2] == a.shape[-1] or not _jacobi_pays(t, a),
        ),
    ),
}

_offers: ContextVar[set[tuple[str, str]] | None] = ContextVar("jaxops_offers", default=None)


def run(kernel: str, target: Target, *call: Any) -> Any:
    """Run a call of `kernel` by the implementation that the table, or the user, chooses."""
    choices, tuned = TABLE[kernel], choose(kernel, target, *call)
    args = (Dispatch(run, target), *call) if isinstance(choices, Composite) else call
    return (tuned.function if tuned else choices.reference)(*args)


def choose(kernel: str, target: Target, *call: Any) -> Tuned | None:
    """The implementation that gets a call, or None for the reference."""
    forced, listed = FORCED.value, TABLE[kernel].tuned
    if (offers := _offers.get()) is not None:
        offers.update((kernel, tuned.name) for tuned in listed if tuned.takes(target, *call))
    for tuned in listed:
        is_wanted = forced in ("auto", tuned.name) or tuned.required
        is_able = is_wanted and tuned.takes(target, *call)
        if is_able and (forced != "auto" or tuned.pays(target, *call)):
            return tuned
    return None


def names() -> list[str]:
    tuned = {tuned.name for choices in TABLE.values() for tuned in choices.tuned}
    return ["auto", "reference", *sorted(tuned)]


@contextmanager
def recording_offers() -> Iterator[set[tuple[str, str]]]:
    """Collects the kernel and name of each tuned implementation that could take a call inside."""
    offers: set[tuple[str, str]] = set()
    token = _offers.set(offers)
    try:
        yield offers
    finally:
        _offers.reset(token)
