"""The table's entries for linear algebra."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
from jax import Array

from grads._core.jax_traits import LAPACK_CAN_DEADLOCK
from grads._core.kernel import Target
from grads._kernels.cpu.compiled import linalg as lanes
from grads._kernels.cpu.xla.linalg import batch, expansion, jacobi, looped
from grads._kernels.reference.linalg import exponential, lu, matrices, svd, triangular
from grads._kernels.reference.linalg.matrices import is_within
from grads._kernels.select.choices import (
    Choices,
    Composite,
    Function,
    Tuned,
    can_call,
    compiled,
    on_whole_cpu_arrays,
)

# A compiled loop costs the same for 1 matrix as for 16. It pays on a batch that holds a matrix for
# every so many of one's rows; for Jacobi's rotations, of its entries.
ROWS_PER_MATRIX, ENTRIES_PER_MATRIX = 12, 80
MOST_ROTATED_COLUMNS = 4  # up to which an SVD is the quickest way to pinv
# The largest matrices for each method. Beyond 3×3 Cramer's rule has a small error but not a small
# residual.
LARGEST_EXPANDED, LARGEST_SOLVED = 4, 3
FEWEST_OVER_EXPANSION = 8
FEWEST_GATED = 4096  # entries; fewer are not worth a call that fuses with nothing
# Beyond this size, scaling slows the transposition for LAPACK by more than a branch costs.
LARGEST_ALWAYS_SCALED = 128

# The rest is for programs that cannot call a compiled loop.
FEWEST_VECTORISED = 16  # fewer matrices do not fill a vector register
LARGEST_UNROLLED, FASTEST_UNROLLED, LARGEST_LOOPED = 12, 4, 20
LONGEST_JACOBI, MOST_JACOBI_BYTES = 32, 384
# With more right-hand sides than this, LAPACK's substitution is the faster at any size.
MOST_LOOPED_COLUMNS = 4


def is_small(a: Array) -> bool:
    return is_within(lanes.LONGEST_SIDE, a)


def are_small_and_alike(*arrays: Array) -> bool:
    kinds = {(x.shape[:-2], x.dtype) for x in arrays}
    return len(kinds) == 1 and all(map(is_small, arrays))


def _operands(call: Any) -> list[Array]:
    return [x for x in call if isinstance(x, Array)]


def _lanes_take(target: Target, *call: Any) -> bool:
    operands = _operands(call)
    is_plain = target.tuned and are_small_and_alike(*operands) and all(x.size for x in operands)
    return is_plain and can_call(target)


def _lanes_pay(target: Target, *call: Any) -> bool:
    a = _operands(call)[0]
    if a.dtype.kind == "c":  # these loops take long to compile, and gain little on a few matrices
        return _is_many(target, a)
    return batch.batch_size(a) * ROWS_PER_MATRIX >= max(a.shape[-2:])


def _rotations_pay(target: Target, a: Array, *rest: Any) -> bool:
    is_enough = batch.batch_size(a) * ENTRIES_PER_MATRIX >= math.prod(a.shape[-2:])
    return is_enough and _lanes_pay(target, a)


def _full_rank_pays(target: Target, a: Array, *rest: Any) -> bool:
    if _lanes_take(target, a):
        return a.shape[-1] > MOST_ROTATED_COLUMNS
    return a.shape[-2] == a.shape[-1] or not _jacobi_pays(target, a)


def _product_pays(target: Target, transposed: Any, *factors: Array) -> bool:
    is_outer = len(factors) == 2 and factors[0].shape[-1 - transposed[0]] == 1
    return not is_outer and batch.batch_size(factors[0]) >= FEWEST_VECTORISED


def _gate_pays(target: Target, *call: Any) -> bool:
    return call[-1].size >= FEWEST_GATED and call[-1].ndim > 1


def _expansion_pays(target: Target, a: Array, *rest: Any) -> bool:
    """It loads no compiled loop, and for `det` it needs no fallback at singular matrices."""
    is_det = isinstance(rest[0], str) and rest[0] == "det"
    return is_det or not (
        _is_many(target, a, least=FEWEST_OVER_EXPANSION) and _lanes_take(target, a, *rest)
    )


def _on_lanes(function: Function, pays: Function = _lanes_pay) -> Tuned:
    return Tuned("compiled", function, _lanes_take, pays)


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


def _beats_lapack(target: Target, a: Array, suits: bool) -> bool:
    """Many small matrices do, and a sharded batch, which feeding LAPACK in pieces would gather."""
    return (suits and _is_many(target, a)) or (target.partitioned and _can_deadlock(target, a))


def _looped_pays(target: Target, a: Array, b: Array | None = None, *rest: Any) -> bool:
    """The loop is bound by memory traffic, and loses to LAPACK on wider entries."""
    is_narrow = b is None or (isinstance(b.shape[-1], int) and b.shape[-1] <= MOST_LOOPED_COLUMNS)
    suits = is_narrow and a.dtype == "float32" and is_within(LARGEST_LOOPED, a)
    return _beats_lapack(target, a, suits) or (b is not None and _is_shared(a, b))


def _loops(function: Function) -> tuple[Tuned, Tuned]:
    unrolled = Tuned(
        "unrolled",
        partial(function, unroll=True),
        lambda t, a, *_: t.cpu and is_within(LARGEST_UNROLLED, a),
        lambda t, a, *_: is_within(FASTEST_UNROLLED, a) and _is_many(t, a),
    )
    return unrolled, Tuned("looped", function, _on_cpu_matrices, _looped_pays)


def _jacobi_pays(target: Target, a: Array, *rest: Any) -> bool:
    size = math.prod(a.shape[-2:]) * a.dtype.itemsize
    return _beats_lapack(target, a, is_within(LONGEST_JACOBI, a) and size <= MOST_JACOBI_BYTES)


TABLE = {
    "matmul": Choices(matrices.matmul, _on_lanes(lanes.matmul, _product_pays)),
    "is_nonzero": Choices(matrices.is_nonzero, compiled(lanes.is_nonzero, _gate_pays)),
    "clear_unused": Choices(
        matrices.clear_unused,
        compiled(
            lanes.clear_unused,
            _gate_pays,
            lambda uses, x: x.dtype.kind == "c" or x.dtype.itemsize >= 4,
        ),
    ),
    "library_call": Composite(
        matrices.library_call, Tuned("xla", batch.lapack_in_pieces, _can_deadlock, required=True)
    ),
    "eliminate": Composite(
        lu.eliminate,
        Tuned("expansion", expansion.eliminate, _expands_up_to(LARGEST_EXPANDED), _expansion_pays),
        _on_lanes(lanes.eliminate),
    ),
    "solve": Composite(
        lu.solve,
        Tuned("expansion", expansion.solve, _expands_up_to(LARGEST_SOLVED), _expansion_pays),
        _on_lanes(lanes.solve),
        # The loop broadcasts a shared matrix. The reference merges axes, which would gather them.
        Tuned(
            "looped",
            lu.solve_packed,
            lambda t, a, b, *_: _on_cpu_matrices(t, a) and _is_shared(a, b),
            lambda t, *call: t.partitioned,
        ),
    ),
    "scaled_lu": Composite(lu.scaled_lu),
    "lu": Composite(lu.factor, *_loops(looped.factor)),
    "substitute": Composite(lu.substitute, *_loops(looped.substitute)),
    "pivot_order": Choices(lu.pivot_order, Tuned("xla", looped.pivot_order, lambda t, *_: t.cpu)),
    "equilibrate": Choices(
        matrices.equilibrate,
        Tuned(
            "xla",
            looped.equilibrate_if_needed,
            on_whole_cpu_arrays,
            lambda t, a, *_: not is_within(LARGEST_ALWAYS_SCALED, a),
        ),
    ),
    "solve_triangular": Composite(triangular.solve, _on_lanes(lanes.solve_triangular)),
    "cholesky": Composite(triangular.cholesky, _on_lanes(lanes.cholesky)),
    "qr": Composite(triangular.qr, _on_lanes(lanes.qr)),
    "eigh": Composite(svd.eigh, _on_lanes(lanes.eigh, _rotations_pay)),
    "exponential": Composite(exponential.exponential, _on_lanes(lanes.exponential)),
    "svd": Composite(
        svd.svd,
        _on_lanes(lanes.svd, _rotations_pay),
        Tuned("jacobi", jacobi.svd, _on_cpu_matrices, _jacobi_pays),
    ),
    "pinv": Composite(
        svd.pinv,
        Tuned(
            "xla",
            svd.pinv_if_full_rank,
            lambda t, a, *_: a.shape[-2] == a.shape[-1] or t.cpu,
            _full_rank_pays,
        ),
    ),
}
