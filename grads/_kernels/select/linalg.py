"""The table's entries for linear algebra."""

import math
from collections.abc import Callable
from typing import Any

import jax
from jax import Array

from grads._core.jax_traits import (
    LAPACK_CAN_DEADLOCK,
)
from grads._core.kernel import Target
from grads._kernels.cpu.xla.linalg import batch, expansion, jacobi, looped, unrolled
from grads._kernels.reference.linalg import lu, matrices, svd
from grads._kernels.reference.linalg.matrices import is_within
from grads._kernels.select.choices import (
    Choices,
    Composite,
    Tuned,
    on_whole_cpu_arrays,
)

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
            on_whole_cpu_arrays,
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
