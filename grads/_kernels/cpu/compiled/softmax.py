"""Softmax kernels on an (outer, length, inner) view."""

import math
from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
from jax import Array

from grads._core.precision import widened_dtype
from grads._kernels.cpu.compiled import plans
from grads._kernels.cpu.compiled.launch import launch
from grads._kernels.reference.softmax import Slope

VIEW = plans.integers("length", "inner")
SHORTEST_ALONG = 32  # a shorter row spends its time combining its lanes
LONGEST_ACROSS = 2**14  # sums across rows are not widened, and would drift


def is_accurate(axis: int, x: Array) -> bool:
    return has_whole_rows(axis, x) or x.shape[axis] <= LONGEST_ACROSS


def _plan(axis: int, x: Array) -> Any:
    return plans.encode(VIEW, length=x.shape[axis], inner=math.prod(x.shape[axis + 1 :]))


def has_whole_rows(axis: int, *call: Any) -> bool:
    return math.prod(call[-1].shape[axis + 1 :]) == 1


def exp_sum(axis: int, x: Array) -> Sequence[Array]:
    result = (*x.shape[:axis], 1, *x.shape[axis + 1 :]), widened_dtype(x.dtype)
    layout = "along" if has_whole_rows(axis, x) and x.shape[axis] >= SHORTEST_ALONG else "across"
    return launch(
        ("exp_sum", layout, x.dtype.name), _plan(axis, x), [x], [result, result], work=4 * x.size
    )


def logit_gradient(axis: int, slope: Slope, cotangent: Array, x: Array) -> Array:
    rows = (*x.shape[:axis], 1, *x.shape[axis + 1 :])
    terms = [term * cotangent for term in (slope.share, slope.offset, slope.at_label)]
    operands = [x, *(jnp.broadcast_to(part, rows) for part in (slope.label, slope.peak, *terms))]
    loop = ("logit_gradient", x.dtype.name)
    return launch(loop, _plan(axis, x), operands, [(x.shape, x.dtype)], work=4 * x.size)[0]
