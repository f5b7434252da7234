"""Scans and products on an (outer, length, inner) view."""

import math
from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from grads._core.powers_of_two import ScaledFloat
from grads._core.precision import widen, widened_dtype
from grads._core.scan_steps import STEPS, Scan
from grads._kernels.cpu.compiled import plans
from grads._kernels.cpu.compiled.launch import launch
from grads._kernels.reference.products import as_scaled

# A sequence is cut into `chunks` of `chunk` elements, of which the last may be short or empty.
VIEW = plans.integers("outer", "length", "inner", "chunk", "chunks", "reverse", "task")
# Write the results; or each chunk's state, exactly or in the dtype of the data.
RESULTS, STATES, TOTALS = range(3)
TILE = 16  # elements of as many sequences are scanned at a time
MAX_FIELDS = 4  # of a state
# Cutting costs a second pass, so it is for sequences too few to fill the lanes of several threads.
FEWEST_WHOLE, SHORTEST_CUT = 64, 2048
_GROUP_LENGTH, _MAX_GROUPS = 2**15, 16  # a group is `TILE` chunks


def takes(axis: int, x: Array) -> bool:
    is_word = widened_dtype(x.dtype).name in ("float32", "float64", "int32", "int64")
    return is_word and x.shape[axis] < 2**30


def _view(axis: int, shape: tuple[int, ...]) -> dict[str, int]:
    """It depends on the shape alone, so the bits do not depend on the number of threads."""
    outer, length, inner = math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :])
    chunk, chunks = length, 1
    if outer * inner < FEWEST_WHOLE and length >= SHORTEST_CUT:
        chunks = TILE * min(max(length // _GROUP_LENGTH, 1), _MAX_GROUPS)
        chunk = TILE * (-(-length // (TILE * chunks)) | 1)  # odd, to spread over the cache's sets
    return {"outer": outer, "length": length, "inner": inner, "chunk": chunk, "chunks": chunks}


def _launch(
    call: Scan, task: int, operands: Sequence[Array], wanted: Sequence[Any], totals: Any = None
) -> Sequence[Array]:
    """`wanted` are the types of the first results, or that of the totals."""
    x, nothing = operands[-1], ((0,), np.dtype("int32"))
    spare = [nothing] * (len(STEPS[call.step].results) + 1 - len(wanted))
    plan = plans.encode(VIEW, **_view(call.axis, x.shape), reverse=call.reverse, task=task)
    results = launch(
        ("scan", call.step, x.dtype.name),
        plan,
        [*operands, x if totals is None else totals],
        [*wanted, *spare] if task == RESULTS else [*spare, *wanted],
        work=2 * len(operands) * x.nbytes,
    )
    return results[: len(wanted)] if task == RESULTS else results[-1:]


def scan(call: Scan, *operands: Array) -> Sequence[Array]:
    step, x = STEPS[call.step], widen(operands[-1])
    # The loop moves words of one width.
    dtypes = {"data": x.dtype, "index": np.dtype(f"int{8 * x.dtype.itemsize}")}
    words = [one.astype(dtypes[kind]) for one, kind in zip(operands, step.operands, strict=True)]
    view, states = _view(call.axis, x.shape), None
    if view["chunks"] > 1:
        shape = (MAX_FIELDS, view["outer"] * view["chunks"] * view["inner"], 2)
        (states,) = _launch(call, STATES, words, [(shape, np.dtype("int32"))])
    wanted = [(x.shape, dtypes[kind]) for kind in step.results[: call.results]]
    results = _launch(call, RESULTS, words, wanted, states)
    pairs = zip(results, step.results, strict=False)
    return [result.astype("int32") if kind == "index" else result for result, kind in pairs]


def product(axis: int, x: Array) -> ScaledFloat:
    x, chunks = widen(x), _view(axis, x.shape)["chunks"]
    shape = (2, *x.shape[:axis], chunks, *x.shape[axis + 1 :])
    (totals,) = _launch(Scan("product", axis), TOTALS, [x], [(shape, x.dtype)])
    scaled = as_scaled(*totals)
    if chunks == 1:
        return scaled
    # Exponents are added as floats, which cannot wrap.
    mantissa, shift = ScaledFloat.of(scaled.mantissa).product(axis)
    return as_scaled(*(jnp.expand_dims(v, axis) for v in (mantissa, totals[1].sum(axis) + shift)))
