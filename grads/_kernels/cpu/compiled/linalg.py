"""Batches of small matrices, which the loops take sixteen at a time."""

import math
from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from grads._core.powers_of_two import ScaledFloat
from grads._kernels.cpu.compiled import plans
from grads._kernels.cpu.compiled.launch import PIECE_BYTES, launch
from grads._kernels.reference.dispatch import Dispatch
from grads._kernels.reference.linalg.lu import named_results
from grads._kernels.reference.linalg.triangular import Triangle

# Up to this size, the product of the pivots' mantissas needs no rescaling on the way.
LONGEST_SIDE = 48
LANES, MAX_FACTORS, _MAX_BUFFERS, _SLOTS = 16, 3, 4, 8

# A group of matrices is worked on in equal slots of scratch. Each buffer, operands first, has a
# slot, and real words in a matrix and in a row. Each loop says what its `sizes` are.
MATRICES = plans.integers(
    "count",
    "slot_count",
    "slot_words",
    "factors",  # the number of operands
    "transposed",  # a bit for each matrix
    "inverts",
    "is_lower",
    "has_unit_diagonal",
    "on_right",
    sizes=(np.int64, MAX_FACTORS + 1),
    slots=(np.int64, _MAX_BUFFERS),
    words=(np.int64, _MAX_BUFFERS),
    row_words=(np.int64, _MAX_BUFFERS),
)

PADDING = plans.integers("words")  # the real words of each matrix

_Result = tuple[int, tuple[int, ...], Any]  # its slot, its shape after the batch axes, its dtype


def _launch(
    loop: Sequence[str],
    operands: dict[int, Array],
    results: Sequence[_Result],
    sizes: Sequence[int],
    passes: int = 1,
    **fields: int,
) -> Sequence[Array]:
    """Call a loop on operands by slot. It costs about `passes` products of such matrices."""
    (module, *variant), a = loop, operands[0]
    count, longest = math.prod(a.shape[:-2]), max(sizes)
    word_bytes = jnp.finfo(a.dtype).bits // 8
    buffers = [*((slot, x.shape[-2:], x.dtype) for slot, x in operands.items()), *results]
    words = [math.prod(shape) * dtype.itemsize // word_bytes for _, shape, dtype in buffers]

    def padded(numbers: Sequence[int]) -> list[int]:
        return [*numbers, *[0] * (_MAX_BUFFERS - len(numbers))]

    plan = plans.encode(
        MATRICES,
        count=count,
        slot_count=_SLOTS,
        # Room for two matrices side by side, and for a whole last tile.
        slot_words=LANES * (longest * (2 * longest + 2) * a.dtype.itemsize // word_bytes + LANES),
        factors=len(operands),
        sizes=padded(sizes),
        slots=padded([slot for slot, *_ in buffers]),
        words=padded(words),
        row_words=padded(
            [
                size // shape[0] if len(shape) == 2 else 1
                for size, (_, shape, _) in zip(words, buffers, strict=True)
            ]
        ),
        **fields,
    )
    group_bytes = LANES * word_bytes * sum(words) * (1 + passes * min(a.shape[-2:]) // 8)
    return launch(
        (f"linalg.{module}", *variant, a.dtype.name),
        plan,
        list(operands.values()),
        [(a.shape[:-2] + shape, dtype) for _, shape, dtype in results],
        work=-(-count // LANES) * min(group_bytes, PIECE_BYTES),
    )


def _real(a: Array) -> np.dtype:
    return jnp.finfo(a.dtype).dtype


def matmul(transposed: Sequence[bool], *factors: Array) -> Array:
    shapes = [x.shape[-2:][:: -1 if t else 1] for x, t in zip(factors, transposed, strict=True)]
    sizes = [shapes[0][0], *(columns for _, columns in shapes)]
    operands = {max(2 * k - 1, 0): x for k, x in enumerate(factors)}
    result = 2 * len(factors) - 2, (sizes[0], sizes[-1]), factors[0].dtype
    bits = sum(t << k for k, t in enumerate(transposed))
    return _launch(["product"], operands, [result], sizes, transposed=bits)[0]


def eliminate(run: Dispatch, a: Array, scalar: str | None, matrix: str | None) -> Sequence[Array]:
    n, inverts = a.shape[-1], matrix is not None
    determinant = [(2, (), a.dtype), (3, (), _real(a))] if scalar else []
    found = _launch(
        ["lu"],
        {0: a},
        determinant + [(1, (n, n), a.dtype)] * inverts,
        (n, n * inverts),
        inverts=inverts,
        transposed=2 * (inverts and matrix != "inverse"),
    )
    if not scalar:
        return found
    mantissa, exponent, *inverse = found
    scaled = ScaledFloat.of(mantissa, exponent.astype(jnp.int32))
    return named_results(run, a, scalar, matrix, [*scaled, *inverse])


def solve(run: Dispatch, a: Array, b: Array, transposed: bool, *factors: Array) -> Array:
    result = 1, b.shape[-2:], b.dtype
    return _launch(["lu"], {0: a, 1: b}, [result], b.shape[-2:], transposed=transposed)[0]


def solve_triangular(run: Dispatch, a: Array, b: Array, transposed: bool, part: Triangle) -> Array:
    result = 1, b.shape[-2:], b.dtype
    fields = {"transposed": transposed, **part._asdict()}
    sizes = b.shape[-2:][:: -1 if part.on_right else 1]
    return _launch(["triangular"], {0: a, 1: b}, [result], sizes, **fields)[0]


def cholesky(run: Dispatch, a: Array) -> Array:
    return _launch(["triangular"], {0: a}, [(0, a.shape[-2:], a.dtype)], (a.shape[-1], 0))[0]


def qr(run: Dispatch, a: Array, full: bool) -> Sequence[Array]:
    m, n = a.shape[-2:]
    k = m if full else min(m, n)
    return _launch(["qr"], {0: a}, [(1, (m, k), a.dtype), (0, (k, n), a.dtype)], (m, n, k), 4)


def svd(run: Dispatch, a: Array, vectors: bool, full: bool, hermitian: bool) -> Sequence[Array]:
    m, n = a.shape[-2:]
    short, long = sorted((m, n))
    shapes = [(m, m), (n, n)] if full else [(m, short), (short, n)]
    bases = [(2, shapes[0], a.dtype), (3, shapes[1], a.dtype)] * vectors
    sizes = long, short, vectors * (long if full else short)
    results = [(1, (short,), _real(a)), *bases]
    return _launch(["jacobi", "svd"], {0: a}, results, sizes, 32, transposed=m < n)


def eigh(run: Dispatch, a: Array, vectors: bool) -> Sequence[Array]:
    n = a.shape[-1]
    results = [(1, (n,), _real(a))] + [(2, (n, n), a.dtype)] * vectors
    return _launch(["jacobi", "eigh"], {0: a}, results, (n, n * vectors), 32)


def exponential(run: Dispatch, *operands: Array) -> Array:
    shape, dtype = operands[0].shape[-2:], operands[0].dtype
    return _launch(["exponential"], dict(enumerate(operands)), [(1, shape, dtype)], shape, 16)[0]


def _launch_on_padding(x: Array, count: int, *uses: Array, **options: Any) -> Array:
    plan = plans.encode(PADDING, words=x.nbytes // (count * _real(x).itemsize))
    return launch(("linalg.padding", _real(x).name), plan, [x, *uses], work=4 * count, **options)[0]


def is_nonzero(rank: int, x: Array) -> Array:
    batch = x.shape[: x.ndim - rank]
    return _launch_on_padding(x, math.prod(batch), results=[(batch, np.float32)])


def clear_unused(uses: Array, x: Array) -> Array:
    return _launch_on_padding(x, uses.size, uses, results=[(x.shape, x.dtype)], in_place=0)
